#include "runtime/dispatch/resources.hpp"

#include <fcntl.h>

#include "cache/files.hpp"
#include "runtime/core/fail.hpp"
#include "runtime/cuda/library.hpp"

namespace kiln {
namespace {

constexpr Int kMostBundleBytes = Int{4} << 30;

std::string name_of(const Resource& resource) {
  return resource.is_in_memory() ? "(in memory)" : resource.path();
}

// It may be a pipe, of which the size is known only at the end.
std::string read_file(const std::string& path, std::string_view kind) {
  cache::File file(path, O_RDONLY);
  std::string bytes = file.read(cache::kBundleOpening.size());
  const bool is_bundle = bytes == cache::kBundleOpening;
  const Int limit = is_bundle ? kMostBundleBytes : kMostWorkloadBytes;
  const Int size = file.status().bytes;
  // The others are refused for what they start with.
  const bool is_wanted = is_bundle || kind != "bundle";
  constexpr std::size_t kBlock = 1 << 20;
  for (std::string block;
       is_wanted && size <= limit && std::ssize(bytes) <= limit && !(block = file.read(kBlock)).empty();) {
    bytes += block;
  }
  if (file.error()) fail(ErrorCode::io, "cannot read the {} '{}': {}", kind, path, file.error().message());
  if (is_wanted && std::max<Int>(size, std::ssize(bytes)) > limit) {
    fail(ErrorCode::limit, "{}: a {} may have {} MiB at most", path, is_bundle ? "bundle" : "workload",
         limit >> 20);
  }
  return bytes;
}

}  // namespace

OpenedWorkload open_workload(const Resource& resource) {
  const std::string contents = resource.is_in_memory() ? "" : read_file(resource.path(), "workload");
  const std::string_view bytes = resource.is_in_memory() ? resource.bytes() : contents;
  if (!bytes.starts_with(cache::kBundleOpening)) {
    if (resource.is_in_memory()) return {read_workload(bytes, name_of(resource))};
    return {read_workload(bytes, resource.path(), std::filesystem::absolute(resource.path()).parent_path())};
  }
  cache::Bundle bundle = cache::decode_bundle(bytes, name_of(resource));
  return {read_workload(bundle.workload, bundle.name), std::move(bundle)};
}

cache::Bundle open_bundle(const Resource& resource) {
  if (resource.is_in_memory()) return cache::decode_bundle(resource.bytes(), name_of(resource));
  return cache::decode_bundle(read_file(resource.path(), "bundle"), name_of(resource));
}

void add_bundles(const Settings& settings, cache::Store& store) {
  std::vector<Resource> resources = settings.bundles;
  if (resources.empty()) {
    const auto paths = cuda::split_at_colons(cuda::setting_or_environment({}, "KILN_BUNDLE"));
    resources.assign(paths.begin(), paths.end());
  }
  for (const Resource& resource : resources) store.add_bundle(open_bundle(resource));
}

}  // namespace kiln
