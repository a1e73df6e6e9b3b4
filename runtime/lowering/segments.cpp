#include "runtime/lowering/segments.hpp"

#include <limits>

#include "base/fail.hpp"
#include "runtime/lowering/anchors.hpp"
#include "runtime/lowering/indexing.hpp"
#include "runtime/lowering/pointwise.hpp"

namespace kiln {
namespace {

constexpr Function kChecked = {
    "checked", 2, "checked_length({x}, {y})", Kind::integer, Kind::integer, "segments/lengths.cuh"};

Int count_of(const Bounds& bounds) {
  const Array& vector = bounds.vector;
  const std::string_view name = bounds.are_offsets ? "offsets" : "lengths";
  if (vector.shape.size() != 1) fail(ErrorCode::shape, "{} must be a vector", name);
  if (vector.dtype != i32 && vector.dtype != i64) fail(ErrorCode::dtype, "{} must be i32 or i64", name);
  if (bounds.are_offsets && vector.shape[0] == 0) {
    fail(ErrorCode::shape, "offsets must have one entry more than there are segments, and so at least one");
  }
  return vector.shape[0] - (bounds.are_offsets ? 1 : 0);
}

Array with_rows(const Array& x) {
  if (x.shape.empty()) fail(ErrorCode::shape, "segments lie along axis 0, so x needs rank 1 or more");
  return as_tensor(x);
}

void check_extent(std::string_view name, Int extent) {
  if (extent < 0) fail(ErrorCode::shape, "{} is {}, and cannot be negative", name, extent);
}

void check_one_each(std::string_view name, const Array& x, std::size_t lowest_rank, const Bounds& bounds) {
  if (x.shape.size() < lowest_rank) fail(ErrorCode::shape, "{} needs rank {} or more", name, lowest_rank);
  if (const Int count = count_of(bounds); x.shape[0] != count) {
    fail(ErrorCode::shape, "there are {} segments, but axis 0 of {} has extent {}", count, name, x.shape[0]);
  }
}

Dims with_head(Dims head, const Dims& shape, int dropped) {
  head.insert(head.end(), shape.begin() + dropped, shape.end());
  return head;
}

// As i64, with a report of any that is negative.
Array checked(Program& program, const Array& x, std::string_view text) {
  return apply(program, kChecked, {cast(x, i64), {reporter_node(text), i64}});
}

Array lengths_of(Program& program, const Bounds& bounds) {
  const Int count = count_of(bounds);
  const auto from = [&](Int first) {
    const Array part = viewed(program, bounds.vector,
                              [&](const Layout& all) { return slice(all, 0, first, first + count, 1); });
    return checked(program, part, bounds.text);
  };
  if (!bounds.are_offsets) return from(0);
  return checked(program, apply(program, "subtract", {from(1), from(0)}), bounds.text);
}

// `x` has a position axis after that of the segments.
Array unpacked(Program& program, const Array& x, const Bounds& bounds, Int max_length, Int rows) {
  const Unpack anchor = {stored_segments(program, bounds, rows), x.node, x.shape, std::min(max_length, rows)};
  return add_anchor(program, anchor, {x.node->type, x.dtype, with_head({rows}, x.shape, 2)}, bounds.text);
}

}  // namespace

Array segment_fold(Program& program, std::string_view reducer, const Array& input, const Bounds& bounds,
                   DType dtype) {
  const Array x = with_rows(input);
  const DType type = compute_dtype(dtype);
  const SegmentReduction anchor = {stored_segments(program, bounds, x.shape[0]),
                                   Fold::of(reducer, convert_node(x.node, type)), x.shape};
  return add_anchor(program, anchor, {type, dtype, with_head({anchor.rows.count}, x.shape, 1)}, bounds.text);
}

Segments stored_segments(Program& program, const Bounds& bounds, Int rows) {
  const Int count = count_of(bounds);
  return {stored_view(program, bounds.vector), bounds.are_offsets, count, rows};
}

Array pack_segments(Program& program, const Array& input, const Bounds& bounds, Int max_length,
                    const Array& padding, bool is_exact) {
  const Array x = with_rows(input);
  Segments segments = stored_segments(program, bounds, x.shape[0]);
  segments.is_exact = is_exact;
  check_extent("max_length", max_length);
  if (!padding.shape.empty()) fail(ErrorCode::shape, "pad must be a number or a tensor of rank 0");
  check_storable(padding, x.dtype);

  // Stored first, so that only two graphs count towards the kernel's parameters.
  const bool is_simple = views_of(padding.node).size() <= 1 && nodes_of(padding.node).size() <= 8;
  const Array pad = cast(is_simple ? padding : copy_to_temporary(program, padding), x.dtype);
  return add_anchor(program, Pack{segments, x.node, x.shape, pad.node},
                    {x.node->type, x.dtype, with_head({segments.count, max_length}, x.shape, 1)},
                    bounds.text);
}

Array unpack_segments(Program& program, const Array& input, const Bounds& bounds, Int rows) {
  check_one_each("p", input, 2, bounds);
  check_extent("rows", rows);
  return unpacked(program, as_tensor(input), bounds, input.shape[1], rows);
}

Array segment_mask(Program& program, const Bounds& bounds, Int max_length) {
  const Array lengths = reshaped(program, lengths_of(program, bounds), {count_of(bounds), 1});
  check_extent("max_length", max_length);
  return apply(program, "less", {array_of({kPositions, i64, contiguous_layout({max_length})}), lengths});
}

// Rows that have axes are a gather by each row's segment, which fuses into whatever reads it, however it
// does.
Array segment_repeat(Program& program, const Array& input, const Bounds& bounds, Int rows) {
  check_one_each("v", input, 1, bounds);
  check_extent("rows", rows);
  const Array v = as_tensor(input);
  const Int count = v.shape[0];
  // An empty gather would read no owners, and so leave the lengths unchecked.
  if (v.shape.size() == 1 || element_count(with_head({}, v.shape, 1)) == 0) {
    return unpacked(program, reshaped(program, v, with_head({count, 1}, v.shape, 1)), bounds, rows, rows);
  }

  // Counted from the end until they are unpacked, so that the 0 of a spare row ends up out of range.
  const Array from_end = array_of({kPositions, i64, {{count, 1}, {1, 0}, -count}});
  const Array owners =
      apply(program, "add", {unpacked(program, from_end, bounds, rows, rows), launch_scalar(count)});
  return gathered(program, v, 0, owners, {});
}

Array places_in_segments(Program& program, const Bounds& bounds, Int rows) {
  const DType dtype = rows < std::numeric_limits<int>::max() ? i32 : i64;
  return unpacked(program, array_of({kPositions, dtype, {{count_of(bounds), rows}, {0, 1}, 1}}), bounds, rows,
                  rows);
}

Array segment_sum(Program& program, const Array& input, const Bounds& bounds) {
  return segment_fold(program, "Sum", input, bounds, sum_dtype(as_tensor(input).dtype));
}

Array segment_mean(Program& program, const Array& input, const Bounds& bounds) {
  const bool is_integral = kind_of(input.dtype) <= Kind::integer;
  // A sum of i64 wraps, which would make its mean meaningless.
  Array total = is_integral && size_of(input.dtype) == 8 ? segment_fold(program, "Sum", input, bounds, f64)
                                                         : segment_sum(program, input, bounds);
  if (is_integral) total = cast(total, f64);
  const Array mean =
      apply(program, "divide", {total, as_column(program, lengths_of(program, bounds), total.rank())});
  return is_integral ? cast(mean, f32) : mean;
}

Array segment_max(Program& program, const Array& input, const Bounds& bounds) {
  check_ordered(input);
  return segment_fold(program, "Max", input, bounds, as_tensor(input).dtype);
}

Array segment_matmul(Program& program, const Array& x, const Array& w, const Bounds& bounds,
                     Precision precision, const std::optional<Scales>& scales) {
  if (x.shape.size() != 2 || w.shape.size() != 3) {
    fail(ErrorCode::shape, "x must be [rows, K], and w [segments, K, N]");
  }
  check_one_each("w", w, 3, bounds);
  auto [product, dtype] = scales ? std::pair(scaled_product(program, x, w, *scales), f32)
                                 : typed_product(program, x, w, precision);
  product.grouping = stored_segments(program, bounds, x.shape[0]);
  return add_product(program, product, dtype, {x.shape[0], w.shape[2]}, bounds.text);
}

}  // namespace kiln
