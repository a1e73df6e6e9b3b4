#pragma once

#include "runtime/lowering/array.hpp"

namespace kiln {

struct Sorted {
  Array values;
  Array indices;
};

/// The first `count` along the axis. A sort that the program has just done is not done again. `bits` is as in
/// Sort.
Sorted sorted(Program& program, const Array& x, int axis, bool is_descending, Int count,
              std::string_view text, int bits = 64);

/// Where each of `values` would go in the vector `table`, before any that equal it unless `is_right`.
Array searched(Program& program, const Array& table, const Array& values, bool is_right,
               std::string_view text);

}  // namespace kiln
