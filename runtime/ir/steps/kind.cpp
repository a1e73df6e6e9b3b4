#include "runtime/ir/steps/kind.hpp"

#include <numeric>

namespace kiln {

Roots roots_of(const Stores& stores) {
  Roots roots;
  for (const Store& store : stores) roots.push_back(store.value);
  return roots;
}

Stores with_results(Stores stores, const std::function<NodePtr(const Node&)>& replacement) {
  for (Store& store : stores) {
    store.value = replace_leaves(store.value, [&](const Node& leaf) {
      return leaf.form == Node::Form::result ? replacement(leaf) : nullptr;
    });
  }
  return stores;
}

double elements_in(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0,
                         [](double count, Int extent) { return count * static_cast<double>(extent); });
}

double formula_operations(Roots roots, double terms, const Stores& stores) {
  const auto calls_in = [](const Roots& graphs) {
    return static_cast<double>(std::ranges::count(nodes_of(graphs), Node::Form::call, &Node::form));
  };
  Roots epilogue;
  for (const Store& store : stores) {
    roots.push_back(store.value);
    if (!store.is_of_terms) epilogue.push_back(store.value);
  }
  const double results = elements_in(stores.front().target.layout.shape);
  return ((calls_in(roots) - calls_in(epilogue)) * terms) + (calls_in(epilogue) * results);
}

}  // namespace kiln
