// Which files a cache folder holds, and by what names.
#pragma once

#include "cache/entry.hpp"
#include "cache/files.hpp"

namespace kiln::cache {

/// How the index of every format starts. It tells Kiln's index.json from other programs'.
constexpr std::string_view kIndexOpening = R"({"format": "kiln-cache", )";

/// What a folder holds of Kiln's. It comes from the listing alone, so an entry in it may be damaged.
struct Survey {
  struct Stored {
    Id id;
    std::int64_t bytes = 0;
    FileTime used = {};
    bool is_prewarmed = false;
  };

  /// A draft, a lease, or the mark of an entry that is not there.
  struct Temporary {
    Path path;
    Status status;
  };

  std::vector<Stored> entries;  ///< In the order of their ids.
  std::vector<Temporary> temporaries;

  std::int64_t entry_bytes() const;
};

struct Reading {
  std::optional<Entry> entry = {};
  std::int64_t bytes = 0;
  std::error_code error = {};  ///< None if the file is simply not there.
  std::string_view damage = {};

  /// As "is empty". There is none if the entry is intact, or not there.
  std::string problem() const { return error ? "cannot be read: " + error.message() : std::string(damage); }
};

/// Any number of threads, processes and nodes may use one at once. All but `read` throw std::system_error.
class Folder {
 public:
  explicit Folder(Path root);

  const Path& root() const { return root_; }
  Path index_path() const { return root_ / "index.json"; }
  Path entry_path(const Id& id) const;
  Path mark_path(const Id& id) const;
  Path lease_path(const std::string& key, int generation) const;

  /// Whether Kiln has written here. If not, no file in it is Kiln's, whatever its name.
  bool is_cache() const;

  bool has_other_format() const;

  /// After this, `read` sees what other nodes have written so far.
  void refresh() const;

  /// Makes the folder ready for writing, and returns the permissions that files in it get.
  mode_t create() const;

  /// The file system's clock. To read it takes a write.
  FileTime now() const;

  Survey survey() const;

  /// Those of the entries, in no order. Unlike a survey, this examines no file.
  std::vector<Id> ids() const;

  /// To touch an entry counts as a use.
  Reading read(const Id& id, Touch touch = Touch::no) const;

  /// Replaces any earlier entry with the id, and returns the file's size.
  std::int64_t write(const Entry& entry) const;
  void remove(const Id& id) const;
  void write_index(std::string_view text) const;

  /// The entry itself may come later.
  void mark_prewarmed(const Id& id) const;

 private:
  Path root_;
  Path entries_;
};

}  // namespace kiln::cache
