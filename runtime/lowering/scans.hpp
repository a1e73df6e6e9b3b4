#pragma once

#include "runtime/lowering/array.hpp"

namespace kiln {

/// The inclusive prefix sums of a vector, in `dtype`.
Array prefix_sums(Program& program, const Array& x, DType dtype, std::string_view text);

}  // namespace kiln
