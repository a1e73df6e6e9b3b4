// A cached kernel's code, in the forms that people read.
#pragma once

#include "runtime/compile/kernel_cache.hpp"

namespace kiln::cli {

/// An entry holds only the generated part of its source. The rest is here, unless another release built it.
bool has_these_templates(const cache::Entry& entry);

/// It compiles on its own, if it has these templates.
std::string source_of(const cache::Entry& entry);

/// The cache keeps none, so this compiles the kernel again.
std::string ptx_of(const cache::Entry& entry, KernelCache& cache);

std::string sass_of(const cache::Entry& entry);

/// Writes the files that the kernel was compiled from, under the names that its line information has.
void save_sources(const cache::Entry& entry, const std::filesystem::path& folder);

}  // namespace kiln::cli
