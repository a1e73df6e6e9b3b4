#include "runtime/ir/node.hpp"

#include <array>
#include <bit>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "runtime/ir/functions.hpp"

namespace kiln {
namespace {

// Recursion is safe here because fits_one_kernel bounds every graph.
void collect(const Node* node, std::unordered_set<const Node*>& seen, std::vector<const Node*>& order) {
  if (!seen.insert(node).second) return;
  for (const NodePtr& operand : node->operands) collect(operand.get(), seen, order);
  order.push_back(node);
}

std::vector<View> views_among(const std::vector<const Node*>& nodes) {
  std::vector<View> views;
  for (const Node* node : nodes) {
    if (node->form == Node::Form::load && std::ranges::find(views, node->view) == views.end()) {
      views.push_back(node->view);
    }
  }
  return views;
}

// Remembers the pairs that match, since a graph may reach one node by very many paths.
class Comparison {
 public:
  bool are_equal(const NodePtr& x, const NodePtr& y) {
    if (x == y || equal_.contains({x.get(), y.get()})) return true;
    const bool is_equal = x->form == y->form && x->type == y->type && x->view == y->view &&
                          x->function == y->function && x->parameter == y->parameter && x->term == y->term &&
                          x->result == y->result && x->text == y->text &&
                          is_same_number(x->number, y->number) &&
                          std::ranges::equal(x->operands, y->operands,
                                             [&](const auto& a, const auto& b) { return are_equal(a, b); });
    if (is_equal) equal_.emplace(x.get(), y.get());
    return is_equal;
  }

 private:
  static bool is_same_number(const Scalar& x, const Scalar& y) {
    const auto bits = [](const Scalar& scalar) { return std::bit_cast<std::array<Int, 2>>(scalar.number()); };
    return x.dtype() == y.dtype() && bits(x) == bits(y) &&
           (kind_of(x.dtype()) > Kind::integer || x.integer() == y.integer());
  }

  std::set<std::pair<const Node*, const Node*>> equal_;
};

}  // namespace

bool Node::calls(std::string_view name) const { return function != nullptr && function->is_builtin(name); }

NodePtr make_node(Node node) { return std::make_shared<const Node>(std::move(node)); }

NodePtr load_node(const View& view) {
  return make_node({.form = Node::Form::load, .type = view.dtype, .view = view});
}

NodePtr call_node(const Function& function, DType type, std::vector<NodePtr> operands) {
  return make_node(
      {.form = Node::Form::call, .type = type, .operands = std::move(operands), .function = &function});
}

NodePtr result_node(DType type) { return make_node({.form = Node::Form::result, .type = type}); }

NodePtr reporter_node(std::string_view text) {
  return make_node({.form = Node::Form::reporter, .type = i64, .text = std::string(text)});
}

NodePtr scalar_node(Int value) {
  return make_node({.form = Node::Form::scalar, .type = i64, .number = value});
}

NodePtr convert_node(const NodePtr& node, DType type) {
  return node->type == type ? node
                            : make_node({.form = Node::Form::convert, .type = type, .operands = {node}});
}

Nodes nodes_of(Roots roots) {
  std::unordered_set<const Node*> seen;
  Nodes order = {{}, std::move(roots)};
  for (const NodePtr& root : order.roots) collect(root.get(), seen, order);
  return order;
}

std::vector<View> views_of(const Roots& roots) { return views_among(nodes_of(roots)); }

Roots with_tables(Roots roots) {
  for (const Node* node : nodes_of(roots)) {
    if (node->form == Node::Form::element) roots.push_back(load_node(node->view));
  }
  return roots;
}

NodePtr replace_loads(const NodePtr& root, const std::function<NodePtr(const View&)>& replacement) {
  return replace_leaves(root, [&](const Node& leaf) {
    return leaf.form == Node::Form::load ? replacement(leaf.view) : nullptr;
  });
}

NodePtr replace_leaves(const NodePtr& root, const std::function<NodePtr(const Node&)>& replacement) {
  return replace_nodes(root, [&](const Node& node, const NodePtr& copy) {
    const NodePtr other = node.operands.empty() ? replacement(node) : nullptr;
    return other ? other : copy;
  });
}

NodePtr replace_nodes(const NodePtr& root,
                      const std::function<NodePtr(const Node&, const NodePtr&)>& replacement) {
  std::unordered_map<const Node*, NodePtr> replaced;
  const auto visit = [&](const NodePtr& node, const auto& recurse) -> NodePtr {
    if (const auto found = replaced.find(node.get()); found != replaced.end()) return found->second;
    if (node->operands.empty()) return replaced[node.get()] = replacement(*node, node);
    Node copy = *node;
    for (NodePtr& operand : copy.operands) operand = recurse(operand, recurse);
    return replaced[node.get()] = replacement(*node, make_node(std::move(copy)));
  };
  return visit(root, visit);
}

NodePtr selected(const NodePtr& root, const Dims& shape, int axis, Int index) {
  return replace_loads(
      root, [&](const View& view) { return load_node(selected(broadcast_to(view, shape), axis, index)); });
}

bool are_equal(const NodePtr& x, const NodePtr& y) { return Comparison().are_equal(x, y); }

int instructions_of(const Node& node) {
  constexpr int kOfLongFunction = 20;
  const Function* function = node.function;
  if (function == nullptr) return 1;
  const bool is_long = (function->lowest == Kind::real && function->typing != Typing::predicate &&
                        !node.calls("multiply_add")) ||
                       function->user_code != nullptr || node.calls("floor_divide") ||
                       node.calls("remainder");
  // A function of any number of operands is an unrolled reduction, which works on each.
  const int terms = function->arity == 0 ? static_cast<int>(node.operands.size()) : 0;
  return (is_long ? kOfLongFunction * (1 + (terms / 2)) : std::max(terms, 1)) *
         std::max(size_of(node.type) / 4, 1);
}

int instructions_in(const Roots& roots) {
  std::unordered_set<const Node*> varying;
  int instructions = 0;
  for (const Node* node : nodes_of(roots)) {
    const bool varies = std::ranges::any_of(
        node->operands, [&](const NodePtr& operand) { return varying.contains(operand.get()); });
    if (varies || node->form == Node::Form::load) varying.insert(node);
    // The hardware does most of the work of these.
    const bool is_quick = node->calls("divide") || node->calls("reciprocal") || node->calls("sqrt") ||
                          node->calls("rsqrt") || node->calls("exp");
    if (varies) instructions += instructions_of(*node) / (is_quick ? 2 : 1);
  }
  return instructions;
}

bool fits_one_kernel(const Roots& roots, const Dims& shape, std::size_t outputs) {
  // A kernel holds two graphs at most, and a view takes a pointer and a stride for each axis.
  constexpr std::size_t kMostNodes = 512;
  constexpr std::size_t kMostViews = 33;
  constexpr std::size_t kMostWords = 200;
  const auto nodes = nodes_of(roots);
  const std::size_t views = with_indices(views_among(nodes)).size() + outputs;
  const std::size_t scalars = std::ranges::count_if(nodes, &Node::is_passed);
  return nodes.size() <= kMostNodes && views <= kMostViews &&
         views * (shape.size() + 4) + 2 * scalars <= kMostWords;
}

}  // namespace kiln
