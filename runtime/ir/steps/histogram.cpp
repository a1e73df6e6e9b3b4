#include "runtime/ir/steps/histogram.hpp"

#include "runtime/ir/fixed_point.hpp"

namespace kiln {

bool Histogram::suits_atomics() const {
  // To sort a value takes as long as to clear and read six totals, and a sort's launches as two million.
  const Int most_totals = std::min((6 * length) + (1 << 21), Int{1} << 31);
  if (length == 0 || length > FixedPoint::kMostTerms) return false;
  return bins <= most_totals / (is_real() ? FixedPoint(weight, length).limbs() : 1);
}

}  // namespace kiln
