// The online softmax. A row that does not fit on the chip is read once for each reduction. A softmax's two
// can share a reading, if the sum is rescaled whenever the maximum rises.
#include "runtime/fusion/fusion.hpp"
#include "runtime/ir/functions.hpp"

namespace kiln {
namespace {

// The members of what OnlineSoftmax gives.
constexpr Function kMax = {"max", 1, "{x}.max", Kind::real, Kind::real};
constexpr Function kSum = {"sum", 1, "{x}.sum", Kind::real, Kind::real};

// One step for `m = max(t)` and `s = sum(exp(t - m))`, if that is what these are.
std::optional<Step> merged(const Program& program, const Step& first, const Step& second) {
  const auto* max = std::get_if<Reduction>(&first.anchor);
  const auto* sum = std::get_if<Reduction>(&second.anchor);
  if (max == nullptr || sum == nullptr || max->fold.reducer != "Max" || sum->fold.reducer != "Sum" ||
      max->shape != sum->shape || max->reduced != sum->reduced) {
    return std::nullopt;
  }
  const NodePtr& term = max->fold.operands.front();
  const Node& power = *sum->fold.operands.front();
  if (!power.calls("exp") || power.type != term->type || !power.operands[0]->calls("subtract")) {
    return std::nullopt;
  }
  const Roots& difference = power.operands[0]->operands;

  const Dims row_shape = shape_per_row(max->shape, max->reduced);
  const View maxima = reshaped(first.stores.front().target, first.shape(), row_shape);
  const Node& shift = *difference[1];
  if (shift.form != Node::Form::load || shift.view.buffer != maxima.buffer ||
      !program.are_same_elements(shift.view, maxima, max->shape) || !are_equal(term, difference[0])) {
    return std::nullopt;
  }

  const bool is_half = power.function != find_function("exp");
  const Fold fold = {
      "OnlineSoftmax", max->fold.types + (is_half ? ", true" : ", false"), 2 * size_of(term->type), {term}};
  const auto member = [&](const Function& function, const Step& step) {
    const Store& store = step.stores.front();
    return Store{
        make_node(
            {.form = Node::Form::call, .type = term->type, .operands = {store.value}, .function = &function}),
        store.target};
  };
  return Step{
      Reduction{fold, max->shape, max->reduced}, {member(kMax, first), member(kSum, second)}, second.text};
}

}  // namespace

void merge_online_softmax(Program& program) {
  merge_pairs(program, [&](const Step& first, const Step& second) { return merged(program, first, second); });
}

}  // namespace kiln
