// Words as people type them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);

/// The trimmed items between commas. Throws if one of several is empty.
std::vector<std::string_view> split_at_commas(std::string_view text);

/// The paths in a list like PATH, less the empty ones.
std::vector<std::string> split_at_colons(const std::string& list);

/// The runs of letters, digits and underscores.
std::vector<std::string_view> words_in(std::string_view text);

/// Without their line breaks.
std::vector<std::string_view> lines_of(std::string_view text);

/// Its first `most` bytes, in whole characters, and then "..." if there are more.
std::string shortened(std::string_view text, std::size_t most);

bool is_utf8(std::string_view text);

/// As " (did you mean 'gelu'?)", or nothing if none of `known` is near.
std::string suggestion(std::string_view word, const std::vector<std::string_view>& known);

}  // namespace kiln
