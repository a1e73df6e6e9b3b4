// How TMA sees a view: its last axis runs along a row, the one before it over the rows, and the others
// together pick a plane.
#pragma once

#include "runtime/codegen/parameters.hpp"
#include "runtime/ir/steps/program.hpp"

namespace kiln {

bool fits_tensor_map(const Program& program, const View& view);

Parameters::TensorMap tensor_map_of(const View& view, int box_rows, bool rounds_to_tf32);

/// The number of each plane, as positions over the view's leading axes.
View planes_of(const View& view);

}  // namespace kiln
