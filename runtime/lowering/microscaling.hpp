// The MX formats: fp8 in blocks of 32 along one axis, each with a scale that is a power of two.
#pragma once

#include "runtime/lowering/array.hpp"

namespace kiln {

struct Quantized {
  Array values;
  Array scales;
};

Quantized quantize_mx(Program& program, const Array& input, DType dtype, Int axis);
Array dequantize_mx(Program& program, const Quantized& quantized, Int axis);

}  // namespace kiln
