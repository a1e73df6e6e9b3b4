#include "cache/index.hpp"

#include <algorithm>

#include "base/formatted.hpp"
#include "base/hash.hpp"
#include "cache/json.hpp"

namespace kiln::cache {
namespace {

std::string first_line(std::string_view rest) {
  return formatted(R"({}"version": {}, "checksum": "{}", "entries": [)", kIndexOpening, kFormatVersion,
                   checksum(rest));
}

std::string text_of(const IndexLines& lines) {
  std::string rest;
  for (const std::string& line : lines) rest.append(rest.empty() ? "\n" : ",\n").append(line);
  rest += "\n]}\n";
  return first_line(rest) + rest;
}

std::optional<IndexLines> lines_in(std::string_view text) {
  const std::size_t first_break = text.find('\n');
  if (first_break == std::string_view::npos) return std::nullopt;
  std::string_view rest = text.substr(first_break);
  if (text.substr(0, first_break) != first_line(rest)) return std::nullopt;
  IndexLines lines;
  while (rest.starts_with("\n{")) {
    const std::string_view line = rest.substr(1, rest.find('\n', 1) - 1);
    lines.emplace_back(line.substr(0, line.rfind('}') + 1));
    rest.remove_prefix(line.size() + 1);
  }
  return lines;
}

std::string line_start(const Id& id) {
  return formatted(R"({{"key":"{}","variant":{},)", id.key, id.variant);
}

// All that a listing of the folder tells of an entry.
std::string line_start(const Id& id, std::int64_t bytes) {
  return formatted(R"({}"size":{},)", line_start(id), bytes);
}

}  // namespace

Index read_index(const Folder& folder) {
  constexpr std::int64_t kLargestIndex = 1 << 30;
  const Contents file = read_regular_file(folder.index_path(), kLargestIndex);
  if (is_absence(file.error)) return {Index::State::missing};
  if (auto lines = lines_in(file.bytes)) return {Index::State::intact, std::move(*lines), file.modified};
  const bool is_newer = file.error ? folder.has_other_format() : version_in(file.bytes) > kFormatVersion;
  return {is_newer ? Index::State::newer : Index::State::damaged};
}

const std::string* find_line(const Index& index, const Id& id) {
  const std::string start = line_start(id);
  const auto line = std::ranges::lower_bound(index.lines, start);
  return line != index.lines.end() && line->starts_with(start) ? &*line : nullptr;
}

std::string index_line(const Reading& intact) {
  return line_start(intact.entry->id, intact.bytes) + intact.entry->description.substr(1);
}

std::optional<std::string> index_line(const Survey::Stored& stored, const Index& index,
                                      const Folder& folder) {
  const std::string* line = find_line(index, stored.id);
  const bool is_listed = line != nullptr && line->starts_with(line_start(stored.id, stored.bytes));
  // An entry with a later time may have been damaged and built again, for another program.
  if (is_listed && stored.used < index.written) return *line;
  const Reading reading = folder.read(stored.id);
  if (reading.entry) return index_line(reading);
  return is_listed && reading.error ? std::optional(*line) : std::nullopt;
}

// A slower process may rename an older index over this one. Every writer therefore looks again afterwards,
// and the last leaves it complete. If entries keep coming, those who add them will come here too.
void update_index(const Folder& folder, Survey survey) {
  constexpr int kMostRounds = 8;
  FileTime earliest = FileTime::max();
  for (int round = 0; round < kMostRounds; ++round) {
    Index old = read_index(folder);
    if (old.state == Index::State::newer) return;
    // An entry may have changed between the reading of it and the writing of the index.
    old.written = earliest = std::min(earliest, old.written);
    IndexLines lines;
    for (const Survey::Stored& stored : survey.entries) {
      if (auto line = index_line(stored, old, folder)) lines.push_back(std::move(*line));
    }
    if (old.state == Index::State::intact && old.lines == lines) return;
    folder.write_index(text_of(lines));
    survey = folder.survey();
  }
}

}  // namespace kiln::cache
