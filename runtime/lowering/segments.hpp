// The operations on segments.
#pragma once

#include "runtime/lowering/block_scales.hpp"

namespace kiln {

/// A call's `lengths`, or the `offsets` that stand for them.
struct Bounds {
  Array vector;
  bool are_offsets;
  std::string_view text;  ///< The whole call, for fault reports.
};

Segments stored_segments(Program& program, const Bounds& bounds, Int rows);

Array pack_segments(Program& program, const Array& input, const Bounds& bounds, Int max_length,
                    const Array& padding, bool is_exact);
Array unpack_segments(Program& program, const Array& input, const Bounds& bounds, Int rows);
Array segment_mask(Program& program, const Bounds& bounds, Int max_length);
Array segment_repeat(Program& program, const Array& input, const Bounds& bounds, Int rows);

/// For each row, its place in its segment, counted from 1. A spare row has 0.
Array places_in_segments(Program& program, const Bounds& bounds, Int rows);

/// By a plain reducer, in the type that `dtype` is computed in.
Array segment_fold(Program& program, std::string_view reducer, const Array& input, const Bounds& bounds,
                   DType dtype);
Array segment_sum(Program& program, const Array& input, const Bounds& bounds);
Array segment_mean(Program& program, const Array& input, const Bounds& bounds);
Array segment_max(Program& program, const Array& input, const Bounds& bounds);

Array segment_matmul(Program& program, const Array& x, const Array& w, const Bounds& bounds,
                     Precision precision, const std::optional<Scales>& scales);

}  // namespace kiln
