// What all the readers of a temporary would do to it first, its writer can do for them. If a program casts a
// product to a half, only the half need pass through memory. If it subtracts a mean from a row, the sum is
// divided once, and not for each element.
#include <map>

#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// Of a node that is a function of one load, and of scalars. Null for any other.
const Node* sole_load_of(const Node& node) {
  const auto is_load = [](const NodePtr& operand) { return operand->form == Node::Form::load; };
  const auto is_scalar = [](const NodePtr& operand) {
    const auto is_leaf = [](const NodePtr& leaf) {
      return leaf->form == Node::Form::constant || leaf->form == Node::Form::scalar;
    };
    const auto is_converted = [&](const NodePtr& part) {
      return is_leaf(part) || (part->form == Node::Form::convert && is_leaf(part->operands[0]));
    };
    return is_converted(operand) || (operand->operands.size() == 1 && is_converted(operand->operands[0]));
  };
  const Roots& operands = node.operands;
  return !operands.empty() && is_load(operands[0]) &&
                 std::all_of(operands.begin() + 1, operands.end(), is_scalar)
             ? operands[0].get()
             : nullptr;
}

NodePtr applied(Node function, const NodePtr& operand) {
  function.operands[0] = operand;
  return make_node(std::move(function));
}

struct FirstUse {
  std::optional<Node> function;  // Nothing, unless all the readers agree.
  bool is_repeated = false;      // A reader works it out for more elements than the temporary has.
};

std::map<int, FirstUse> first_uses(Program& program) {
  std::map<int, FirstUse> uses;
  const auto is_temporary = [&](const View& view) {
    return view.buffer >= 0 && program.buffers[view.buffer].role == Buffer::Role::temporary;
  };
  const auto keep = [&](const View& view) {
    if (is_temporary(view)) uses[view.buffer] = {};
  };
  const auto note = [&](const View& view, const Node& function, const Step& reader) {
    if (!is_temporary(view)) return;
    FirstUse& use = uses.try_emplace(view.buffer, FirstUse{function}).first->second;
    if (use.function && !are_equal(applied(*use.function, function.operands[0]), make_node(function))) {
      use = {};
    }
    use.is_repeated |=
        elements_in(shape_of_work(reader)) > elements_in(program.buffers[view.buffer].layout.shape);
  };
  for (Step& step : program.steps) {
    Roots formulas;
    for (const NodePtr* formula : formulas_of(step)) formulas.push_back(*formula);
    for (const NodePtr& root : formulas) {
      if (root->form == Node::Form::load) keep(root->view);
    }
    for (const Node* node : nodes_of(formulas)) {
      std::ranges::for_each(with_indices(node->view.index), keep);
      for (const NodePtr& operand : node->operands) {
        if (operand->form != Node::Form::load) continue;
        // An index that is out of range reads 0, which only a conversion keeps.
        const bool can_move =
            sole_load_of(*node) != nullptr && (!operand->view.lookup || node->form == Node::Form::convert);
        can_move ? note(operand->view, *node, step) : keep(operand->view);
      }
    }
    // Such an anchor reads some views as they are.
    const bool has_own_loads = formulas.size() != roots_of(step).size();
    if (has_own_loads) std::ranges::for_each(views_of(step.anchor), keep);
    for (const Store& store : step.stores) {
      std::ranges::for_each(with_indices(store.target.index), keep);
      const bool is_formula = step.traits().epilogue || !has_own_loads;
      if (!is_formula || step.traits().is_opaque || !store.column_reducer.empty()) keep(store.target);
    }
  }
  return uses;
}

// Moves one function for each temporary. False if there is none.
bool move_first_uses(Program& program) {
  const Uses uses(program);
  std::map<int, FirstUse> moved = first_uses(program);
  std::erase_if(moved, [&](const auto& entry) {
    const auto& [index, use] = entry;
    const Buffer& buffer = program.buffers[index];
    if (!use.function || !buffer.windows.empty()) return true;
    if (use.function->form == Node::Form::convert) {
      return size_of(use.function->type) >= size_of(buffer.dtype);
    }
    if (!use.is_repeated || use.function->type != buffer.dtype || !uses.is_written_once(program, index)) {
      return true;
    }
    const Step& writer = program.steps[uses.writers.at(index).front()];
    Roots epilogue = roots_of(writer.stores);
    epilogue.insert(epilogue.end(), writer.stores.size(), make_node(*use.function));
    return !std::holds_alternative<Reduction>(writer.anchor) ||
           !fits_one_kernel(epilogue, shape_of_work(writer), 2 * count_targets(writer.stores));
  });
  if (moved.empty()) return false;
  for (const auto& [index, use] : moved) program.buffers[index].dtype = use.function->type;
  for (Step& step : program.steps) {
    for (NodePtr* formula : formulas_of(step)) {
      *formula = replace_nodes(*formula, [&](const Node& node, const NodePtr& copy) {
        const Node* load = sole_load_of(node);
        if (load == nullptr || !moved.contains(load->view.buffer)) return copy;
        View view = load->view;
        view.dtype = node.type;
        return load_node(view);
      });
    }
    for (Store& store : step.stores) {
      if (!moved.contains(store.target.buffer)) continue;
      const Node& function = moved.at(store.target.buffer).function.value();
      store.value = applied(function, convert_node(store.value, store.target.dtype));
      store.target.dtype = function.type;
    }
  }
  return true;
}

}  // namespace

void finish_temporaries(Program& program) {
  // Enough for rsqrt(sum / count + eps), and a cast.
  constexpr int kMostFunctions = 4;
  for (int moved = 0; program.steps.size() > 1 && moved < kMostFunctions && move_first_uses(program);) {
    ++moved;
  }
}

}  // namespace kiln
