// A product of few rows is bound by memory, and runs as well as a sum of products. A sum takes any formula,
// so weights that are scaled, and a vector that is cast or activated, need no launch of their own.
#include "runtime/fusion/fusion.hpp"
#include "runtime/fusion/read_through.hpp"

namespace kiln {
namespace {

// `repeats` is how often the sum would work out each of the operand's elements.
bool pays(const Program& program, const Product& product, const Store& stored, Int repeats,
          Int other_repeats) {
  constexpr Int kMostRepeats = 8;
  const std::vector<View> inputs = views_of(stored.value);
  const double instructions = instructions_in({stored.value});
  if (repeats <= kMostRepeats) {
    // In bytes for each element. Tensor cores would read the stored operand once, and a sum once for each
    // row.
    double read = 0;
    for (const View& input : inputs) read += static_cast<double>(distinct_bytes(input));
    read /= elements_in(stored.target.layout.shape);
    const double size = size_of(stored.target.dtype);
    const double fused =
        static_cast<double>(repeats) * std::max(read, (instructions + 3) / kInstructionsPerByte);
    return fused <= read + size + (size * static_cast<double>(product.tensor_unit() ? 1 : repeats));
  }
  // A vector's formula is shared by the rows that a thread takes. One that reads another step's results is
  // better left to that step's kernel.
  constexpr int kMostInstructions = 32;
  const auto is_computed = [&](const View& view) {
    return view.lookup || (view.buffer >= 0 && program.buffers[view.buffer].role == Buffer::Role::temporary);
  };
  return other_repeats == 1 && instructions <= kMostInstructions && std::ranges::none_of(inputs, is_computed);
}

}  // namespace

const Store* formula_of(const Program& program, const Uses& uses, int buffer, std::size_t reader) {
  if (!uses.is_written_once(program, buffer)) return nullptr;
  const std::size_t writer = uses.writers.at(buffer).front();
  const Step& step = program.steps[writer];
  const auto stored =
      std::ranges::find(step.stores, buffer, [](const Store& store) { return store.target.buffer; });
  if (!step.is_pointwise() || stored == step.stores.end()) return nullptr;
  const Layout& layout = stored->target.layout;
  const bool fills = !stored->target.lookup && layout.offset == 0 && is_contiguous(layout) &&
                     element_count(layout.shape) == element_count(program.buffers[buffer].layout.shape);
  // The writer's own stores must leave its inputs too.
  const std::vector<View> inputs = views_of(stored->value);
  const auto is_spoilt = [&](const View& input) {
    return std::ranges::any_of(step.stores,
                               [&](const Store& store) { return program.may_overlap(input, store.target); });
  };
  return fills && std::ranges::none_of(inputs, is_spoilt) && can_move(program, inputs, writer, reader)
             ? &*stored
             : nullptr;
}

void fuse_operands(Program& program) {
  if (program.steps.size() < 3) return;
  const Uses uses(program);
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    Step& step = program.steps[i];
    const auto* product = std::get_if<Product>(&step.anchor);
    std::optional<Reduction> sum = product != nullptr ? product->as_sum() : std::nullopt;
    if (!sum || elements_in(sum->shape) == 0 || elements_in(sum->shape) > 0x1p48) continue;
    if (as_packed_product(program, uses, i)) continue;
    const auto repeats_of = [&](const View& view) {
      return element_count(sum->shape) / (distinct_bytes(view) / size_of(view.dtype));
    };
    const Int fewest_repeats = std::min(repeats_of(product->a), repeats_of(product->b));
    bool has_fused = false;
    NodePtr& term = sum->fold.operands.front();
    term = replace_loads(term, [&](const View& view) {
      NodePtr as_it_is = load_node(view);
      if (uses.only_reader(program, view.buffer) != i) return as_it_is;
      const Store* stored = formula_of(program, uses, view.buffer, i);
      if (stored == nullptr || !pays(program, *product, *stored, repeats_of(view), fewest_repeats)) {
        return as_it_is;
      }
      const NodePtr value =
          read_through(convert_node(stored->value, view.dtype), stored->target.layout.shape, view);
      has_fused |= value != nullptr;
      return value ? value : as_it_is;
    });
    if (has_fused && fits_one_kernel(term, sum->shape)) step.anchor = std::move(*sum);
  }
}

}  // namespace kiln
