#include "cache/verify.hpp"

#include <algorithm>

#include "base/formatted.hpp"
#include "cache/index.hpp"

namespace kiln::cache {
namespace {

std::ptrdiff_t count_only_in(const IndexLines& these, const IndexLines& others) {
  return std::ranges::count_if(these,
                               [&](const auto& line) { return !std::ranges::binary_search(others, line); });
}

std::string problem_of(Index index, IndexLines right) {
  if (index.state == Index::State::newer) return {};
  if (index.state == Index::State::missing) return right.empty() ? "" : "is missing";
  if (index.state == Index::State::damaged) return "is damaged";
  if (index.lines == right) return {};
  std::ranges::sort(index.lines);
  std::ranges::sort(right);
  return formatted("is out of date (entries that it lacks: {}; that are gone or damaged: {})",
                   count_only_in(right, index.lines), count_only_in(index.lines, right));
}

}  // namespace

Verdict verify(const Folder& folder) {
  Verdict verdict;
  if (!folder.is_cache()) return verdict;
  IndexLines lines;
  for (const Survey::Stored& stored : folder.survey().entries) {
    const Reading reading = folder.read(stored.id);
    if (reading.entry) lines.push_back(index_line(reading));
    if (!reading.problem().empty()) {
      verdict.faults.push_back({folder.entry_path(stored.id), reading.problem(), !reading.error});
    }
  }
  verdict.intact_entries = std::ssize(lines);
  Index index = read_index(folder);
  verdict.has_newer_index = index.state == Index::State::newer;
  std::string problem = problem_of(std::move(index), std::move(lines));
  if (!problem.empty()) verdict.faults.push_back({folder.index_path(), std::move(problem)});
  return verdict;
}

void repair(const Folder& folder, const Verdict& verdict) {
  if (verdict.faults.empty()) return;
  // Without its index, a folder may have nothing else to show that it is a cache.
  folder.create();
  for (const Fault& fault : verdict.faults) {
    if (!fault.is_damaged) continue;
    if (const std::error_code error = remove_file(fault.path)) throw std::system_error(error, fault.path);
  }
  update_index(folder, folder.survey());
}

}  // namespace kiln::cache
