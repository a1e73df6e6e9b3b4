// Gathers: from index tensors to views with a lookup.
#pragma once

#include "runtime/lowering/object.hpp"

namespace kiln {

/// Throws unless it holds integers.
Array as_index(Program& program, const Object& index);

/// `x[..., index, ...]`, which reads 0 where an index is out of range. `text` is as in Lookup.
Array gathered(Program& program, const Array& x, int axis, const Array& index, std::string_view text);

/// The same for indices that broadcast together, and pick along the axes from `axis` on.
Array gathered(Program& program, const Array& x, int axis, const std::vector<Array>& indices,
               std::string_view text);

/// `x[order]`, for indices that are known to be in range. A formula then need not be stored first.
Array permuted(Program& program, const Array& x, const Array& order);

}  // namespace kiln
