#include "runtime/dispatch/faults.hpp"

#include <algorithm>
#include <atomic>

#include "base/fail.hpp"

namespace kiln {
namespace {

constexpr int kCodeBits = 8;
constexpr std::uint32_t kMostSites = 1U << (32 - kCodeBits);

// By the values of Fault in prelude/faults.cuh.
constexpr std::array kDescriptions = {"an unknown fault",
                                      "a length is negative, or the offsets fall or start below 0",
                                      "the segments take more than the rows",
                                      "launches that ran at the same time shared a workspace",
                                      "an index is out of range",
                                      "the segments take less than the rows",
                                      "a length is beyond the room for keys",
                                      "a page is out of range"};

// Process-wide and never destroyed, like the graphs that may report a site.
struct Sites {
  std::mutex mutex;
  std::map<std::string, std::uint32_t> numbers;
};

Sites& sites() {
  static auto& sites = *new Sites;
  return sites;
}

}  // namespace

std::uint32_t fault_site(const std::string& text) {
  if (text.empty()) return 0;
  const std::scoped_lock lock(sites().mutex);
  const auto next = static_cast<std::uint32_t>(sites().numbers.size() + 1);
  return next < kMostSites ? sites().numbers.try_emplace(text, next).first->second : 0;
}

void throw_reported_fault(const cuda::StatusWord& status) {
  const std::uint32_t report = std::atomic_ref(*status.host).exchange(0);
  if (report == 0) return;
  const std::uint32_t code = report % (1U << kCodeBits);
  const std::scoped_lock lock(sites().mutex);
  const auto site =
      std::ranges::find_if(sites().numbers, [&](const auto& s) { return s.second == report >> kCodeBits; });
  fail(ErrorCode::device_fault, "{}: {}", site != sites().numbers.end() ? site->first : "a kernel",
       kDescriptions[code < kDescriptions.size() ? code : 0]);
}

}  // namespace kiln
