// In `x * cos(angles)`, where x has 32 heads and the angles none, each cosine would be worked out 32 times.
// That is free until arithmetic, and not memory, bounds the kernel.
#include <utility>

#include "runtime/fusion/fusion.hpp"
#include "runtime/lowering/array.hpp"

namespace kiln {
namespace {

constexpr double kFewestRepeats = 8;
constexpr int kLeastInstructions = 16;

class Hoisting {
 public:
  // `fastest` is the axis along which a thread's elements lie.
  Hoisting(Dims shape, int fastest) : shape_(std::move(shape)), fastest_(fastest) {}

  // Finds the largest graphs beneath `node` that are worth computing once. A thread does that itself for one
  // that is the same along its chunk.
  void search(const NodePtr& node) {
    if (!seen_.insert(node.get()).second || node->operands.empty()) return;
    const std::optional<Dims> shape = shape_of(node);
    if (!shape || kFewestRepeats * elements_in(*shape) > elements_in(shape_)) {
      for (const NodePtr& operand : node->operands) search(operand);
    } else if (instructions_in({node}) >=
               kLeastInstructions * ((*shape)[fastest_] > 1 ? 1 : kFewestRepeats)) {
      terms_.push_back(node);
    }
  }

  int instructions() const { return instructions_in(terms_); }

  // Adds a step for each of the terms, and has `formulas` read their results.
  void apply(Program& program, const std::vector<NodePtr*>& formulas) const {
    std::vector<NodePtr> loads;
    for (const NodePtr& term : terms_) {
      const auto is_equal = [&](const NodePtr& other) { return are_equal(term, other); };
      const auto first = static_cast<std::size_t>(std::ranges::find_if(terms_, is_equal) - terms_.begin());
      loads.push_back(first < loads.size() ? loads[first] : computed(program, term));
    }
    for (NodePtr* formula : formulas) {
      *formula = replace_nodes(*formula, [&](const Node& node, const NodePtr& copy) {
        const auto term = std::ranges::find(terms_, &node, &NodePtr::get);
        return term == terms_.end() ? copy : loads[term - terms_.begin()];
      });
    }
  }

 private:
  // With extent 1 along the axes that it is the same along. Nothing, if it needs the anchor's results.
  std::optional<Dims> shape_of(const NodePtr& root) const {
    Dims shape(shape_.size(), 1);
    for (const Node* node : nodes_of(root)) {
      if (node->form == Node::Form::result) return std::nullopt;
      if (node->form != Node::Form::load) continue;
      const Dims strides = apparent_layout(broadcast_to(node->view, shape_)).strides;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (strides[axis] != 0) shape[axis] = shape_[axis];
      }
    }
    return shape;
  }

  NodePtr computed(Program& program, const NodePtr& term) const {
    const NodePtr once = replace_loads(
        term, [&](const View& view) { return load_node(without_repeats(broadcast_to(view, shape_), 0)); });
    return copy_to_temporary(program, {once, term->type, shape_of(term).value()}).node;
  }

  Dims shape_;
  int fastest_;
  std::set<const Node*> seen_;
  Roots terms_;
};

void hoist_from(Program& program, Step& step) {
  const Dims shape = shape_of_work(step);
  const double elements = elements_in(shape);
  constexpr double kFewestElements = 1 << 18;
  if (elements < kFewestElements) return;

  // Those that are worked out for each element.
  std::vector<NodePtr*> formulas = formulas_of(step);
  std::vector<View> views;
  for (Store& store : step.stores) {
    if (store.target.layout.shape == shape) {
      views.push_back(store.target);
    } else {
      std::erase(formulas, &store.value);
    }
  }
  Roots roots;
  for (const NodePtr* formula : formulas) roots.push_back(*formula);
  for (const View& view : views_of(roots)) views.push_back(broadcast_to(view, shape));
  if (views.empty()) return;
  double bytes = 0;
  for (const View& view : views) bytes += static_cast<double>(distinct_bytes(view));
  const double excess = (instructions_in(roots) * elements) - (kInstructionsPerByte * bytes);
  if (excess < kInstructionsPerLaunch) return;

  Hoisting hoisting(shape, fastest_axis(std::ranges::max(views, {}, distinct_bytes)));
  for (const NodePtr& root : roots) hoisting.search(root);
  // A thread of a reduction shares such a term among its rows.
  const double sharers = std::holds_alternative<Reduction>(step.anchor) ? 4 : 1;
  if (hoisting.instructions() * elements / sharers < kInstructionsPerLaunch) return;
  hoisting.apply(program, formulas);
}

}  // namespace

void hoist_broadcast_terms(Program& program, const StepTest& can_hold_rows) {
  for (Step& step : std::exchange(program.steps, {})) {
    const std::size_t count = program.steps.size();
    Step cheaper = step;
    if (!step.traits().is_opaque && step.segments().empty()) hoist_from(program, cheaper);
    const bool fits = program.steps.size() == count ||
                      (fits_one_kernel(cheaper, shape_of_work(step)) &&
                       (!std::holds_alternative<RowProgram>(step.anchor) || can_hold_rows(cheaper)));
    if (!fits) program.steps.resize(count);
    program.steps.push_back(std::move(fits ? cheaper : step));
  }
}

}  // namespace kiln
