#include "runtime/lowering/anchors.hpp"

#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"

namespace kiln {
namespace {

Dims with_tail(Dims shape, std::initializer_list<Int> tail) {
  shape.insert(shape.end(), tail);
  return shape;
}

Dims batch_of(const View& view) { return {view.layout.shape.begin(), view.layout.shape.end() - 2}; }

}  // namespace

std::vector<Array> add_anchor(Program& program, Anchor anchor, std::span<const Result> results,
                              std::string_view text) {
  Step step = {std::move(anchor), {}, std::string(text)};
  std::vector<Array> values;
  for (const auto& [type, dtype, shape] : results) {
    const View temporary = add_temporary(program, type, shape);
    const Node result = {.form = Node::Form::result, .type = type, .result = static_cast<int>(values.size())};
    step.stores.push_back({make_node(result), temporary});
    values.push_back({load_node(temporary), dtype, shape});
  }
  program.steps.push_back(std::move(step));
  return values;
}

Array add_anchor(Program& program, Anchor anchor, const Result& result, std::string_view text) {
  return add_anchor(program, std::move(anchor), std::span(&result, 1), text).front();
}

std::pair<Product, DType> typed_product(Program& program, const Array& left, const Array& right,
                                        Precision precision) {
  if (left.shape.empty() || right.shape.empty()) {
    fail(ErrorCode::shape, "a matrix product needs rank 1 or more");
  }
  const DType dtype = promote(as_tensor(left).dtype, as_tensor(right).dtype);
  if (dtype != f32) precision = Precision::exact;
  // Kernels widen an operand as they load it, but not on its way to the tensor cores.
  const bool may_be_narrower = compute_dtype(dtype) == dtype && precision == Precision::exact;
  const bool are_fp8 = is_fp8(left.dtype) && is_fp8(right.dtype);
  if (!may_be_narrower || dtype == f64) note_promotion(program, left, right);
  const auto operand = [&](const Array& x) {
    if (!may_be_narrower) return stored_view(program, x, are_fp8 ? x.dtype : dtype);
    const NodePtr rounded = converted(x, dtype);
    const bool is_widened =
        rounded->form == Node::Form::convert && size_of(rounded->operands[0]->type) < size_of(dtype);
    if (!is_widened) return stored_view(program, x, dtype);
    return stored_view(program, {rounded->operands[0], rounded->operands[0]->type, x.shape});
  };
  View a = operand(left);
  View b = operand(right);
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
  const Dims batch = broadcast_shapes(batch_of(a), batch_of(b));
  a.layout = broadcast_to(a.layout, with_tail(batch, {m, k}));
  b.layout = broadcast_to(b.layout, with_tail(batch, {n, k}));
  // The tensor cores add bytes up in i32, whose low bits are those of any narrower sum.
  const bool are_bytes = a.dtype == i8 && b.dtype == i8 && (dtype == i8 || dtype == i16);
  return {{a, b, are_bytes ? i32 : dtype, precision}, dtype};
}

Array add_product(Program& program, const Product& product, DType dtype, const Dims& shape,
                  std::string_view text) {
  const Array result =
      add_anchor(program, product, {compute_dtype(product.dtype), product.dtype, shape}, text);
  return product.dtype == dtype ? result : cast(result, dtype);
}

Array multiply_matrices(Program& program, const Array& left, const Array& right, Precision precision,
                        std::string_view text) {
  const auto [product, dtype] = typed_product(program, left, right, precision);
  const Int m = product.a.layout.shape.end()[-2];
  const Int n = product.b.layout.shape.end()[-2];
  Dims shape = batch_of(product.a);
  const Array result = add_product(program, product, dtype, with_tail(shape, {m, n}), text);

  if (left.shape.size() > 1) shape.push_back(m);
  if (right.shape.size() > 1) shape.push_back(n);
  return reshaped(program, result, shape);
}

}  // namespace kiln
