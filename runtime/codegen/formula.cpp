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

    template <int N, class Places>
    KILN_DEVICE void check(const Places& places) const {{{checks}}}

{members}  }};
)";

constexpr std::string_view kStoreHead =
    "template <int N, class At>\n    KILN_DEVICE void store(At at, const Inputs<N>& inputs)";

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

Formula Formula::of_value(const Roots& roots, const Dims& shape, InputOrder order, std::string_view pattern) {
  Formula formula = reading(roots, shape, 1, order);
  FunctionEmitter emitter(formula, [&](const Node& node) { return formula.name_leaf(node); });
  emitter.give(roots, pattern);
  formula.members_ = {
      emitter.function("template <int N>\n    KILN_DEVICE auto apply(const Inputs<N>& inputs, int i)")};
  return formula;
}

Formula Formula::of_results(const Fold& fold, const Dims& shape) {
  Formula formula = reading(fold.operands, shape, 1, InputOrder::largest_first);
  FunctionEmitter emitter(formula, [&](const Node& node) { return formula.name_leaf(node); });
  emitter.give(fold.operands, fold.term);
  formula.members_ = {
      emitter.function("template <int N, class Result>\n"
                       "    KILN_DEVICE auto apply(const Inputs<N>& inputs, int i, const Result* results)")};
  return formula;
}

Formula Formula::of_stores(const std::vector<Store>& stores, InputOrder order) {
  return storing(stores, order, kStoreHead);
}

Formula Formula::of_pair(const NodePtr& term, const View& a) {
  Formula formula({}, {});
  FunctionEmitter emitter(formula, [&](const Node& node) -> std::string {
    const bool is_widened = node.form == Node::Form::convert && node.type == term->type;
    const Node& load = is_widened ? *node.operands.front() : node;
    if (load.form != Node::Form::load) return "";
    const char* name = load.view == a ? "a" : "b";
    return node.type == term->type ? name : formatted("convert<{}>({})", name_of(node.type), name);
  });
  emitter.give({term}, "{}");
  formula.members_ = {
      emitter.function(formatted("KILN_DEVICE {0} apply({0} a, {0} b)", name_of(term->type)))};
  return formula;
}

Formula Formula::of_variables(const NodePtr& root) {
  Formula formula({}, {});
  std::unordered_map<const Node*, std::string> elements;
  FunctionEmitter emitter(formula, [&](const Node& node) -> std::string {
    if (node.form != Node::Form::element) return node.form == Node::Form::variable ? "at." + node.text : "";
    if (elements.contains(&node)) return elements[&node];
    std::vector<std::string> indices;
    indices.reserve(node.operands.size());
    for (const NodePtr& index : node.operands) indices.push_back(emitter.name_of(*index));
    const std::size_t table = std::ranges::find(formula.inputs, node.view) - formula.inputs.begin();
    if (table == formula.inputs.size()) formula.inputs.push_back(node.view);
    const std::string name = formatted("e{}", elements.size());
    emitter.add(
        formatted("const auto {} = in{}.read({{{}}}, is_out_of_range);", name, table, joined(indices, ", ")));
    return elements[&node] = name;
  });
  emitter.give({root}, "{}");
  formula.members_ = {emitter.function(
      "template <class At>\n    KILN_DEVICE auto apply(const At& at, bool& is_out_of_range)")};
  return formula;
}

Formula Formula::of_interleaved(const std::vector<Store>& stores, int axis) {
  Formula formula(stores.front().target.layout.shape, {});
  formula.axis_ = axis;
  for (const View& view : views_of(roots_of(stores))) {
    formula.read_.push_back(broadcast_to(view, formula.shape_));
  }
  for (const Store& store : stores) formula.written_.push_back(store.target);
  for (const View& view : formula.read_) formula.add_input(formula.strand_among(formula.read_, view).first);
  formula.held = formula.inputs.size();
  FunctionEmitter emitter(formula, [&](const Node& node) { return formula.name_leaf(node); });
  formula.members_ = {emitter.storing_function(kStoreHead, stores)};
  for (const View& view : formula.inputs) {
    formula.strand_counts.push_back(formula.strand_among(formula.read_, view).count);
  }
  for (const View& view : formula.outputs) formula.strand_counts.push_back(formula.output_strand(view).count);
  return formula;
}

Formula::Strand Formula::strand_among(const std::vector<View>& views, const View& view) const {
  if (views.empty() || view.lookup || view.buffer == kPositions) return {view};
  const Int count = view.layout.strides[axis_];
  if (count < 2 || count > kLongestShortAxis) return {view};
  const auto at = [&](Int offset) {
    View moved = view;
    moved.layout.offset = offset;
    return moved;
  };
  Int lowest = view.layout.offset;
  for (const View& other : views) {
    if (other == at(other.layout.offset)) lowest = std::min(lowest, other.layout.offset);
  }
  const Int phase = (view.layout.offset - lowest) % count;
  const Int start = view.layout.offset - phase;
  for (Int i = 0; i < count; ++i) {
    if (std::ranges::count(views, at(start + i)) == 0) return {view};
  }
  return {at(start), static_cast<int>(count), static_cast<int>(phase)};
}

std::string Formula::Strand::element() const {
  return count == 1 ? "i" : formatted("i * {} + {}", count, phase);
}

Formula Formula::of_epilogue(const std::vector<Store>& stores, InputOrder order) {
  return storing(stores, order,
                 "template <int N, class At, class Result>\n"
                 "    KILN_DEVICE void store(At at, const Inputs<N>& inputs, const Result* results)");
}

Formula Formula::of_terms(const Fold& fold, const std::vector<Store>& stores, const Dims& shape,
                          InputOrder order) {
  Roots roots = roots_of(stores);
  roots.insert(roots.end(), fold.operands.begin(), fold.operands.end());
  Formula formula = reading(roots, shape, count_targets(stores), order);
  FunctionEmitter emitter(formula, [&](const Node& node) { return formula.name_leaf(node); });
  formula.members_ = {
      emitter.storing_function("template <int N, class At, class Term>\n"
                               "    KILN_DEVICE void store(At at, const Inputs<N>& inputs, Term* terms)",
                               stores, &fold)};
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
  if (node.form != Node::Form::load) return node.form == Node::Form::result ? "results[i]" + node.text : "";
  if (!read_.empty()) {
    const Strand strand = strand_among(read_, broadcast_to(node.view, shape_));
    return formatted("inputs.x{}[{}]", add_input(strand.first), strand.element());
  }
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

std::size_t Formula::add_output(const Strand& strand) {
  const View& view = strand.first;
  const auto known = strand.count > 1 ? std::ranges::find(outputs, view) : outputs.end();
  if (known != outputs.end()) return known - outputs.begin();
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
  std::string checks;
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
    if (types[i].starts_with("Lookup")) checks += formatted(" in{}.check<N>(places);", i);
  }
  return formatted(kStruct, fmt::arg("name", name), fmt::arg("fields", fields.empty() ? "" : fields + "\n"),
                   fmt::arg("chunks", chunks.empty() ? "" : chunks + "\n    "),
                   fmt::arg("checks", checks.empty() ? "" : checks + " "),
                   fmt::arg("loads", joined(loads, ", ")), fmt::arg("members", joined(members_, "\n")));
}

}  // namespace kiln
