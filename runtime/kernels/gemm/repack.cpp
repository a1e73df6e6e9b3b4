#include "runtime/kernels/gemm/repack.hpp"

#include <array>
#include <utility>

#include "runtime/ir/functions.hpp"
#include "runtime/kernels/gemm/estimates.hpp"

namespace kiln {
namespace {

constexpr auto kPieces = std::to_array<Function>({
    {"piece", 1, "piece_of<0>({x})", Kind::real, Kind::real, "gemm/pieces.cuh"},
    {"piece", 1, "piece_of<1>({x})", Kind::real, Kind::real, "gemm/pieces.cuh"},
    {"piece", 1, "piece_of<2>({x})", Kind::real, Kind::real, "gemm/pieces.cuh"},
});

View repeated(View view, const Dims& shape) {
  for (int axis = 0; axis < view.layout.rank(); ++axis) {
    if (view.layout.shape[axis] == 1 && shape[axis] != 1) view.layout.strides[axis] = 0;
  }
  view.layout.shape = shape;
  return view;
}

// The planners' extra axes may take a view beyond the highest rank.
View squeezed(View view) {
  view.layout = squeeze(view.layout);
  return view;
}

}  // namespace

View Repacker::convert(const View& operand, DType dtype, bool k_major) {
  return copy_of(without_repeats(operand, dtype == i8 ? 1 : 0), operand, dtype, k_major);
}

View Repacker::copy(const View& operand, bool k_major) {
  return copy_of(without_repeats(operand, kAxesOfTma), operand, operand.dtype, k_major);
}

View Repacker::copy_of(const View& source, const View& operand, DType dtype, bool k_major) {
  const View target = allocate(source, dtype, k_major);
  const auto as_planned = [&](const View& view) {
    return candidate_.problem().is_general ? view : squeezed(view);
  };
  add_launches({{load_node(as_planned(source)), as_planned(target)}}, source);
  return repeated(target, operand.layout.shape);
}

View Repacker::split(const View& operand) {
  const int axis = operand.layout.rank() - 3;
  const auto with_pieces = [&](View view) {
    view.layout.shape[axis] = kPieces.size();
    return view;
  };
  const View source = without_repeats(operand, kAxesOfTma);
  const View target = allocate(with_pieces(source), bf16, is_k_major(operand));
  const NodePtr whole = load_node(squeezed(source));
  std::vector<Store> stores;
  stores.reserve(kPieces.size());
  for (Int number = 0; const Function& piece : kPieces) {
    stores.push_back(
        {make_node({.form = Node::Form::call, .type = f32, .operands = {whole}, .function = &piece}),
         squeezed({target.buffer, bf16, select(target.layout, axis, number++)})});
  }
  add_launches(stores, source);
  return repeated(target, with_pieces(operand).layout.shape);
}

View Repacker::allocate(const View& like, DType dtype, bool k_major) {
  Dims padded = (k_major ? like : transposed(like)).layout.shape;
  // Long rows start on cache lines, so that a row of a box is one line and not parts of two.
  const Int row_bytes = padded.back() * size_of(dtype);
  padded.back() =
      round_up(row_bytes, row_bytes >= Int{4} * kCacheLine ? kCacheLine : kWidestAccess) / size_of(dtype);
  View view = candidate_.scratch(dtype, padded);
  if (!k_major) view = transposed(view);
  view.layout.shape = like.layout.shape;
  return view;
}

void Repacker::add_launches(const std::vector<Store>& stores, const View& source) {
  if (product_of(source.layout.shape) == 0) return;
  candidate_.add_step({Pointwise(), stores});
  Int bytes = distinct_bytes(source);
  for (const Store& store : stores) bytes += distinct_bytes(store.target);
  candidate_.explain(std::exchange(has_copied_, true) ? "" : "operands are repacked for ",
                     streaming_microseconds(static_cast<double>(bytes), candidate_.problem().target));
}

}  // namespace kiln
