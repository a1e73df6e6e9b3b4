// The MX formats: fp8 or fp4 in blocks of 32 along one axis, each with a scale that is a power of two.
#pragma once

#include "runtime/lowering/object.hpp"

namespace kiln {

constexpr std::string_view kFp4 = "f4e2m1";

struct Quantized {
  Array values;
  Array scales;
};

Quantized quantize_mx(Program& program, const Array& input, const Object& format, Int axis);
Array dequantize_mx(Program& program, const Quantized& quantized, Int axis);

}  // namespace kiln
