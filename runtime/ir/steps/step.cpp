#include "runtime/ir/steps/step.hpp"

namespace kiln {
namespace {

Roots roots_of(const Anchor& anchor) {
  return std::visit([](const auto& kind) { return kind.roots(); }, anchor);
}

}  // namespace

Traits Step::traits() const {
  return std::visit([]<class Kind>(const Kind&) { return Kind::kTraits; }, anchor);
}

std::vector<std::string> Step::names() const {
  return std::visit([](const auto& kind) { return kind.names(); }, anchor);
}

std::vector<Segments> Step::segments() const {
  return std::visit([](const auto& kind) { return kind.segments(); }, anchor);
}

Effort Step::effort() const {
  return std::visit([&](const auto& kind) { return kind.effort(stores); }, anchor);
}

Roots roots_of(const Step& step) {
  Roots roots = roots_of(step.anchor);
  for (const Store& store : step.stores) roots.push_back(store.value);
  return roots;
}

std::vector<NodePtr*> formulas_of(Step& step) {
  std::vector<NodePtr*> formulas;
  const auto add = [&](Fold& fold) {
    for (NodePtr& operand : fold.operands) formulas.push_back(&operand);
  };
  if (auto* reduction = std::get_if<Reduction>(&step.anchor)) add(reduction->fold);
  if (auto* rows = std::get_if<RowProgram>(&step.anchor)) std::ranges::for_each(rows->folds, add);
  for (Store& store : step.stores) formulas.push_back(&store.value);
  return formulas;
}

const Dims& shape_of_work(const Step& step) {
  if (const auto* reduction = std::get_if<Reduction>(&step.anchor)) return reduction->shape;
  const auto* rows = std::get_if<RowProgram>(&step.anchor);
  return rows != nullptr ? rows->shape : step.shape();
}

std::size_t count_targets(const Stores& stores) {
  std::size_t count = 0;
  for (const Store& store : stores) count += with_indices({store.target}).size();
  return count;
}

bool fits_one_kernel(const Step& step, const Dims& shape) {
  return fits_one_kernel(roots_of(step), shape, count_targets(step.stores));
}

std::vector<View> views_of(const Anchor& anchor) { return with_indices(views_of(roots_of(anchor))); }

std::vector<View> views_of(const Step& step) {
  std::vector<View> views = views_of(roots_of(step));
  for (const Store& store : step.stores) {
    views.insert(views.end(), store.target.index.begin(), store.target.index.end());
  }
  return with_indices(std::move(views));
}

}  // namespace kiln
