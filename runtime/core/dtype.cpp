#include "runtime/core/dtype.hpp"

#include <algorithm>
#include <array>

#include "runtime/core/fail.hpp"

namespace kiln {
namespace {

struct Row {
  std::string_view name;
  int size;
  Kind kind;
};

// In the order of DType.
constexpr std::array<Row, 14> kRows = {{
    {"bool", 1, Kind::truth},
    {"i8", 1, Kind::integer},
    {"u8", 1, Kind::integer},
    {"i16", 2, Kind::integer},
    {"i32", 4, Kind::integer},
    {"i64", 8, Kind::integer},
    {"f8e4m3", 1, Kind::real},
    {"f8e5m2", 1, Kind::real},
    {"f16", 2, Kind::real},
    {"bf16", 2, Kind::real},
    {"f32", 4, Kind::real},
    {"f64", 8, Kind::real},
    {"c64", 8, Kind::complex},
    {"c128", 16, Kind::complex},
}};

const Row& row_of(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index >= kRows.size()) fail(ErrorCode::dtype, "{} is not a dtype", index);
  return kRows[index];
}

}  // namespace

std::string_view name_of(DType dtype) { return row_of(dtype).name; }
int size_of(DType dtype) { return row_of(dtype).size; }
Kind kind_of(DType dtype) { return row_of(dtype).kind; }

std::span<const DType> all_dtypes() {
  static constexpr auto kAll = [] {
    std::array<DType, kRows.size()> all = {};
    for (std::size_t i = 0; i < all.size(); ++i) all.at(i) = static_cast<DType>(i);
    return all;
  }();
  return kAll;
}

std::optional<DType> find_dtype(std::string_view name) {
  const auto* row = std::ranges::find(kRows, name, &Row::name);
  if (row == kRows.end()) return std::nullopt;
  return static_cast<DType>(row - kRows.begin());
}

DType parse_dtype(std::string_view name) {
  if (const auto dtype = find_dtype(name)) return *dtype;
  std::string known;
  for (const Row& row : kRows) known += formatted(" {}", row.name);
  fail(ErrorCode::dtype, "unknown dtype '{}'; the dtypes are{}", name, known);
}

DType default_dtype(Kind kind) {
  constexpr std::array kDefaults = {boolean, i64, f32, c64};
  return kDefaults.at(static_cast<std::size_t>(kind));
}

DType promote(DType x, DType y) {
  if (is_fp8(x)) x = bf16;
  if (is_fp8(y)) y = bf16;
  if (x == y) return x;
  if (kind_of(x) < kind_of(y)) std::swap(x, y);
  if (kind_of(x) != kind_of(y)) return x == c64 && y == f64 ? c128 : x;
  if (size_of(x) != size_of(y)) return size_of(x) > size_of(y) ? x : y;
  // i8 with u8, or f16 with bf16: neither holds the other.
  return kind_of(x) == Kind::integer ? i16 : f32;
}

DType promote_with_scalar(DType tensor, Kind scalar) {
  return promote(tensor, scalar <= kind_of(tensor) ? tensor : default_dtype(scalar));
}

}  // namespace kiln
