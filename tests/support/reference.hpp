// Expected results, computed on the host in f64 from indices alone.
#pragma once

#include <functional>

#include "tools/support/host_array.hpp"

namespace kiln::test {

using Index = Dims;

/// In row-major order.
void for_each_index(const Dims& shape, const std::function<void(const Index&)>& visit);

/// The row-major position of an element. `index` may have more axes, and broadcasts.
Int position_of(const Dims& shape, const Index& index);

inline Number element(const HostArray& array, const Index& index) {
  return array.at(position_of(array.shape, index));
}

HostArray tabulate(DType dtype, const Dims& shape, const std::function<Number(const Index&)>& value);
HostArray vector_of(DType dtype, const std::vector<Number>& values);
HostArray integers_of(DType dtype, const Dims& values);
HostArray filled(DType dtype, const Dims& shape, Number value);

/// Each call draws other numbers.
HostArray random(DType dtype, const Dims& shape);

/// From -4 to 4. Sums of their products are exact, in any order.
HostArray small_integers(DType dtype, const Dims& shape);

/// How far a result may lie from the expected one: units in its dtype's last place, plus an absolute error.
struct Tolerance {
  double ulps = 0;
  double absolute = 0;
};

/// Compares dtype, shape and every element. NaN matches NaN. Integers must be equal.
void check_close(const HostArray& actual, const HostArray& expected, Tolerance tolerance = {});

}  // namespace kiln::test
