#include "runtime/core/dtype.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/fail.hpp"
#include "base/spelling.hpp"

namespace kiln {
namespace {

struct Row {
  std::string_view name;
  int size;
  Kind kind;
};

// In the order of DType.
constexpr std::array<Row, 17> kRows = {{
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
    {"u16", 2, Kind::integer},
    {"u32", 4, Kind::integer},
    {"u64", 8, Kind::integer},
}};

// Not "float" or "int", which NumPy and PyTorch take for different widths.
constexpr auto kOtherNames = std::to_array<std::pair<std::string_view, DType>>({{"boolean", boolean},
                                                                                {"bool_", boolean},
                                                                                {"int8", i8},
                                                                                {"uint8", u8},
                                                                                {"uint16", u16},
                                                                                {"uint32", u32},
                                                                                {"uint64", u64},
                                                                                {"int16", i16},
                                                                                {"short", i16},
                                                                                {"int32", i32},
                                                                                {"torch.int", i32},
                                                                                {"int64", i64},
                                                                                {"long", i64},
                                                                                {"float8_e4m3fn", f8e4m3},
                                                                                {"float8_e5m2", f8e5m2},
                                                                                {"float16", f16},
                                                                                {"fp16", f16},
                                                                                {"half", f16},
                                                                                {"bfloat16", bf16},
                                                                                {"float32", f32},
                                                                                {"fp32", f32},
                                                                                {"single", f32},
                                                                                {"torch.float", f32},
                                                                                {"float64", f64},
                                                                                {"fp64", f64},
                                                                                {"double", f64},
                                                                                {"complex64", c64},
                                                                                {"torch.cfloat", c64},
                                                                                {"complex128", c128},
                                                                                {"cdouble", c128}});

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

std::optional<DType> find_dtype_as_typed(std::string_view name) {
  constexpr auto kLibraries = std::to_array<std::string_view>({"torch", "np", "numpy", "jnp", "cp", "cupy"});
  if (const auto dtype = find_dtype(name)) return dtype;
  const std::string lower = lower_case(trimmed(name));
  const std::size_t dot = lower.find('.');
  const bool has_library =
      dot != std::string::npos && std::ranges::count(kLibraries, lower.substr(0, dot)) > 0;
  const std::string bare = has_library ? lower.substr(dot + 1) : lower;
  for (const auto& [other, dtype] : kOtherNames) {
    if (other == lower || other == bare) return dtype;
  }
  return find_dtype(bare);
}

std::vector<std::string_view> dtype_spellings() {
  std::vector<std::string_view> names;
  names.reserve(kRows.size() + kOtherNames.size());
  for (const Row& row : kRows) names.push_back(row.name);
  for (const auto& [name, dtype] : kOtherNames) names.push_back(name);
  return names;
}

DType parse_dtype(std::string_view name) {
  if (const auto dtype = find_dtype_as_typed(name)) return *dtype;
  fail(ErrorCode::dtype, "unknown dtype '{}'{}; the dtypes are {}", name,
       suggestion(name.substr(name.rfind('.') + 1), dtype_spellings()),
       joined(std::views::transform(kRows, &Row::name), " "));
}

void check_range(std::int64_t value, DType dtype) {
  const int bits = (8 * size_of(dtype)) - (is_unsigned(dtype) ? 0 : 1);
  const std::int64_t beyond = value >> std::min(bits, 63);
  if (beyond != 0 && (beyond != -1 || is_unsigned(dtype))) {
    fail(ErrorCode::argument, "{} does not fit in {}", value, name_of(dtype));
  }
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
  if (is_unsigned(x) != is_unsigned(y)) {
    if (is_unsigned(y)) std::swap(x, y);
    if (x == u64) fail(ErrorCode::dtype, "no dtype holds both u64 and {}; cast one of them", name_of(y));
    x = x == u8 ? i16 : x == u16 ? i32 : i64;
  }
  if (x == y || size_of(x) != size_of(y)) return size_of(x) > size_of(y) ? x : y;
  // Neither of f16 and bf16 holds the other.
  return f32;
}

DType sum_dtype(DType dtype) {
  return kind_of(dtype) > Kind::integer || dtype == u64 ? promote(dtype, dtype) : i64;
}

DType promote_with_scalar(DType tensor, Kind scalar) {
  return promote(tensor, scalar <= kind_of(tensor) ? tensor : default_dtype(scalar));
}

}  // namespace kiln
