#pragma once

#include "tools/cli/inspect/report.hpp"

namespace kiln::cli {

/// Throws if a file is there that is not such a page, or if its folder cannot be written to.
void check_page_is_replaceable(const std::string& path);

/// One file that needs no other: page.html, with the report and each kernel's code inside it.
void write_page(const Report& report, KernelCache& cache, const std::string& title, const std::string& path);

}  // namespace kiln::cli
