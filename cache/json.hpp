// All the JSON that the cache parses. It is in one file because the parser is slow to compile.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cache {

/// What people and tools are told of an entry.
struct Description {
  std::string name;

  /// The call that first needed the entry: its text, and its tensors' dtypes.
  std::string program = {};
  std::vector<std::string> dtypes = {};

  std::string arch;
  std::string format;    ///< Of the object.
  std::string compiler;  ///< Its version.
  std::map<std::string, std::int64_t> figures;

  /// That call as an op of a workload, from which the entry can be built again. It may be empty.
  std::string call = {};

  /// Text that the JSON of each description with this program contains.
  static std::string program_field(const std::string& program);

  /// On one line.
  std::string to_json() const;

  /// Ignores fields that it does not know.
  static Description from_json(std::string_view text);
};

/// What a bundle says of itself.
struct Manifest {
  struct Item {
    std::string name;
    std::size_t size = 0;
  };

  std::string kiln;
  std::vector<std::string> archs;
  std::vector<std::string> compilers;
  std::size_t workload_size = 0;
  std::vector<Item> entries;

  std::string to_json() const;
  static Manifest from_json(std::string_view text);
};

/// The "version" of an object, even if the text breaks off after it.
std::optional<double> version_in(std::string_view text);

}  // namespace kiln::cache
