#include "cache/bundle.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "cache/json.hpp"

namespace kiln::cache {
namespace {

constexpr std::string_view kVersion = "1";

std::string_view take(std::string_view& bytes, std::size_t count) {
  if (count > bytes.size()) fail(ErrorCode::io, "it is shorter than its manifest says");
  const std::string_view part = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return part;
}

// The manifest and all that follows it, less the checksum.
std::string_view checked_body(std::string_view bytes) {
  constexpr std::size_t kLongestVersion = 4;
  if (!bytes.starts_with(kBundleOpening)) {
    fail(ErrorCode::io, "it is not a bundle; 'kiln cache export' writes those");
  }
  const std::size_t line_end = bytes.find('\n');
  const std::string_view version = bytes.substr(0, line_end).substr(kBundleOpening.size());
  if (version != kVersion && !version.empty() && version.size() <= kLongestVersion &&
      version.find_first_not_of("0123456789") == std::string_view::npos) {
    fail(ErrorCode::io, "its format is {}, and this Kiln reads format {}", version, kVersion);
  }
  const std::string_view checked = bytes.substr(0, bytes.size() - std::min(bytes.size(), kDigestSize + 1));
  if (version != kVersion || line_end >= checked.size() ||
      bytes.substr(checked.size()) != checksum(checked) + "\n") {
    fail(ErrorCode::io, "it does not match its checksum, so it has been truncated or altered");
  }
  return checked.substr(line_end + 1);
}

Entry read_entry(const Manifest::Item& item, std::string_view bytes) {
  // An entry's file is named after its id, so no other name can lead out of a cache.
  const auto id = Id::from_name(item.name);
  if (!id) fail(ErrorCode::io, "it names '{:.200}', which is not an entry of a cache", item.name);
  auto entry = decode(*id, bytes);
  if (!entry) fail(ErrorCode::io, "its entry {} does not match its checksum", item.name);
  Description::from_json(entry->description);
  return std::move(*entry);
}

Bundle read_bundle(std::string_view bytes) {
  std::string_view body = checked_body(bytes);
  const Manifest manifest = Manifest::from_json(take(body, body.find('\n') + 1));
  Bundle bundle = {
      manifest.kiln, manifest.archs, manifest.compilers, std::string(take(body, manifest.workload_size)), {}};
  for (const Manifest::Item& item : manifest.entries) {
    bundle.entries.push_back(read_entry(item, take(body, item.size)));
  }
  if (!body.empty()) fail(ErrorCode::io, "it is longer than its manifest says");
  if (std::ranges::adjacent_find(bundle.entries, std::greater_equal(), &Entry::id) != bundle.entries.end()) {
    fail(ErrorCode::io, "its entries are out of order");
  }
  return bundle;
}

}  // namespace

const Entry* Bundle::find(const Id& id) const {
  const auto found = std::ranges::lower_bound(entries, id, {}, &Entry::id);
  return found != entries.end() && found->id == id ? &*found : nullptr;
}

bool Bundle::has_key(const std::string& key) const {
  const auto found = std::ranges::lower_bound(entries, Id{key, 0}, {}, &Entry::id);
  return found != entries.end() && found->id.key == key;
}

std::vector<Entry> tunings_in(std::span<const Bundle> bundles) {
  std::vector<Entry> tunings;
  for (const Bundle& bundle : bundles) {
    std::ranges::copy_if(bundle.entries, std::back_inserter(tunings), &Id::is_tuning, &Entry::id);
  }
  return tunings;
}

Bundle bundle_of(std::string release, std::string workload, std::vector<Entry> entries) {
  std::ranges::sort(entries, {}, &Entry::id);
  std::set<std::string> archs;
  std::set<std::string> compilers;
  for (const Entry& entry : entries) {
    if (entry.id.is_tuning()) continue;
    const Description description = Description::from_json(entry.description);
    archs.insert(description.arch);
    compilers.insert(description.compiler);
  }
  return {std::move(release),
          {archs.begin(), archs.end()},
          {compilers.begin(), compilers.end()},
          std::move(workload),
          std::move(entries)};
}

std::string encode(const Bundle& bundle) {
  Manifest manifest = {bundle.release, bundle.archs, bundle.compilers, bundle.workload.size(), {}};
  std::string entries;
  for (const Entry& entry : bundle.entries) {
    const std::string bytes = encode(entry);
    manifest.entries.push_back({entry.id.name(), bytes.size()});
    entries += bytes;
  }
  std::string bytes =
      formatted("{}{}\n{}\n{}{}", kBundleOpening, kVersion, manifest.to_json(), bundle.workload, entries);
  return bytes += checksum(bytes) + "\n";
}

Bundle decode_bundle(std::string_view bytes, const std::string& name) {
  try {
    Bundle bundle = read_bundle(bytes);
    bundle.name = name;
    return bundle;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail(ErrorCode::io, "cannot use the bundle {}: {}", name, error.what());
  }
}

}  // namespace kiln::cache
