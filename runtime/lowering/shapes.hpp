#pragma once

#include "runtime/lowering/array.hpp"

namespace kiln {

/// Element i of the result is element i - shift of `x`, counted round.
Array rolled(Program& program, const Array& x, int axis, Int shift);

}  // namespace kiln
