#include "runtime/language/anchors.hpp"

#include "runtime/core/dtype.hpp"
#include "runtime/core/fail.hpp"

namespace kiln {
namespace {

Dims with_tail(Dims shape, std::initializer_list<Int> tail) {
  shape.insert(shape.end(), tail);
  return shape;
}

}  // namespace

Array add_anchor(Program& program, Anchor anchor, DType type, DType dtype, const Dims& shape,
                 std::string_view text) {
  const View results = add_temporary(program, type, shape);
  const NodePtr result = make_node({.form = Node::Form::result, .type = type});
  program.steps.push_back({std::move(anchor), {{result, results}}, std::string(text)});
  return {load_node(results), dtype, shape};
}

Array multiply_matrices(Program& program, const Array& left, const Array& right, Precision precision,
                        std::string_view text) {
  if (left.shape.empty() || right.shape.empty()) {
    fail(ErrorCode::shape, "a matrix product needs rank 1 or more");
  }
  const DType dtype = promote(as_tensor(left).dtype, as_tensor(right).dtype);
  const bool are_fp8 = is_fp8(left.dtype) && is_fp8(right.dtype);
  View a = stored_view(program, are_fp8 ? left : cast(left, dtype));
  View b = stored_view(program, are_fp8 ? right : cast(right, dtype));
  if (a.layout.rank() == 1) a.layout = insert_axis(a.layout, 0);
  if (b.layout.rank() == 1) b.layout = insert_axis(b.layout, 1);
  std::swap(b.layout.shape.end()[-1], b.layout.shape.end()[-2]);
  std::swap(b.layout.strides.end()[-1], b.layout.strides.end()[-2]);

  const Int m = a.layout.shape.end()[-2];
  const Int n = b.layout.shape.end()[-2];
  const Int k = a.layout.shape.back();
  if (b.layout.shape.back() != k) {
    fail(ErrorCode::shape, "a matrix product's inner extents differ: {} and {}", k, b.layout.shape.back());
  }
  const auto batch_of = [](const View& view) {
    return Dims(view.layout.shape.begin(), view.layout.shape.end() - 2);
  };
  Dims shape = broadcast_shapes(batch_of(a), batch_of(b));
  a.layout = broadcast_to(a.layout, with_tail(shape, {m, k}));
  b.layout = broadcast_to(b.layout, with_tail(shape, {n, k}));
  const Product product = {a, b, dtype == f32 ? precision : Precision::exact};
  const Array result =
      add_anchor(program, product, compute_dtype(dtype), dtype, with_tail(shape, {m, n}), text);

  if (left.shape.size() > 1) shape.push_back(m);
  if (right.shape.size() > 1) shape.push_back(n);
  return reshaped(program, result, shape);
}

Array pack(Program& program, const Array& input, const Array& lengths, Int max_length, const Array& padding,
           std::string_view text) {
  const Array x = as_tensor(input);
  if (x.shape.empty()) fail(ErrorCode::shape, "segments lie along axis 0, so x needs rank 1 or more");
  if (lengths.shape.size() != 1) fail(ErrorCode::shape, "lengths must be a vector");
  if (lengths.dtype != i32 && lengths.dtype != i64) fail(ErrorCode::dtype, "lengths must be i32 or i64");
  if (max_length < 0) fail(ErrorCode::shape, "max_length is {}, and cannot be negative", max_length);
  if (!padding.shape.empty()) fail(ErrorCode::shape, "pad must be a number or a tensor of rank 0");
  // The default of 0 suits bool too.
  if (padding.integer != 0 || !padding.integer_sources.empty()) check_storable(padding, x.dtype);

  // Stored first, so that only two graphs count towards the kernel's parameters.
  const bool is_simple = views_of(padding.node).size() <= 1 && nodes_of(padding.node).size() <= 8;
  const Array pad = cast(is_simple ? padding : copy_to_temporary(program, padding), x.dtype);
  Dims shape = x.shape;
  shape[0] = max_length;
  shape.insert(shape.begin(), lengths.shape[0]);
  const Pack anchor = {x.node, x.shape, stored_view(program, lengths), pad.node};
  return add_anchor(program, anchor, x.node->type, x.dtype, shape, text);
}

}  // namespace kiln
