#include "base/formatted.hpp"
#include "runtime/codegen/function_emitter.hpp"
#include "runtime/core/dtype.hpp"

namespace kiln {
namespace {

constexpr std::string_view kStruct = R"(  struct alignas(8) {name} {{
{fields}    template <int N>
    struct Inputs {{{chunks}}};

    template <int N, class At>
    KILN_DEVICE Inputs<N> load(At at) const {{
      return {{{loads}}};
    }}

{members}  }};
)";

}  // namespace

Formula::Formula(Dims shape, std::vector<View> loaded) : shape_(std::move(shape)) {
  if (!loaded.empty()) add_input(*std::ranges::max_element(loaded, {}, distinct_bytes));
  for (const View& view : loaded) add_input(view);
  held = inputs.size();
}

Formula Formula::reading(const Roots& roots, const Dims& shape, std::size_t outputs, InputOrder order) {
  const std::vector<View> distinct = views_of(roots);
  if (order == InputOrder::largest_first) return {shape, distinct};
  Formula formula(shape, {});
  for (const Node* node : nodes_of(roots)) {
    if (node->form != Node::Form::load) continue;
    formula.loads_.push_back(node);
    formula.inputs.push_back(broadcast_to(node->view, shape));
  }
  const std::size_t repeats = with_indices(formula.inputs).size() - with_indices(distinct).size();
  if (!fits_one_kernel(roots, shape, outputs + repeats)) {
    formula = {shape, {}};
    for (const View& view : distinct) formula.add_input(view);
  }
  formula.held = formula.inputs.size();
  return formula;
}

Formula Formula::of_value(const Roots& roots, const Dims& shape, InputOrder order) {
  Formula formula = reading(roots, shape, 1, order);
  FunctionEmitter emitter(formula, [&](const Node& node) { return formula.name_leaf(node); });
  emitter.give(roots);
  formula.members_ = {
      emitter.function("template <int N>\n    KILN_DEVICE auto apply(const Inputs<N>& inputs, int i)")};
  return formula;
}

Formula Formula::of_stores(const std::vector<Store>& stores, InputOrder order) {
  return storing(stores, order,
                 "template <int N, class At>\n    KILN_DEVICE void store(At at, const Inputs<N>& inputs)");
}

Formula Formula::of_epilogue(const std::vector<Store>& stores, InputOrder order) {
  return storing(stores, order,
                 "template <int N, class At, class Result>\n"
                 "    KILN_DEVICE void store(At at, const Inputs<N>& inputs, const Result* results)");
}

Formula Formula::of_terms(const NodePtr& term, const std::vector<Store>& stores, const Dims& shape,
                          InputOrder order) {
  Roots roots = roots_of(stores);
  roots.push_back(term);
  Formula formula = reading(roots, shape, count_targets(stores), order);
  FunctionEmitter emitter(formula, [&](const Node& node) { return formula.name_leaf(node); });
  formula.members_ = {
      emitter.storing_function("template <int N, class At, class Term>\n"
                               "    KILN_DEVICE void store(At at, const Inputs<N>& inputs, Term* terms)",
                               stores, term)};
  return formula;
}

Formula Formula::storing(const std::vector<Store>& stores, InputOrder order, std::string_view head) {
  const Step step = {{}, stores};
  Formula formula = reading(roots_of(step), step.shape(), count_targets(stores), order);
  FunctionEmitter emitter(formula, [&](const Node& node) { return formula.name_leaf(node); });
  formula.members_ = {emitter.storing_function(head, stores)};
  return formula;
}

std::string Formula::name_leaf(const Node& node) {
  if (node.form != Node::Form::load) return node.form == Node::Form::result ? "results[i]" : "";
  const std::size_t own = std::ranges::find(loads_, &node) - loads_.begin();
  return formatted("inputs.x{}[i]", own < loads_.size() ? own : add_input(node.view));
}

std::vector<std::string_view> Formula::traits() const {
  constexpr std::size_t kNamedFunctions = 3;
  std::vector<std::string_view> traits = functions;
  if (traits.empty()) traits = {"copy"};
  traits.resize(std::min(traits.size(), kNamedFunctions));
  traits.push_back(name_of(outputs.front().dtype));
  return traits;
}

std::size_t Formula::add_input(const View& view) {
  const View whole = broadcast_to(view, shape_);
  const std::size_t number = std::ranges::find(inputs, whole) - inputs.begin();
  if (number == inputs.size()) inputs.push_back(whole);
  return number;
}

std::size_t Formula::add_output(const View& view) {
  if (kind_of(view.dtype) == Kind::complex) headers.insert("prelude/complex.cuh");
  outputs.push_back(broadcast_to(view, shape_));
  return outputs.size() - 1;
}

std::size_t Formula::add_scalar(const Node& node) {
  const std::size_t number = std::ranges::find(scalars, &node) - scalars.begin();
  if (number == scalars.size()) scalars.push_back(&node);
  return number;
}

std::string Formula::render(std::string_view name, const std::vector<std::string>& types) const {
  std::string fields;
  std::string chunks;
  std::vector<std::string> loads;
  for (std::size_t i = 0; i < inputs.size(); ++i) fields += formatted("    {} in{};\n", types[i], i);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    fields += formatted("    {} out{};\n", types[inputs.size() + i], i);
  }
  for (std::size_t i = 0; i < scalars.size(); ++i) {
    const Node& scalar = *scalars[i];
    fields += formatted("    {}{} s{};\n", scalar.type == boolean ? "alignas(8) " : "",
                        scalar.form == Node::Form::reporter ? "FaultReporter" : name_of(scalar.type), i);
  }
  for (std::size_t i = 0; i < held; ++i) {
    chunks += formatted("\n      Chunk<decltype(in{0}), N> x{0};", i);
    loads.push_back(formatted("in{}.load<N>(at)", i));
  }
  return formatted(kStruct, fmt::arg("name", name), fmt::arg("fields", fields.empty() ? "" : fields + "\n"),
                   fmt::arg("chunks", chunks.empty() ? "" : chunks + "\n    "),
                   fmt::arg("loads", joined(loads, ", ")), fmt::arg("members", joined(members_, "\n")));
}

}  // namespace kiln
