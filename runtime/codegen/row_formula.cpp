// The formula of a row program. What is the same along a row is worked out once, after the pass that it
// needs.
#include <deque>
#include <map>

#include "base/formatted.hpp"
#include "runtime/codegen/function_emitter.hpp"

namespace kiln {
namespace {

// The members of `Row`, and the functions that set them.
class RowValues {
 public:
  RowValues(Formula& formula, const Step& step, int passes) {
    for (const Node* node : nodes_of(roots_of(step))) {
      int pass = node->form == Node::Form::result ? node->result
                 : node->form == Node::Form::load ? kVaries
                                                  : -1;
      for (const NodePtr& operand : node->operands) pass = std::max(pass, pass_of_.at(operand.get()));
      pass_of_[node] = pass;
    }
    for (int pass = 0; pass < passes; ++pass) {
      settlers_.emplace_back(formula, [this, pass](const Node& node) -> std::string {
        if (pass_of_.at(&node) < pass) return member_for(node);
        return node.form == Node::Form::result ? "result" : "";
      });
    }
  }

  // "" for a node that varies along the row, or needs no pass.
  std::string member_for(const Node& node) {
    const int pass = pass_of_.at(&node);
    if (pass < 0 || pass == kVaries) return "";
    const std::string value = settlers_[pass].name_of(node);
    const auto [member, is_new] = members_.try_emplace({pass, value}, formatted("r{}", members_.size()));
    if (is_new) {
      fields_ += formatted("      {} {};\n", name_of(node.type), member->second);
      settlers_[pass].add(formatted("row.{} = {};", member->second, value));
    }
    return "row." + member->second;
  }

  std::string declaration() const { return formatted("    struct Row {{\n{}    }};\n", fields_); }

  std::string settle_function(int pass) const {
    return settlers_[pass].function(formatted(
        "template <class Result>\n    KILN_DEVICE void settle(Pass<{}>, Row& row, Result result)", pass));
  }

 private:
  static constexpr int kVaries = 1 << 30;

  std::unordered_map<const Node*, int> pass_of_;  // The last one that a node needs; -1 for none.
  std::deque<FunctionEmitter> settlers_;
  std::map<std::pair<int, std::string>, std::string> members_;
  std::string fields_;
};

// An input that only the stores need, and that all rows share, waits in the caches until then.
std::vector<View> held_views(const RowProgram& rows, const std::vector<Store>& stores) {
  std::vector<View> held = views_of(rows.roots());
  for (const View& view : views_of(roots_of(stores))) {
    const Layout layout = broadcast_to(apparent_layout(view), rows.shape);
    bool differs_between_rows = false;
    for (int axis = 0; axis < layout.rank(); ++axis) {
      differs_between_rows |= !rows.reduced[axis] && layout.strides[axis] != 0;
    }
    if (differs_between_rows && view.buffer != kPositions) held.push_back(view);
  }
  return held;
}

}  // namespace

Formula Formula::of_rows(const RowProgram& rows, const std::vector<Store>& stores, Holding holding) {
  std::vector<Store> whole;
  std::vector<Store> per_row;
  for (const Store& store : stores) {
    if (store.column_reducer.empty()) {
      (store.target.layout.shape == rows.shape ? whole : per_row).push_back(store);
    } else {
      whole.insert(whole.begin(), {store.value, broadcast_to(selected(store.target, 0, 0), rows.shape)});
    }
  }
  Formula formula(rows.shape,
                  holding == Holding::all ? views_of(roots_of({rows, whole})) : held_views(rows, whole));
  const auto passes = static_cast<int>(rows.folds.size());
  RowValues values(formula, {rows, stores}, passes);

  const auto storing_function = [&](std::string_view head, const std::vector<Store>& written,
                                    std::size_t held) {
    std::set<std::size_t> loaded;
    FunctionEmitter emitter(formula, [&](const Node& node) {
      if (node.form != Node::Form::load) return values.member_for(node);
      const std::size_t number = formula.add_input(node.view);
      if (number < held) return formula.name_leaf(node);
      if (loaded.insert(number).second) {
        emitter.preamble.push_back(formatted("const auto x{0} = in{0}.load<N>(at);", number));
      }
      return formatted("x{}[i]", number);
    });
    if (!written.empty()) emitter.add("const Row& row = rows[i];");
    return emitter.storing_function(
        formatted("template <int N, class At, class Rows>\n    KILN_DEVICE void {}", head), written);
  };
  const std::string store =
      storing_function("store(At at, const Inputs<N>& inputs, Rows rows)", whole, formula.held);
  const std::string store_row = storing_function("store_row(At at, Rows rows)", per_row, 0);

  std::vector<std::string> terms;
  for (const Fold& fold : rows.folds) {
    FunctionEmitter emitter(formula, [&](const Node& node) {
      return node.form == Node::Form::load ? formula.name_leaf(node) : values.member_for(node);
    });
    emitter.give(fold.operands, fold.term);
    terms.push_back(emitter.function(
        formatted("KILN_DEVICE {1} reducer(Pass<{0}>) const {{ return {{}}; }}\n\n    template <int N>\n"
                  "    KILN_DEVICE auto term(Pass<{0}>, const Inputs<N>& inputs, int i, const Row& row)",
                  terms.size(), fold.type())));
  }

  formula.members_ = {values.declaration()};
  for (int pass = 0; pass < passes; ++pass) {
    formula.members_.insert(formula.members_.end(), {terms[pass], values.settle_function(pass)});
  }
  formula.members_.insert(formula.members_.end(), {store, store_row});
  return formula;
}

}  // namespace kiln
