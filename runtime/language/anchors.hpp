// The operations that anchor a kernel. Each adds a step that writes a temporary, and returns its value.
#pragma once

#include "runtime/language/array.hpp"

namespace kiln {

enum class Reducer : std::uint8_t { sum, mean, max, min };

/// Without `axes`, over all of them.
Array reduce(Program& program, Reducer reducer, const Array& input, const std::optional<Dims>& axes,
             bool keepdims);

Array multiply_matrices(Program& program, const Array& left, const Array& right, bool tf32);

Array pack(Program& program, const Array& input, const Array& lengths, Int max_length, const Array& padding,
           std::string_view text);

}  // namespace kiln
