// The operations that anchor a kernel. Each adds a step that writes a temporary, and returns its value.
#pragma once

#include "runtime/language/array.hpp"

namespace kiln {

/// The kernel's result has the type `type`, and counts as `dtype`.
Array add_anchor(Program& program, Anchor anchor, DType type, DType dtype, const Dims& shape,
                 std::string_view text);

Array multiply_matrices(Program& program, const Array& left, const Array& right, Precision precision,
                        std::string_view text);

Array pack(Program& program, const Array& input, const Array& lengths, Int max_length, const Array& padding,
           std::string_view text);

}  // namespace kiln
