#include "runtime/ir/steps/histogram.hpp"

#include "runtime/ir/fixed_point.hpp"

namespace kiln {

bool Histogram::suits_atomics() const {
  // The many launches of a sort take as long as to clear and read the first few million.
  const Int most_totals = std::min((6 * length) + (1 << 21), Int{1} << 31);
  if (length == 0 || length > FixedPoint::kMostTerms) return false;
  return bins <= most_totals / (weight && weight->type == f32 ? FixedPoint(weight, length).limbs() : 1);
}

}  // namespace kiln
