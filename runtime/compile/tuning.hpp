// What `kiln tune` has found. A tuning is an entry of the cache, so layers and bundles carry it like a
// kernel.
#pragma once

#include "runtime/compile/kernel_cache.hpp"
#include "runtime/plan/plan.hpp"

namespace kiln {

struct Tuning {
  std::string card;  ///< As Context::model gives it.
  std::string object_format;
  std::string shape_class;
  std::string winner;

  /// Of the step that was timed, which stands for its class.
  double microseconds = 0;
  double untuned_microseconds = 0;
  double bytes = 0;
  double operations = 0;
};

/// Nothing, if it is damaged.
std::optional<Tuning> tuning_in(const cache::Entry& entry);

cache::Id tuning_id(const std::string& card, const std::string& shape_class);

/// `name` is the winner's last kernel's, and `call` the canonical signature of the call that was timed.
cache::Entry entry_of(const Tuning& tuning, const std::string& name, int arch, const Signature& call);

/// Looks for a class's tuning when it is first asked for, and remembers the answer. Threads may share one.
class CachedWinners {
 public:
  explicit CachedWinners(KernelCache& cache) : cache_(cache) {}

  Winners of(const std::vector<std::string>& shape_classes, const std::string& card);

 private:
  std::optional<std::string> look_up(const std::string& key);

  KernelCache& cache_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::optional<std::string>> known_;  // By the tuning's key.
};

/// Those of any card, read at once.
class Tunings {
 public:
  /// Of two entries with one id, the first counts. With a format, only the cards that load it do.
  explicit Tunings(const std::vector<cache::Entry>& entries, std::string_view object_format = {});
  explicit Tunings(const KernelCache& cache) : Tunings(cache.store().tunings(), cache.object_format()) {}

  /// Those of one card, or of all.
  Winners winners(const std::string& card = {}) const;

  /// In the order of their cards.
  std::vector<Tuning> of(const std::string& shape_class, const std::string& card = {}) const;
  std::vector<cache::Entry> entries() const;
  std::vector<cache::Entry> entries_of(const std::set<std::string>& shape_classes) const;

 private:
  // By class, and then by card.
  std::map<std::string, std::map<std::string, std::pair<Tuning, cache::Entry>>> known_;
};

}  // namespace kiln
