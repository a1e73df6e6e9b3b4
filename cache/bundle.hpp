// Entries in one file, with the workload that they serve. docs/cache.md describes the format.
#pragma once

#include <span>
#include <vector>

#include "cache/entry.hpp"

namespace kiln::cache {

/// How a bundle of any format starts.
constexpr std::string_view kBundleOpening = "kiln-bundle ";

struct Bundle {
  std::string release;  ///< Of the Kiln that wrote it.
  std::vector<std::string> archs;
  std::vector<std::string> compilers;
  std::string workload;
  std::vector<Entry> entries;  ///< In the order of their ids.

  std::string name = {};  ///< For messages. It is not written.

  const Entry* find(const Id& id) const;
  bool has_key(const std::string& key) const;
};

std::vector<Entry> tunings_in(std::span<const Bundle> bundles);
inline std::vector<Entry> tunings_in(const Bundle& bundle) { return tunings_in({&bundle, 1}); }

/// Puts the entries in order, and takes the architectures and compilers from them.
Bundle bundle_of(std::string release, std::string workload, std::vector<Entry> entries);

std::string encode(const Bundle& bundle);

/// Checks every byte. Throws kiln::Error.
Bundle decode_bundle(std::string_view bytes, const std::string& name);

}  // namespace kiln::cache
