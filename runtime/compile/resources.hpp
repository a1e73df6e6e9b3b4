// Reads workloads and bundles, from files or from memory.
#pragma once

#include "cache/store.hpp"
#include "kiln/runtime.hpp"
#include "runtime/workload/workload.hpp"

namespace kiln {

/// A workload file, or a bundle with the workload inside it.
struct OpenedWorkload {
  Workload workload;
  std::optional<cache::Bundle> bundle = {};
};

OpenedWorkload open_workload(const Resource& resource);
cache::Bundle open_bundle(const Resource& resource);

/// The user's functions and kernels in a workload file.
std::vector<UserCode> open_definitions(const std::string& path);

/// Those of the settings, or else of KILN_BUNDLE.
void add_bundles(const Settings& settings, cache::Store& store);

}  // namespace kiln
