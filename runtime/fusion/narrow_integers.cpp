// Positions and integer scalars are i64 in the language, which takes a GPU two instructions to add or
// compare, and dozens to divide. Once the extents are known, most turn out to fit in 32 bits.
#include <array>

#include "runtime/fusion/fusion.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/ir/range.hpp"

namespace kiln {
namespace {

std::optional<Range> range_of_leaf(const Node& node) {
  if (node.form == Node::Form::convert && kind_of(node.operands[0]->type) <= Kind::integer &&
      size_of(node.operands[0]->type) <= 4 && node.operands[0]->type != u32) {
    const int bits = 8 * size_of(node.operands[0]->type);
    return bits == 32 ? kOf32Bits : Range{-(Int{1} << bits), Int{1} << bits};
  }
  if (node.form == Node::Form::load && node.view.buffer == kPositions && !node.view.lookup) {
    const Extent extent = extent_of(node.view.layout);
    return Range{extent.begin, extent.end};
  }
  if (node.form == Node::Form::variable) {
    // Only a query can stand before the first key.
    return Range{node.text == "i" ? -node.number.integer() : 0, node.number.integer()};
  }
  const bool is_known =
      node.form == Node::Form::constant || (node.form == Node::Form::scalar && !node.parameter && !node.term);
  return is_known ? std::optional(Range{node.number.integer(), node.number.integer()}) : std::nullopt;
}

// Without a sign to correct for, these take a third of the instructions.
constexpr auto kUnsignedDivisions = std::to_array<Function>({
    {"floor_divide", 2, "i32(u32({x}) / u32({y}))", Kind::integer, Kind::integer},
    {"remainder", 2, "i32(u32({x}) % u32({y}))", Kind::integer, Kind::integer},
});

// An i64 node's value as an i32.
struct Narrow {
  NodePtr node;
  Range range;
};

class Narrowing {
 public:
  explicit Narrowing(double elements) : elements_(elements) {}

  NodePtr operator()(const Node& node, const NodePtr& copy) {
    if (node.type == i64) {
      const std::optional<Narrow> narrow = narrowed(node, copy);
      if (!narrow || !narrow->range.lies_in(kOf32Bits)) return copy;
      narrow_.emplace(&node, *narrow);
      return node.form == Node::Form::call || node.form == Node::Form::load ? convert_node(narrow->node, i64)
                                                                            : copy;
    }
    const bool is_predicate = node.function != nullptr && node.function->typing == Typing::predicate;
    if (is_predicate && node.operands.size() == 2 && node.operands[0]->type == i64) {
      return compared(node, copy);
    }
    const Narrow* operand = node.form == Node::Form::convert ? find(node.operands[0]) : nullptr;
    return operand != nullptr && !is_scalar(operand->node) ? convert_node(operand->node, node.type) : copy;
  }

 private:
  static bool is_scalar(const NodePtr& root) {
    return std::ranges::none_of(nodes_of(root), [](const Node* node) {
      return node->form == Node::Form::load || node->form == Node::Form::variable;
    });
  }

  static NodePtr saturated(const NodePtr& node) {
    return make_node({.form = Node::Form::call, .type = i32, .operands = {node}, .function = &kSaturate});
  }

  const Narrow* find(const NodePtr& node) const {
    const auto found = narrow_.find(node.get());
    return found == narrow_.end() ? nullptr : &found->second;
  }

  std::optional<Narrow> narrowed(const Node& node, const NodePtr& copy) const {
    if (node.form != Node::Form::call) {
      const std::optional<Range> range = range_of_leaf(node);
      if (!range) return std::nullopt;
      if (node.form == Node::Form::load) {
        return Narrow{load_node({kPositions, i32, node.view.layout}), *range};
      }
      return Narrow{convert_node(node.operands.empty() ? copy : copy->operands[0], i32), *range};
    }
    Node call = *copy;
    call.type = i32;
    std::vector<Range> ranges;
    for (std::size_t i = node.calls("where") ? 1 : 0; i < node.operands.size(); ++i) {
      const Narrow* operand = find(node.operands[i]);
      // Any divisor beyond the dividend gives the quotient that the nearest i32 does.
      if (operand == nullptr && i == 1 && node.calls("floor_divide") && is_scalar(node.operands[1]) &&
          ranges[0].magnitude() < kOf32Bits.high) {
        call.operands[1] = saturated(call.operands[1]);
        ranges.push_back(kOf32Bits);
        continue;
      }
      if (operand == nullptr) return std::nullopt;
      call.operands[i] = operand->node;
      ranges.push_back(operand->range);
    }
    const std::optional<Range> range = range_of_call(node, ranges.front(), ranges.back());
    for (const Function& division : kUnsignedDivisions) {
      if (node.calls(division.name) && ranges[0].low >= 0 && ranges[1].low > 0) call.function = &division;
    }
    return range ? std::optional(Narrow{make_node(std::move(call)), *range}) : std::nullopt;
  }

  // An operand of any size compares as the nearest i32 does, if the other is at neither end of the range.
  // That pays where many elements share it.
  NodePtr compared(const Node& node, const NodePtr& copy) const {
    constexpr double kFewestRepeats = 4;
    Node call = *copy;
    for (const int side : {0, 1}) {
      if (const Narrow* own = find(node.operands[side])) {
        call.operands[side] = own->node;
        continue;
      }
      const Narrow* other = find(node.operands[1 - side]);
      const auto is_shared = [&](const View& view) {
        return view.buffer != kPositions &&
               kFewestRepeats * static_cast<double>(distinct_bytes(view)) <= elements_ * size_of(view.dtype);
      };
      if (other == nullptr || is_scalar(other->node) || other->range.magnitude() >= kOf32Bits.high ||
          !std::ranges::all_of(views_of(node.operands[side]), is_shared)) {
        return copy;
      }
      call.operands[side] = saturated(call.operands[side]);
    }
    return make_node(std::move(call));
  }

  double elements_;
  std::unordered_map<const Node*, Narrow> narrow_;
};

}  // namespace

void narrow_integers(Program& program) {
  const auto is_wide_work = [](const Node* node) {
    return node->type == i64 && (node->form == Node::Form::call || node->view.buffer == kPositions);
  };
  const auto compares = [](const Node* node) {
    return node->type == boolean && node->operands.size() == 2 && node->operands[0]->type == i64;
  };
  for (Step& step : program.steps) {
    std::vector<NodePtr*> formulas = formulas_of(step);
    if (auto* attention = std::get_if<Attention>(&step.anchor)) {
      if (attention->score) formulas.push_back(&attention->score);
      if (attention->mask) formulas.push_back(&attention->mask);
    }
    for (NodePtr* formula : formulas) {
      const Nodes nodes = nodes_of(*formula);
      if (std::ranges::none_of(nodes, is_wide_work) && std::ranges::none_of(nodes, compares)) continue;
      *formula = replace_nodes(*formula, Narrowing(elements_in(shape_of_work(step))));
    }
  }
}

}  // namespace kiln
