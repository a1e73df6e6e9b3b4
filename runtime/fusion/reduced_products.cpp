// Scores that are only searched or summed, as in argmax(q @ d.T, 1), need not pass through memory.
#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// The tensor cores' epilogue has a copy of the term for each accumulator, and no registers to spare.
bool suits_epilogue(const Fold& fold) {
  constexpr int kMostInstructions = 48;
  constexpr std::size_t kMostInputs = 4;
  constexpr int kMostStateBytes = 16;
  const std::vector<View> inputs = views_of(fold.operands);
  return instructions_in(fold.operands) <= kMostInstructions && inputs.size() <= kMostInputs &&
         fold.state_bytes <= kMostStateBytes && with_indices(inputs).size() == inputs.size();
}

// Smaller products need kernels that share out K, and their results are few.
bool suits_tiles(const Product& product, const Dims& shape) {
  constexpr Int kLeastSide = 64;
  constexpr Int kFewestResults = 1 << 18;
  return product.tensor_unit() >= Unit::tensor_tf32 && product.precision != Precision::split &&
         product.is_plain() && !product.grouping && !product.second_b &&
         std::min(shape.back(), shape.end()[-2]) >= kLeastSide &&
         std::max(shape.back(), shape.end()[-2]) < (Int{1} << 30) && element_count(shape) >= kFewestResults;
}

// Kernels reduce along N, so a reduction of columns becomes one of the transpose's rows.
void transpose(Product& product, Reduction& reduction) {
  std::swap(product.a, product.b);
  for (NodePtr& operand : reduction.fold.operands) {
    operand = replace_loads(operand, [&](const View& view) {
      return load_node(transposed(broadcast_to(view, reduction.shape)));
    });
  }
  std::swap(reduction.shape.back(), reduction.shape.end()[-2]);
  std::vector<bool>::swap(reduction.reduced.back(), reduction.reduced.end()[-2]);
}

std::optional<Step> merged(const Step& producer, const Step& consumer) {
  const auto* product = std::get_if<Product>(&producer.anchor);
  const auto* reduction = std::get_if<Reduction>(&consumer.anchor);
  const Store& results = producer.stores.front();
  if (product == nullptr || reduction == nullptr || reduction->shape != producer.shape() ||
      !suits_tiles(*product, reduction->shape) || !views_of(results.value).empty() ||
      std::ranges::any_of(consumer.stores, &Store::is_of_terms)) {
    return std::nullopt;
  }
  ReducedProduct both = {*product, *reduction};
  for (NodePtr& operand : both.reduction.fold.operands) {
    operand = replace_loads(operand, [&](const View& view) {
      return view == results.target ? convert_node(results.value, view.dtype) : load_node(view);
    });
  }
  if (!reduction->reduced.back()) transpose(both.product, both.reduction);
  Step step = {both, consumer.stores, producer.text};
  const bool is_gone = std::ranges::count(views_of(step), results.target.buffer, &View::buffer) == 0;
  return is_gone && both.reduction.reduced.back() && suits_epilogue(both.reduction.fold)
             ? std::optional(std::move(step))
             : std::nullopt;
}

}  // namespace

void reduce_in_products(Program& program) {
  if (program.steps.size() < 2) return;
  const Uses uses(program);
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const Step& producer = program.steps[i];
    if (producer.stores.size() != 1) continue;
    const std::optional<std::size_t> reader =
        uses.only_reader(program, producer.stores.front().target.buffer);
    if (!reader || !can_move(program, i, *reader)) continue;
    if (auto step = merged(producer, program.steps[*reader])) program.steps[*reader] = std::move(*step);
  }
}

}  // namespace kiln
