// Arithmetic on indices that the program has given, which may be out of range.
#pragma once

#include "prelude/faults.cuh"
#include "prelude/math.cuh"

namespace kiln {

// Moves `flat` on by `step` for each place that `index` names. Once an index is out of range, so is `flat`.
KILN_DEVICE i64 flat_index(i64 flat, i64 index, i64 extent, i64 step) {
  const i64 place = index < 0 ? index + extent : index;
  return flat >= 0 && u64(place) < u64(extent) ? flat + place * step : lowest<i64>();
}

// A bin of its own, after the others, takes an index that is out of range. `wrap` is added to a negative one.
template <class Bin>
KILN_DEVICE Bin checked_bin(i64 index, i64 bins, i64 wrap, const FaultReporter& faults) {
  const u64 bin = index < 0 ? index + wrap : index;
  if (bin >= u64(bins)) faults.report(Fault::index_out_of_range);
  return Bin(minimum(bin, u64(bins)));
}

}  // namespace kiln
