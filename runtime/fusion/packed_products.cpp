// Weights that a formula makes of codes need not be stored: a product's kernel can decode them on their way
// to the tensor cores.
#include "runtime/fusion/decoding.hpp"
#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// A gather from one small table by an index for each weight, as a function of that index.
NodePtr with_codebooks(const ShapedValue& shaped) {
  return replace_loads(shaped.value, [&](const View& view) {
    if (!view.lookup || view.lookup->is_guard ||
        distinct_bytes({view.buffer, view.dtype, view.layout}) > size_of(view.dtype) ||
        broadcast_to(apparent_layout(view), shaped.shape).strides.back() == 0) {
      return load_node(view);
    }
    return make_node(
        {.form = Node::Form::element,
         .type = view.dtype,
         .operands = {convert_node(load_node(view.index.front()), i64)},
         .view = {
             view.buffer, view.dtype, {{view.lookup->extent}, {view.lookup->stride}, view.layout.offset}}});
  });
}

// The operand as step `reader` would compute it, from as far back as it can.
ShapedValue formula_behind(const Program& program, const Uses& uses, const View& operand,
                           std::size_t reader) {
  ShapedValue shaped = {load_node(operand), operand.layout.shape};
  const auto inlines = [&](const View& view) {
    const Store* stored = formula_of(program, uses, view.buffer, reader);
    const std::optional<ShapedValue> longer =
        stored != nullptr ? read_through_split(shaped, *stored) : std::nullopt;
    if (!longer || !fits_one_kernel({longer->value}, longer->shape, 1)) return false;
    shaped = {with_codebooks(*longer), longer->shape};
    return true;
  };
  while (std::ranges::any_of(views_of(shaped.value), inlines)) {
  }
  return shaped;
}

std::optional<Product> with_packed_b(const Program& program, const Uses& uses, Product product,
                                     std::size_t number) {
  const auto packed = [&](const View& operand) -> std::optional<PackedMatrix> {
    if (formula_of(program, uses, operand.buffer, number) == nullptr) return std::nullopt;
    const View distinct = without_repeats(operand, 2);
    return as_packed(formula_behind(program, uses, distinct, number), distinct.layout.shape);
  };
  const auto as_operand = [&](const PackedMatrix& matrix) {
    Dims shape = product.b.layout.shape;
    shape.back() = matrix.codes.layout.shape.back();
    return broadcast_to(matrix.codes, shape);
  };
  const std::optional<PackedMatrix> first = packed(product.b);
  if (!first) return std::nullopt;
  product.decoding = first->decoding;
  if (product.second_b) {
    const std::optional<PackedMatrix> second = packed(*product.second_b);
    if (!second || !decode_alike(*first, *second)) return std::nullopt;
    product.decoding->shared.push_back(second->decoding.shared.front());
    product.second_b = as_operand(*second);
  }
  product.b = as_operand(*first);
  return product;
}

}  // namespace

bool can_decode_b(const Program& program, const Uses& uses, const Product& product, std::size_t number) {
  return product.tensor_unit() == Unit::tensor_half && with_packed_b(program, uses, product, number);
}

std::optional<Step> as_packed_product(const Program& program, const Uses& uses, std::size_t number) {
  const Step& step = program.steps[number];
  const auto* product = std::get_if<Product>(&step.anchor);
  if (product == nullptr || product->tensor_unit() != Unit::tensor_half || step.stores.empty()) {
    return std::nullopt;
  }
  std::optional<Product> packed = with_packed_b(program, uses, *product, number);
  Stores stores = step.stores;
  // Weights on the left are those of the transpose.
  if (!packed && !product->grouping && !product->second_b) {
    packed =
        with_packed_b(program, uses, {product->b, product->a, product->dtype, product->precision}, number);
    for (Store& store : stores) {
      store.value = replace_loads(store.value, [&](const View& view) {
        return load_node(transposed(broadcast_to(view, step.shape())));
      });
      store.target = transposed(store.target);
    }
  }
  if (!packed) return std::nullopt;
  Step fused = {std::move(*packed), std::move(stores), step.text};
  return fits_one_kernel(fused, fused.shape()) ? std::optional(std::move(fused)) : std::nullopt;
}

void decode_in_products(Program& program) {
  if (program.steps.size() < 2) return;
  const Uses uses(program);
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    if (auto step = as_packed_product(program, uses, i)) program.steps[i] = std::move(*step);
  }
}

}  // namespace kiln
