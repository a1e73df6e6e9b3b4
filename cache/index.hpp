// index.json, which lists a folder's entries for people and tools. It is derived from them, and no lookup
// reads it. These functions throw std::system_error.
#pragma once

#include "cache/folder.hpp"

namespace kiln::cache {

/// A JSON object for each entry, in the order of their ids. In the file each has a line of its own, so that
/// an update copies the old ones and parses nothing.
using IndexLines = std::vector<std::string>;

struct Index {
  enum class State { intact, missing, damaged, newer };

  State state = State::missing;
  IndexLines lines = {};  ///< None unless it is intact.
  FileTime written = FileTime::max();
};

Index read_index(const Folder& folder);

/// Null if the index does not list the entry.
const std::string* find_line(const Index& index, const Id& id);

std::string index_line(const Reading& intact);

/// From `index` if that is sure to be right, and else from the entry. Nothing if that is not intact.
std::optional<std::string> index_line(const Survey::Stored& stored, const Index& index, const Folder& folder);

/// Leaves an index that is complete, or of a newer format, as it is. `survey` is the folder's latest.
void update_index(const Folder& folder, Survey survey);

}  // namespace kiln::cache
