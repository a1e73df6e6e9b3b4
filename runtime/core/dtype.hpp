// What the language knows about dtypes: their kinds, and how they combine.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kiln/dtype.hpp"

namespace kiln {

/// In the order of promotion.
enum class Kind : std::uint8_t { truth, integer, real, complex };

std::span<const DType> all_dtypes();
Kind kind_of(DType dtype);
std::optional<DType> find_dtype(std::string_view name);

/// Also by the names that other libraries use, in any case, as "FP16", "half" or "torch.float16".
std::optional<DType> find_dtype_as_typed(std::string_view name);

/// Kiln's names, and then the others.
std::vector<std::string_view> dtype_spellings();

/// Like find_dtype_as_typed, but throws an error that lists the dtypes.
DType parse_dtype(std::string_view name);

inline bool is_unsigned(DType dtype) { return dtype == u8 || dtype == u16 || dtype == u32 || dtype == u64; }
inline bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }
inline bool is_fp8(DType dtype) { return dtype == f8e4m3 || dtype == f8e5m2; }

/// The dtype that arithmetic on `dtype` is done in.
inline DType compute_dtype(DType dtype) { return is_half(dtype) || is_fp8(dtype) ? f32 : dtype; }

/// Throws unless the integer dtype holds `value`.
void check_range(std::int64_t value, DType dtype);

/// What a scalar of this kind becomes when no tensor decides: bool, i64, f32 or c64.
DType default_dtype(Kind kind);

/// fp8 counts as bf16, even beside itself. It throws for u64 with a signed integer.
DType promote(DType x, DType y);

/// Of a sum or a product of many.
DType sum_dtype(DType dtype);

/// A scalar can raise a tensor's kind, but never widens it within its kind.
DType promote_with_scalar(DType tensor, Kind scalar);

}  // namespace kiln
