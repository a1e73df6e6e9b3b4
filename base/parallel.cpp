#include "base/parallel.hpp"

#include <sched.h>

#include <atomic>
#include <future>
#include <vector>

namespace kiln {

int core_count() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
}

int library_threads() { return std::min(core_count(), 8); }

void in_parallel(Int count, int threads, const std::function<void(Int)>& work) {
  std::atomic<Int> next = 0;
  const auto take_turns = [&] {
    for (Int i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> helpers;
  for (Int i = 1; i < std::min<Int>(threads, count); ++i) {
    // One for which there is no thread runs here, and finds nothing left.
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, take_turns));
  }
  take_turns();
  for (auto& helper : helpers) helper.get();
}

}  // namespace kiln
