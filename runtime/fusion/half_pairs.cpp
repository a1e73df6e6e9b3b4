#include "runtime/fusion/half_pairs.hpp"

#include "runtime/ir/functions.hpp"
#include "runtime/ir/range.hpp"

namespace kiln {
namespace {

// The kernel's Config names the Half.
constexpr std::string_view kHeader = "functions/halves.cuh";
constexpr Function kPair = {"pair", 1, "pack_halves<Half>({x}, {x})", Kind::integer, Kind::real};
constexpr Function kAdd = {"add", 2, "add_halves<Half>({x}, {y})", Kind::integer, Kind::real, kHeader};
constexpr Function kSubtract = {"subtract",    2,          "subtract_halves<Half>({x}, {y})",
                                Kind::integer, Kind::real, kHeader};
constexpr Function kMultiply = {"multiply",    2,          "multiply_halves<Half>({x}, {y})",
                                Kind::integer, Kind::real, kHeader};

class Pairing {
 public:
  Pairing(const NodePtr& root, const PairOf& start)
      : half_(root->type), ranges_(ranges_in(root)), start_(start) {}

  // The product of two halves is exact in f32, so it is rounded once either way.
  NodePtr rounded(NodePtr node) const {
    while (!start_(node) && node->form == Node::Form::convert && holds_halves(node->type)) {
      node = node->operands.front();
    }
    return !start_(node) && node->calls("multiply") && node->type == f32 ? called(kMultiply, *node)
                                                                         : exact(node);
  }

 private:
  bool holds_halves(DType type) const { return type == half_ || type == f32; }

  std::optional<Range> range_of(const NodePtr& node) const {
    const auto found = ranges_.find(node.get());
    return found != ranges_.end() ? std::optional(found->second) : std::nullopt;
  }

  bool is_half_valued(const NodePtr& node) const {
    const std::optional<Range> range = range_of(node);
    return (range && range->lies_in(exact_range(half_))) || node->type == half_ || is_fp8(node->type) ||
           node->calls("e2m1") || (node->calls("mx_factor") && half_ == bf16) ||
           (node->form == Node::Form::convert && node->type == f32 && is_half_valued(node->operands.front()));
  }

  NodePtr called(const Function& function, const Node& node) const {
    const NodePtr x = exact(node.operands.front());
    const NodePtr y = x ? exact(node.operands.back()) : nullptr;
    return y ? call_node(function, u32, {x, y}) : nullptr;
  }

  // Null unless a half holds the node's value.
  NodePtr exact(const NodePtr& node) const {
    if (const NodePtr pair = start_(node)) return is_half_valued(node) ? pair : nullptr;
    const std::optional<Range> x = range_of(node->operands.front());
    const std::optional<Range> y = range_of(node->operands.back());
    if (node->form == Node::Form::convert) {
      const bool keeps_value = holds_halves(node->type) || (x && x->lies_in(exact_range(node->type)));
      return keeps_value ? exact(node->operands.front()) : nullptr;
    }
    const bool adds = node->calls("add");
    if ((!adds && !node->calls("subtract")) || !x || !y || node->operands.front() == node->operands.back()) {
      return nullptr;
    }
    const Range range = range_of_call(*node, *x, *y).value();
    const bool is_exact = range.lies_in(exact_range(half_)) && range.lies_in(exact_range(node->type));
    return is_exact ? called(adds ? kAdd : kSubtract, *node) : nullptr;
  }

  DType half_;
  Ranges ranges_;
  const PairOf& start_;
};

}  // namespace

NodePtr as_pair(const NodePtr& value) { return call_node(kPair, u32, {convert_node(value, f32)}); }

NodePtr in_pairs(const NodePtr& root, const PairOf& start) {
  // Formats that gain from it are short, and the walk above takes every path.
  constexpr std::size_t kMostNodes = 64;
  return nodes_of(root).size() <= kMostNodes ? Pairing(root, start).rounded(root) : nullptr;
}

}  // namespace kiln
