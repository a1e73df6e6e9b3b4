#include "runtime/plan/formula.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <unordered_map>

#include "runtime/language/pointwise.hpp"

namespace kiln {
namespace {

constexpr std::string_view kStruct = R"(  struct alignas(8) {name} {{
{members}    template <int N>
    struct Inputs {{{chunks}}};

    template <int N, class At>
    KILN_DEVICE Inputs<N> load(At at) const {{
      return {{{loads}}};
    }}

    template <int N>
    KILN_DEVICE {type} apply(const Inputs<N>& inputs, int i{result}) const {{
      {statements}
    }}
  }};
)";

// Literals are never negative: a minus sign is a call.
std::string real_literal(double value) {
  if (std::isinf(value)) return "highest<f64>()";
  if (std::isnan(value)) return "bits_as<f64>(0x7ff8000000000000ull)";
  const std::string digits = fmt::format("{}", value);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

std::string literal(const Scalar& number) {
  if (number.dtype() == boolean) return number.integer() != 0 ? "true" : "false";
  if (number.dtype() == i64) return fmt::format("{}ll", number.integer());
  if (number.dtype() == f64) return real_literal(number.number().real());
  return fmt::format("c128{{{}, {}}}", real_literal(number.number().real()),
                     real_literal(number.number().imag()));
}

}  // namespace

Formula::Formula(const NodePtr& root, const Dims& shape) : type(root->type) {
  std::unordered_map<const Node*, std::string> names;
  for (const Node* node : nodes_of(root)) {
    if (kind_of(node->type) == Kind::complex) headers.insert("complex.cuh");
    if (node->operands.empty()) {
      names[node] = name_leaf(*node, shape);
      continue;
    }
    const Function* function = node->function;
    if (function != nullptr && std::ranges::find(functions, function->name) == functions.end()) {
      functions.push_back(function->name);
    }
    if (function != nullptr && !function->header.empty()) headers.insert(function->header);
    const std::string code =
        fmt::format(fmt::runtime(function != nullptr ? function->code : "convert<{T}>({x})"),
                    fmt::arg("x", names.at(node->operands.front().get())),
                    fmt::arg("y", names.at(node->operands[node->operands.size() / 2].get())),
                    fmt::arg("z", names.at(node->operands.back().get())), fmt::arg("T", name_of(node->type)));
    names[node] = fmt::format("v{}", statements.size());
    statements.push_back(fmt::format("const {} {} = {};", name_of(node->type), names[node], code));
  }
  statements.push_back(fmt::format("return {};", names.at(root.get())));
}

std::string Formula::name_leaf(const Node& node, const Dims& shape) {
  if (node.form == Node::Form::constant) return literal(node.number);
  if (node.form == Node::Form::result) {
    result_type = node.type;
    return "result";
  }
  if (node.form == Node::Form::scalar) {
    scalars.push_back(node);
    return fmt::format("s{}", scalars.size() - 1);
  }
  const View view = {node.view.buffer, node.view.dtype, broadcast_to(node.view.layout, shape)};
  const Int index = std::ranges::find(inputs, view) - inputs.begin();
  if (index == std::ssize(inputs)) inputs.push_back(view);
  return fmt::format("inputs.x{}[i]", index);
}

std::string Formula::render(std::string_view name, const std::vector<std::string>& input_types) const {
  std::string members;
  std::string chunks;
  std::vector<std::string> loads;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    members += fmt::format("    {} in{};\n", input_types[i], i);
    chunks += fmt::format("\n      Chunk<decltype(in{0}), N> x{0};", i);
    loads.push_back(fmt::format("in{}.load<N>(at)", i));
  }
  for (std::size_t i = 0; i < scalars.size(); ++i) {
    members += fmt::format("    {}{} s{};\n", scalars[i].type == boolean ? "alignas(8) " : "",
                           name_of(scalars[i].type), i);
  }
  return fmt::format(kStruct, fmt::arg("name", name),
                     fmt::arg("members", members.empty() ? "" : members + "\n"),
                     fmt::arg("chunks", chunks.empty() ? "" : chunks + "\n    "),
                     fmt::arg("loads", fmt::join(loads, ", ")), fmt::arg("type", name_of(type)),
                     fmt::arg("result", result_type ? fmt::format(", {} result", name_of(*result_type)) : ""),
                     fmt::arg("statements", fmt::join(statements, "\n      ")));
}

}  // namespace kiln
