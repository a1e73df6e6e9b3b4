// What `prewarm` shares with `cache export`.
#pragma once

#include "runtime/compile/tuning.hpp"
#include "runtime/workload/needs.hpp"
#include "tools/cli/command.hpp"

namespace kiln::cli {

/// As "model.json: op 2 at line 7: the kernel tiled_copy_f16 for sm_90".
std::string name_with_place(const Need& need);

/// Throws if a file is there that does not start as `opening` does, as when the arguments are in the wrong
/// order, or if its folder cannot be written to.
void check_replaceable(const std::string& path, std::string_view opening = cache::kBundleOpening,
                       std::string_view kind = "a bundle");

/// Whether a prewarm is to write one: to --output, or else in place of a bundle that is the only input.
bool writes_bundle(const Request& request, const Inputs& inputs);

/// Does nothing unless `writes_bundle` holds.
void write_prewarmed_bundle(const Request& request, const Inputs& inputs, const Needs& needs,
                            const Tunings& tunings, KernelCache& cache);

}  // namespace kiln::cli
