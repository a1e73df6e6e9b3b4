// What every kernel over segments shares: how lengths add up, and how bad ones are reported.
#pragma once

#include "prelude/block_reduce.cuh"
#include "prelude/tensor.cuh"

namespace kiln {

// The codes of runtime/dispatch/faults.cpp.
enum class Fault : u32 { negative_length = 1, lengths_exceed_rows = 2 };

// A word in mapped host memory, and the number by which the host knows this operation.
struct FaultReporter {
  u32* status;
  u64 site;

  KILN_DEVICE void report(Fault fault) const {
    store_global(status, bits_as<Word<4>>(u32(site) << 8 | u32(fault)));
  }
};

// Adds lengths, stopping one beyond the rows, so that no input can overflow the total or hide an excess.
struct LengthSum {
  i64 rows;

  KILN_DEVICE i64 clamp(i64 length) const { return minimum(maximum(length, 0ll), rows + 1); }
  KILN_DEVICE i64 operator()(i64 x, i64 y) const { return minimum(x + y, rows + 1); }
};

template <class Vector>
KILN_DEVICE i64 element_at(const Vector& vector, i64 index) {
  return vector.template load<1>(Coord<i64, 1>{index})[0];
}

}  // namespace kiln
