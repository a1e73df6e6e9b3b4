#pragma once

#include <cstdint>
#include <string_view>

#include "kiln/export.h"

namespace kiln {

enum class DType : std::uint8_t {
  boolean,
  i8,
  u8,
  i16,
  i32,
  i64,
  f8e4m3,  ///< The "fn" format: up to 448, with NaN and no infinity.
  f8e5m2,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128,
  u16,
  u32,
  u64,
};

using enum DType;

/// As programs spell it: "f16", "bool".
KILN_API std::string_view name_of(DType dtype);

/// Bytes per element.
KILN_API int size_of(DType dtype);

/// How a matrix product treats f32 operands.
enum class Precision : std::uint8_t {
  exact,  ///< They keep all their bits.
  tf32,   ///< They may be rounded to 10 bits of fraction, for the tensor cores.
  split,  ///< They may be cut into three bf16 pieces, for the tensor cores. That is as accurate as `exact`.
};

}  // namespace kiln
