#include "runtime/compile/resources.hpp"

#include <fcntl.h>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "cache/files.hpp"

namespace kiln {

struct detail::ResourceState {
  explicit ResourceState(const Resource& resource)
      : bytes(resource.bytes_), name(bytes ? "(in memory)" : resource.path_) {}

  std::optional<std::string_view> bytes;
  std::string name;  ///< Without bytes, the path.
};

namespace {

constexpr Int kMostBundleBytes = Int{4} << 30;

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
  const auto [in_memory, name] = detail::ResourceState(resource);
  const std::string contents = in_memory ? "" : read_file(name, "workload");
  const std::string_view bytes = in_memory.value_or(contents);
  if (!bytes.starts_with(cache::kBundleOpening)) {
    return {read_workload(bytes, name, in_memory ? "" : std::filesystem::absolute(name).parent_path())};
  }
  cache::Bundle bundle = cache::decode_bundle(bytes, name);
  return {read_workload(bundle.workload, bundle.name), std::move(bundle)};
}

std::vector<UserCode> open_definitions(const std::string& path) {
  return read_definitions(read_file(path, "workload"), path, std::filesystem::absolute(path).parent_path());
}

cache::Bundle open_bundle(const Resource& resource) {
  const auto [in_memory, name] = detail::ResourceState(resource);
  return in_memory ? cache::decode_bundle(*in_memory, name)
                   : cache::decode_bundle(read_file(name, "bundle"), name);
}

void add_bundles(const Settings& settings, cache::Store& store) {
  std::vector<Resource> resources = settings.bundles;
  if (resources.empty()) {
    const auto paths = environment::bundles();
    resources.assign(paths.begin(), paths.end());
  }
  for (const Resource& resource : resources) store.add_bundle(open_bundle(resource));
}

}  // namespace kiln
