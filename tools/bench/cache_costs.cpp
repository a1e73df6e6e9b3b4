#include "tools/bench/cache_costs.hpp"

#include <array>
#include <random>

#include "base/formatted.hpp"
#include "base/hash.hpp"
#include "cache/store.hpp"
#include "tools/bench/clock.hpp"

namespace kiln {
namespace {

// Holds a fixed number of entries. Each operation is timed as a runtime does it, but for the compile.
class FilledCache {
 public:
  FilledCache(const cache::Path& folder, cache::Entry model, int count)
      : store_({folder / std::to_string(count)}), entry_(std::move(model)), count_(count), next_(count) {
    for (int number = 0; number < count; ++number) {
      entry_.id.key = key_of(number);
      store_.folder()->write(entry_);
    }
    time_closing();
  }

  int count() const { return count_; }
  std::int64_t slack() const { return store_.slack(); }

  double time_hit() {
    const std::string key = key_of(std::uniform_int_distribution(0, count_ - 1)(random_));
    return microseconds([&] {
      store_.obtain(key, variants(), []() -> cache::Entry { throw std::runtime_error("a hit missed"); });
    });
  }

  double time_insertion() {
    const double time = microseconds([&] { insert(); });
    remove_inserted();
    return time;
  }

  double time_closing() {
    insert();
    const double time = microseconds([&] { store_.close(); });
    remove_inserted();
    return time;
  }

 private:
  static std::string key_of(int number) { return checksum(std::to_string(number)); }
  cache::Variants variants() const { return {entry_.id.variant, entry_.id.variant}; }

  void insert() {
    entry_.id.key = key_of(next_++);
    store_.obtain(entry_.id.key, variants(), [&] { return entry_; });
    store_.prune_if_due();
  }

  void remove_inserted() {
    if (!std::filesystem::remove(store_.folder()->entry_path(entry_.id))) {
      throw std::runtime_error("an insertion stored nothing");
    }
  }

  cache::Store store_;
  cache::Entry entry_;
  const int count_;
  int next_;
  std::mt19937 random_;
};

}  // namespace

std::vector<std::string> cache_costs(const cache::Path& folder, const cache::Entry& model) {
  constexpr int kClosings = 5;
  std::array caches = {FilledCache(folder, model, 20), FilledCache(folder, model, 20000)};
  // From one prune to the next, so that each insertion bears its share of one.
  const std::int64_t rounds = (caches[0].slack() / std::ssize(cache::encode(model))) + 1;
  std::array<std::vector<double>, 2> hits;
  std::array<double, 2> inserting = {};
  for (std::int64_t turn = 0; turn < 2 * rounds; ++turn) {
    hits.at(turn % 2).push_back(caches.at(turn % 2).time_hit());
    inserting.at(turn % 2) += caches.at(turn % 2).time_insertion();
  }
  std::vector<std::string> members;
  for (std::size_t i = 0; i < caches.size(); ++i) {
    std::vector<double> closings(kClosings);
    for (double& time : closings) time = caches[i].time_closing();
    members.push_back(
        formatted(R"("cache_{0}_hit_us": {1}, "cache_{0}_insertion_us": {2}, "cache_{0}_closing_ms": {3})",
                  caches[i].count(), median(hits[i]), inserting[i] / static_cast<double>(rounds),
                  median(closings) / 1000));
  }
  return members;
}

}  // namespace kiln
