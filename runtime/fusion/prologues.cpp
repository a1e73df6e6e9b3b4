// In a decoding step, the launch of a norm takes longer than its work. Each block of the product that follows
// can do that work again while its first loads are in flight.
#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// The producer as rows of `a`, which reads all that it stores.
std::optional<ProductWithPrologue> as_prologue(const Step& producer, const Product& product) {
  constexpr int kMostInstructions = 64;
  const Dims shape = ProductWithPrologue::distinct_a(product).layout.shape;
  ProductWithPrologue both = {RowProgram::of_no_folds(shape), nullptr, product};
  if (const auto* rows = std::get_if<RowProgram>(&producer.anchor)) {
    const Int count = element_count(shape) / shape.back();
    if (producer.shape() != rows->shape || rows->shape.back() != shape.back() || !rows->reduced.back() ||
        element_count(shape_per_row(rows->shape, rows->reduced)) != count) {
      return std::nullopt;
    }
    both.rows = *rows;
    both.value = producer.stores.front().value;
  } else if (producer.is_pointwise() && can_take_shape(producer, shape)) {
    both.value = reshaped(producer.stores, shape).front().value;
  } else {
    return std::nullopt;
  }
  return instructions_in(both.prologue_roots()) <= kMostInstructions ? std::optional(both) : std::nullopt;
}

std::optional<Step> with_prologue(const Program& program, const Step& producer, const Step& consumer) {
  const auto* product = std::get_if<Product>(&consumer.anchor);
  const View& stored = producer.stores.front().target;
  if (product == nullptr || product->a.buffer != stored.buffer ||
      !ProductWithPrologue::suits(*product, program.is_batch_invariant)) {
    return std::nullopt;
  }
  const Layout a = ProductWithPrologue::distinct_a(*product).layout;
  if (element_count(a.shape) != element_count(stored.layout.shape) ||
      squeeze(a) != squeeze(contiguous_layout(a.shape))) {
    return std::nullopt;
  }
  const std::optional<ProductWithPrologue> both = as_prologue(producer, *product);
  if (!both) return std::nullopt;
  Step step = {*both, consumer.stores, consumer.text};
  const bool is_gone = std::ranges::count(views_of(step), stored.buffer, &View::buffer) == 0;
  return is_gone && fits_one_kernel(step, step.shape()) ? std::optional(std::move(step)) : std::nullopt;
}

}  // namespace

void fuse_prologues(Program& program) {
  if (program.steps.size() < 2) return;
  const Uses uses(program);
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const Step& producer = program.steps[i];
    if (producer.stores.size() != 1) continue;
    const Store& stored = producer.stores.front();
    const int buffer = stored.target.buffer;
    if (!uses.is_written_once(program, buffer) || !uses.readers.contains(buffer) || stored.target.lookup ||
        squeeze(stored.target.layout) != squeeze(program.buffers[buffer].layout) ||
        !stored.column_reducer.empty()) {
      continue;
    }
    // No launch is saved unless all the readers take it.
    std::map<std::size_t, Step> readers;
    for (const std::size_t reader : uses.readers.at(buffer)) {
      std::optional<Step> step = with_prologue(program, producer, program.steps[reader]);
      if (!step || !can_move(program, views_of(producer), i, reader)) break;
      readers.emplace(reader, std::move(*step));
    }
    if (readers.size() < uses.readers.at(buffer).size()) continue;
    for (auto& [reader, step] : readers) program.steps[reader] = std::move(step);
  }
}

}  // namespace kiln
