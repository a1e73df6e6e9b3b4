#include "runtime/language/node.hpp"

#include <unordered_map>
#include <unordered_set>

namespace kiln {
namespace {

// Recursion is safe here because fits_one_kernel bounds every graph.
void collect(const Node* node, std::unordered_set<const Node*>& seen, std::vector<const Node*>& order) {
  if (!seen.insert(node).second) return;
  for (const NodePtr& operand : node->operands) collect(operand.get(), seen, order);
  order.push_back(node);
}

}  // namespace

NodePtr make_node(Node node) { return std::make_shared<const Node>(std::move(node)); }

NodePtr load_node(const View& view) {
  return make_node({.form = Node::Form::load, .type = view.dtype, .view = view});
}

NodePtr convert_node(const NodePtr& node, DType type) {
  return node->type == type ? node
                            : make_node({.form = Node::Form::convert, .type = type, .operands = {node}});
}

std::vector<const Node*> nodes_of(const NodePtr& root) {
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> order;
  collect(root.get(), seen, order);
  return order;
}

std::vector<View> views_of(const NodePtr& root) {
  std::vector<View> views;
  for (const Node* node : nodes_of(root)) {
    if (node->form == Node::Form::load && std::ranges::find(views, node->view) == views.end()) {
      views.push_back(node->view);
    }
  }
  return views;
}

NodePtr replace_loads(const NodePtr& root, const std::function<NodePtr(const View&)>& replacement) {
  std::unordered_map<const Node*, NodePtr> copies;
  for (const Node* node : nodes_of(root)) {
    Node copy = *node;
    for (NodePtr& operand : copy.operands) operand = copies.at(operand.get());
    copies[node] = node->form == Node::Form::load ? replacement(node->view) : make_node(std::move(copy));
  }
  return copies.at(root.get());
}

bool fits_one_kernel(const NodePtr& root, const Dims& shape) {
  // A kernel holds two graphs at most, and a view takes a pointer and a stride for each axis.
  constexpr std::size_t kMostNodes = 512;
  constexpr std::size_t kMostViews = 32;
  constexpr std::size_t kMostWords = 180;
  const auto nodes = nodes_of(root);
  const auto views = views_of(root);
  const std::size_t scalars = std::ranges::count(nodes, Node::Form::scalar, &Node::form);
  return nodes.size() <= kMostNodes && views.size() <= kMostViews &&
         views.size() * (shape.size() + 4) + 2 * scalars <= kMostWords;
}

}  // namespace kiln
