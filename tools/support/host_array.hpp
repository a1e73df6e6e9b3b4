// A row-major array on the host. Its conversions share no code with the kernels, so that it can check them.
#pragma once

#include <complex>
#include <string>

#include "kiln/kiln.hpp"
#include "runtime/core/layout.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln {

using Number = std::complex<double>;

struct HostArray {
  DType dtype;
  Dims shape;
  std::string bytes;

  /// Of zeros.
  HostArray(DType type, Dims extents);

  Int size() const { return std::ssize(bytes) / size_of(dtype); }
  Number at(Int index) const;
  double real(Int index) const { return at(index).real(); }

  /// Exact, for bool and the integers.
  Int integer(Int index) const;

  /// Rounds to nearest even. An integer dtype truncates and wraps.
  void set(Int index, Number value);
  void set_integer(Int index, Int value);
};

/// Normal floats, or integers from -100 (0 if unsigned) to 100.
HostArray random_array(DType dtype, const Dims& shape, unsigned seed);

/// Lengths that add up to `rows`. Uniform ones lie from 0 to about twice their mean. Of skewed ones, the
/// first has half the rows, and every other one is 0.
HostArray random_lengths(DType dtype, const Dims& shape, Int rows, unsigned seed, Fill fill = Fill::uniform);

Tensor to_device(Runtime& runtime, const HostArray& array, const Stream& stream = {});
HostArray to_host(Runtime& runtime, const Tensor& tensor, const Stream& stream = {});

}  // namespace kiln
