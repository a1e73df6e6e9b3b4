#include "tools/support/host_array.hpp"

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "runtime/core/dtype.hpp"

namespace kiln {
namespace {

// A real that is narrower than f32. The last three fields are bit patterns.
struct Format {
  int fraction_bits;
  int lowest_exponent;  ///< Of a normal number.
  int sign;
  int largest;   ///< Finite value. The next pattern is infinity, unless it is the last, which is always NaN.
  int overflow;  ///< What larger values round to.
};

Format format_of(DType dtype) {
  switch (dtype) {
    case f8e4m3: return {3, -6, 0x80, 0x7e, 0x7e};
    case f8e5m2: return {2, -14, 0x80, 0x7b, 0x7b};
    case f16: return {10, -14, 0x8000, 0x7bff, 0x7c00};
    default: return {7, -126, 0x8000, 0x7f7f, 0x7f80};
  }
}

double decode(Format format, int bits) {
  const int magnitude = bits & (format.sign - 1);
  const int steps = std::max((magnitude >> format.fraction_bits) - 1, 0);
  double value = std::ldexp(magnitude - (steps << format.fraction_bits),
                            format.lowest_exponent + steps - format.fraction_bits);
  if (magnitude > format.largest) value = INFINITY;
  if (magnitude > format.largest + 1 || magnitude == format.sign - 1) value = NAN;
  return bits > magnitude ? -value : value;
}

int encode(Format format, double value) {
  if (std::isnan(value)) return format.sign - 1;
  const double magnitude = std::min(std::abs(value), 0x1p200);
  const int exponent = std::max(std::ilogb(magnitude), format.lowest_exponent);
  const auto units = static_cast<int>(std::nearbyint(std::ldexp(magnitude, format.fraction_bits - exponent)));
  const int bits =
      std::min(((exponent - format.lowest_exponent) << format.fraction_bits) + units, format.overflow);
  return std::signbit(value) ? bits | format.sign : bits;
}

template <class T>
T read(const std::string& bytes, Int index) {
  T value;
  std::memcpy(&value, bytes.data() + (index * sizeof(T)), sizeof(T));
  return value;
}

template <class T>
void write(std::string& bytes, Int index, T value) {
  std::memcpy(bytes.data() + (index * sizeof(T)), &value, sizeof(T));
}

}  // namespace

HostArray::HostArray(DType type, Dims extents)
    : dtype(type), shape(std::move(extents)), bytes(element_count(shape) * size_of(type), '\0') {}

Number HostArray::at(Int index) const {
  switch (dtype) {
    case f8e4m3:
    case f8e5m2: return decode(format_of(dtype), read<std::uint8_t>(bytes, index));
    case f16:
    case bf16: return decode(format_of(dtype), read<std::uint16_t>(bytes, index));
    case f32: return read<float>(bytes, index);
    case f64: return read<double>(bytes, index);
    case c64: return read<std::complex<float>>(bytes, index);
    case c128: return read<Number>(bytes, index);
    case u64: return static_cast<double>(read<std::uint64_t>(bytes, index));
    default: return static_cast<double>(integer(index));
  }
}

Int HostArray::integer(Int index) const {
  switch (dtype) {
    case i8: return read<std::int8_t>(bytes, index);
    case i16: return read<std::int16_t>(bytes, index);
    case i32: return read<std::int32_t>(bytes, index);
    case u64:
    case i64: return read<Int>(bytes, index);
    case u16: return read<std::uint16_t>(bytes, index);
    case u32: return read<std::uint32_t>(bytes, index);
    default: return read<std::uint8_t>(bytes, index);
  }
}

void HostArray::set(Int index, Number value) {
  switch (dtype) {
    case f8e4m3:
    case f8e5m2:
    case f16:
    case bf16: return set_integer(index, encode(format_of(dtype), value.real()));
    case f32: return write(bytes, index, static_cast<float>(value.real()));
    case f64: return write(bytes, index, value.real());
    case c64: return write(bytes, index, std::complex<float>(value));
    case c128: return write(bytes, index, value);
    case boolean: return write(bytes, index, value != 0.0);
    default: return set_integer(index, static_cast<Int>(value.real()));
  }
}

void HostArray::set_integer(Int index, Int value) {
  static_assert(std::endian::native == std::endian::little);
  if (dtype == boolean) value = value != 0 ? 1 : 0;
  std::memcpy(bytes.data() + (index * size_of(dtype)), &value, size_of(dtype));
}

HostArray random_array(DType dtype, const Dims& shape, unsigned seed) {
  // Large arrays repeat after a prime number of elements, which no tile or row is a multiple of.
  constexpr Int kPeriod = 1000003;
  HostArray array(dtype, shape);
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  std::uniform_int_distribution<Int> integers(is_unsigned(dtype) || dtype == boolean ? 0 : -100,
                                              dtype == boolean ? 1 : 100);
  for (Int i = 0; i < std::min(array.size(), kPeriod); ++i) {
    if (kind_of(dtype) <= Kind::integer) {
      array.set_integer(i, integers(random));
    } else {
      array.set(i, {normal(random), normal(random)});
    }
  }
  const std::size_t period = kPeriod * size_of(dtype);
  for (std::size_t at = period; at < array.bytes.size(); at += period) {
    std::memcpy(array.bytes.data() + at, array.bytes.data(), std::min(period, array.bytes.size() - at));
  }
  return array;
}

HostArray random_lengths(DType dtype, const Dims& shape, Int rows, unsigned seed, Fill fill) {
  HostArray lengths(dtype, shape);
  std::mt19937 random(seed);
  std::vector<double> ends(lengths.size());
  for (double& share : ends) {
    share = fill == Fill::equal ? 1 : std::uniform_real_distribution<double>(1e-9, 1)(random);
  }
  if (fill == Fill::skewed && !ends.empty()) {
    for (std::size_t i = 1; i < ends.size(); i += 2) ends[i] = 0;
    ends[0] = std::accumulate(ends.begin() + 1, ends.end(), 1e-9);
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  Int start = 0;
  for (Int i = 0; i < lengths.size(); ++i) {
    const Int end = std::llround(ends[i] / ends.back() * static_cast<double>(rows));
    lengths.set_integer(i, end - start);
    start = end;
  }
  return lengths;
}

Tensor to_device(Runtime& runtime, const HostArray& array, const Stream& stream) {
  const Tensor tensor = runtime.empty(array.dtype, array.shape, stream);
  runtime.upload(tensor, array.bytes.data(), array.bytes.size(), stream);
  return tensor;
}

HostArray to_host(Runtime& runtime, const Tensor& tensor, const Stream& stream) {
  HostArray array(tensor.dtype(), tensor.shape());
  runtime.download(array.bytes.data(), array.bytes.size(), tensor, stream);
  return array;
}

}  // namespace kiln
