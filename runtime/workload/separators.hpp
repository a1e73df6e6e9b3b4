// Commas in a variable's values that may be meant as thousands separators.
#pragma once

#include "runtime/workload/workload.hpp"

namespace kiln {

/// "1..16,384" is a valid list of 17 values, and more likely a range that ends at 16384.
std::vector<std::string> separator_warnings(const Workload& workload);

}  // namespace kiln
