// A product or a reduction gives f32. If the program casts that to a half, only the half need pass through
// memory.
#include <map>

#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// For each temporary, the one dtype that all its readers convert it to at once, or else its own.
std::map<int, DType> wanted_dtypes(Program& program) {
  std::map<int, DType> wanted;
  const auto want = [&](const View& view, DType dtype) {
    if (view.buffer < 0 || program.buffers[view.buffer].role != Buffer::Role::temporary) return;
    const auto [entry, is_new] = wanted.try_emplace(view.buffer, dtype);
    if (entry->second != dtype) entry->second = view.dtype;
  };
  const auto keep = [&](const View& view) { want(view, view.dtype); };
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
        want(operand->view, node->form == Node::Form::convert ? node->type : operand->type);
      }
    }
    // Such an anchor reads some views as they are.
    const bool has_own_loads = formulas.size() != roots_of(step).size();
    if (has_own_loads) std::ranges::for_each(views_of(step.anchor), keep);
    for (const Store& store : step.stores) {
      std::ranges::for_each(with_indices(store.target.index), keep);
      const bool is_formula = step.traits().epilogue != Traits::Epilogue::never || !has_own_loads;
      if (!is_formula || step.traits().is_opaque || !store.column_reducer.empty()) keep(store.target);
    }
  }
  return wanted;
}

}  // namespace

void narrow_temporaries(Program& program) {
  if (program.steps.size() < 2) return;
  std::map<int, DType> narrowed = wanted_dtypes(program);
  std::erase_if(narrowed, [&](const auto& entry) {
    const Buffer& buffer = program.buffers[entry.first];
    return size_of(entry.second) >= size_of(buffer.dtype) || !buffer.windows.empty();
  });
  if (narrowed.empty()) return;
  for (const auto& [buffer, dtype] : narrowed) program.buffers[buffer].dtype = dtype;
  for (Step& step : program.steps) {
    for (NodePtr* formula : formulas_of(step)) {
      *formula = replace_nodes(*formula, [&](const Node& node, const NodePtr& copy) {
        const View* loaded = node.form == Node::Form::convert ? &node.operands[0]->view : nullptr;
        if (loaded == nullptr || node.operands[0]->form != Node::Form::load ||
            !narrowed.contains(loaded->buffer))
          return copy;
        View view = *loaded;
        view.dtype = node.type;
        return load_node(view);
      });
    }
    for (Store& store : step.stores) {
      if (!narrowed.contains(store.target.buffer)) continue;
      store.value = convert_node(store.value, store.target.dtype);
      store.target.dtype = narrowed.at(store.target.buffer);
    }
  }
}

}  // namespace kiln
