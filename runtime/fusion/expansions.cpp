// `repeat` and `unpack_bits` give each element an axis of copies or parts, and strides cannot merge that axis
// into another. So they lower to a temporary that is larger than what it is made of. Its reader can do
// without it, by splitting its own axis in the same way.
#include "runtime/fusion/fusion.hpp"
#include "runtime/fusion/read_through.hpp"

namespace kiln {
namespace {

bool expands(const Store& stored) {
  return std::ranges::all_of(views_of(stored.value), [&](const View& view) {
    return distinct_bytes(view) / size_of(view.dtype) < element_count(stored.target.layout.shape);
  });
}

std::optional<Store> with_one_inlined(const Program& program, const Uses& uses, std::size_t number) {
  const Store& store = program.steps[number].stores.front();
  const Dims& shape = store.target.layout.shape;
  for (const View& view : views_of(store.value)) {
    const Store* stored = uses.only_reader(program, view.buffer) == number
                              ? formula_of(program, uses, view.buffer, number)
                              : nullptr;
    // A reader that repeats the elements would repeat their work.
    if (stored == nullptr || !expands(*stored) ||
        element_count(stored->target.layout.shape) != element_count(shape)) {
      continue;
    }
    const std::optional<ShapedValue> shaped = read_through_split({store.value, shape}, *stored);
    if (!shaped) continue;
    Step step = {Pointwise(), {{shaped->value, reshaped(store.target, shape, shaped->shape)}}};
    if (fits_one_kernel(step, shaped->shape)) return std::move(step.stores.front());
  }
  return std::nullopt;
}

}  // namespace

void inline_expansions(Program& program) {
  if (program.steps.size() < 2) return;
  const Uses uses(program);
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    Step& step = program.steps[i];
    if (!step.is_pointwise() || step.stores.size() != 1) continue;
    while (auto store = with_one_inlined(program, uses, i)) step.stores = {std::move(*store)};
  }
}

}  // namespace kiln
