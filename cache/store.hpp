// The cache on disk as a running program sees it. docs/cache.md describes it.
#pragma once

#include <atomic>
#include <functional>

#include "cache/bundle.hpp"
#include "cache/folder.hpp"
#include "cache/json.hpp"

namespace kiln::cache {

/// Why a Places may have no folder.
constexpr std::string_view kNoFolder = "this user has no home folder of their own; set KILN_CACHE_DIR";

struct Places {
  std::optional<Path> folder = {};
  std::vector<Path> layers = {};  ///< Read when the folder lacks an entry, and never written.
  std::int64_t limit = std::int64_t{1} << 30;
};

/// Those that a caller can use. It prefers the newest.
struct Variants {
  int oldest;
  int newest;
};

/// Whether entries that are found or built are to be evicted last.
enum class Purpose : bool { serving, prewarming };

struct Listener {
  /// Something that the user must mend, such as a full disk.
  std::function<void(const std::string&)> warn = [](const std::string&) {};

  /// Something that mends itself, such as a damaged entry.
  std::function<void(const std::string&)> note = [](const std::string&) {};
};

/// Whatever the file system does, nothing here throws for it, and no damaged entry comes out. Any number of
/// threads may share one.
class Store {
 public:
  explicit Store(const Places& places, Purpose purpose = Purpose::serving, Listener listener = {});
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  ~Store() { close(); }

  /// The one that is written to.
  const std::optional<Folder>& folder() const { return folder_; }

  /// The same, for what cannot do without it. Throws if there is none.
  const Folder& needed_folder() const;

  const std::vector<Bundle>& bundles() const { return bundles_; }

  /// It is read before the layers. No other thread may be using the store yet.
  void add_bundle(Bundle bundle) { bundles_.push_back(std::move(bundle)); }

  std::int64_t limit() const { return limit_; }

  /// Each prune frees this much below the limit, and the next is due when as much has been stored.
  std::int64_t slack() const { return limit_ / 16; }

  /// Where it looks, for a message.
  std::string paths() const;

  /// Has no entry if none is intact, and then says what is wrong with one that is there.
  Reading find(const std::string& key, Variants variants, Purpose purpose = Purpose::serving);

  /// The kernels whose descriptions' JSON contains `text`, and that seem intact. It takes time in proportion
  /// to all entries.
  std::map<Id, Description> list(std::string_view text = {}) const;

  /// A bundle's comes before the folder's, so that a bundle gives the same results wherever it goes.
  std::optional<Entry> find_tuning(const std::string& key);

  /// Every intact one, in that order.
  std::vector<Entry> tunings() const;

  /// Finds an entry, waits for another process that is building it, or else builds and stores it. An entry
  /// for which `is_outdated` holds counts as missing.
  Entry obtain(const std::string& key, Variants variants, const std::function<Entry()>& build,
               const std::function<bool(const Entry&)>& is_outdated = {});

  /// Stores it unless the folder has it, and marks it as prewarmed. Returns whether it is there.
  bool keep(const Entry& entry);

  /// Enforces the limit if enough has been stored since the last time. It may take long, so it is for when
  /// nobody is waiting for an entry.
  void prune_if_due();

  /// Enforces the limit if anything was stored, and leaves a complete index. The store stays usable.
  void close() noexcept;

  /// The same, where children that were forked from this process may have stored entries.
  void close_after_others() noexcept;

 private:
  void for_each_folder(const std::function<void(const Folder&)>& visit) const;
  std::optional<Entry> tuning_of(const std::string& key, Reading reading) const;
  void store(const Entry& entry);
  void mark(const Id& id);
  std::optional<Survey> prune();
  void warn_of_writing(std::string_view cause);
  void warn_once(const std::string& warning);

  std::optional<Folder> folder_;
  std::vector<Folder> layers_;
  std::vector<Bundle> bundles_;
  const std::int64_t limit_;
  const Purpose purpose_;
  const Listener listener_;

  std::atomic<std::int64_t> bytes_until_prune_;
  std::atomic<bool> has_read_ = false;
  std::atomic<bool> has_written_ = false;
  std::atomic<bool> is_failing_ = false;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace kiln::cache
