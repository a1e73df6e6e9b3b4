// An entry, and the bytes of its file. docs/cache.md describes the format.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::cache {

constexpr int kFormatVersion = 1;

/// That of an entry whose object is no kernel, but says which one to run.
constexpr int kTuningVariant = 0;

/// A key has one variant for each major version of the compiler that has built it.
struct Id {
  std::string key;
  int variant = 0;

  bool is_tuning() const { return variant == kTuningVariant; }

  /// "KEY-VARIANT"
  std::string name() const;
  static std::optional<Id> from_name(std::string_view name);

  auto operator<=>(const Id&) const = default;
};

struct Entry {
  Id id;
  std::string object;
  std::string source;

  /// A Description as one line of JSON, which a lookup has no need to parse.
  std::string description;
};

std::string encode(const Entry& entry);

/// Nothing unless `bytes` are just what `encode` gave for an entry with this id.
std::optional<Entry> decode(const Id& id, std::string_view bytes);

}  // namespace kiln::cache
