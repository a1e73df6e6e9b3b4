#pragma once

#include <complex>
#include <concepts>
#include <cstdint>

#include "kiln/dtype.hpp"
#include "kiln/error.hpp"

namespace kiln {

/// A number passed by value at launch. In arithmetic, a new value never causes a compile.
class Scalar {
 public:
  template <std::integral T>
  Scalar(T value)
      : dtype_(std::same_as<T, bool> ? boolean : i64), integer_(static_cast<std::int64_t>(value)) {
    if (value > 0 && integer_ < 0) throw Error(ErrorCode::argument, "an integer scalar must fit in i64");
    number_ = static_cast<double>(integer_);
  }

  template <std::floating_point T>
  Scalar(T value) : dtype_(f64), number_(static_cast<double>(value)) {}

  template <std::floating_point T>
  Scalar(std::complex<T> value) : dtype_(c128), number_(value) {}

  /// The widest dtype of its kind: bool, i64, f64 or c128.
  DType dtype() const { return dtype_; }

  /// The exact value of a bool or an integer, and 0 for the other kinds.
  std::int64_t integer() const { return integer_; }

  std::complex<double> number() const { return number_; }

 private:
  DType dtype_;
  std::int64_t integer_ = 0;
  std::complex<double> number_;
};

}  // namespace kiln
