#include "runtime/codegen/function_emitter.hpp"

#include <cmath>

#include "base/formatted.hpp"
#include "runtime/ir/functions.hpp"

namespace kiln {
namespace {

std::string real_literal(double value) {
  if (value < 0) return formatted("(-{})", real_literal(-value));
  if (std::isinf(value)) return "highest<f64>()";
  if (std::isnan(value)) return "bits_as<f64>(0x7ff8000000000000ull)";
  const std::string digits = formatted("{}", value);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

std::string literal(const Scalar& number) {
  if (number.dtype() == boolean) return number.integer() != 0 ? "true" : "false";
  if (number.dtype() == i64) return formatted("{}ll", number.integer());
  if (number.dtype() == f64) return real_literal(number.number().real());
  return formatted("c128{{{}, {}}}", real_literal(number.number().real()),
                   real_literal(number.number().imag()));
}

std::string indented(const std::vector<std::string>& lines, int depth) {
  std::string text;
  for (const std::string& line : lines) text += std::string(depth, ' ') + line + "\n";
  return text;
}

int work_of(const Node& node) {
  constexpr int kWideFunctionWork = 16;
  if (node.function == nullptr) return 1;
  const bool is_wide = size_of(node.type) >= 8 && kind_of(node.type) >= Kind::real;
  return is_wide || node.function->user_code != nullptr ? kWideFunctionWork : 1;
}

// In instructions. Reductions unroll further than stores do, and a row program has a term for each pass.
constexpr int kMostInlinedInStore = 320;
constexpr int kMostInlinedInTerm = 160;

}  // namespace

// Kernels unroll a formula up to 64 times in each pass, and the time to compile grows faster than the code. A
// long formula is bound by arithmetic, beside which a call costs little.
void FunctionEmitter::outline_if_long(const Roots& roots, int most_inlined) {
  std::unordered_map<const Node*, bool> varies;
  int instructions = 0;
  const auto visit = [&](const Node& node, const auto& recurse) -> bool {
    if (const auto found = varies.find(&node); found != varies.end()) return found->second;
    if (!known_(node).empty()) return varies[&node] = true;
    bool does_vary = false;
    for (const NodePtr& operand : node.operands) does_vary |= recurse(*operand, recurse);
    instructions += does_vary ? instructions_of(node) : 0;
    return varies[&node] = does_vary;
  };
  // Asking what is known may number a formula's inputs, so it is left until it can matter.
  int most = 0;
  for (const Node* node : nodes_of(roots)) most += instructions_of(*node);
  if (most <= most_inlined) return;
  for (const NodePtr& root : roots) visit(*root, visit);
  if (instructions <= most_inlined) return;

  // Work on scalars alone stays outside, where it is done once for all elements.
  const auto is_outside = [&](const Node& node) {
    const auto is_passed = [](const NodePtr& operand) {
      return std::ranges::any_of(nodes_of(operand), &Node::is_passed);
    };
    if (varies.at(&node)) return !known_(node).empty();
    return node.is_passed() || std::ranges::any_of(node.operands, is_passed);
  };
  std::vector<std::string> arguments;
  std::vector<std::string> parameters;
  FunctionEmitter body(formula_, [&](const Node& node) -> std::string {
    if (!is_outside(node)) return "";
    const std::string argument = name_of(node);
    const std::size_t number = std::ranges::find(arguments, argument) - arguments.begin();
    if (number == arguments.size()) {
      arguments.push_back(argument);
      parameters.push_back(formatted("{} a{}", kiln::name_of(node.type), number));
    }
    return formatted("a{}", number);
  });
  std::vector<const Node*> returned;
  std::vector<std::string> values;
  std::string fields;
  for (const NodePtr& root : roots) {
    if (is_outside(*root)) continue;
    fields += formatted(" {} r{};", kiln::name_of(root->type), values.size());
    values.push_back(body.name_of(*root));
    returned.push_back(root.get());
  }
  add("struct Outlined {");
  add(formatted("  struct Values {{{} }};", fields));
  add(formatted("  KILN_OUTLINED static Values compute({}) {{", joined(parameters, ", ")));
  for (const std::string& statement : body.statements_) add("    " + statement);
  add(formatted("    return {{{}}};", joined(values, ", ")));
  add("  }");
  add("};");
  add(formatted("const auto values = Outlined::compute({});", joined(arguments, ", ")));
  for (std::size_t i = 0; i < returned.size(); ++i) names_[returned[i]] = formatted("values.r{}", i);
}

// Recursion is safe here because fits_one_kernel bounds every graph.
std::string FunctionEmitter::name_of(const Node& node) {
  if (const auto found = names_.find(&node); found != names_.end()) return found->second;
  if (kind_of(node.type) == Kind::complex) formula_.headers.insert("prelude/complex.cuh");
  std::string name = known_(node);
  if (name.empty()) name = compute(node);
  return names_[&node] = name;
}

std::string FunctionEmitter::compute(const Node& node) {
  if (node.form == Node::Form::constant) return literal(node.number);
  if (node.is_passed()) {
    std::string name = formatted("s{}", formula_.add_scalar(node));
    // The compiler reads a member again after each call, and so repeats all the work that follows from it.
    preamble.push_back(formatted("const auto {0} = this->{0};", name));
    return name;
  }
  std::vector<std::string> operands;
  operands.reserve(node.operands.size());
  for (const NodePtr& operand : node.operands) operands.push_back(name_of(*operand));
  const Function* function = node.function;
  if (function != nullptr) {
    if (!function->header.empty()) formula_.headers.insert(function->header);
    if (function->user_code != nullptr) formula_.user_code.push_back(function->user_code);
    auto& used = formula_.functions;
    if (std::ranges::find(used, function->name) == used.end()) used.push_back(function->name);
  }
  const std::string_view type = kiln::name_of(node.type);
  const std::string code = formatted(
      fmt::runtime(function != nullptr ? function->code : "convert<{T}>({x})"),
      fmt::arg("x", operands.front()), fmt::arg("y", operands[operands.size() / 2]),
      fmt::arg("z", operands.back()), fmt::arg("operands", joined(operands, ", ")), fmt::arg("T", type));
  const auto [entry, is_new] =
      names_by_code_.try_emplace(formatted("{} {}", type, code), formatted("v{}", names_by_code_.size()));
  if (!is_new) return entry->second;
  add(formatted("const {} {} = {};", type, entry->second, code));
  formula_.work += work_of(node);
  return entry->second;
}

std::string FunctionEmitter::filled(std::string_view pattern, const Roots& roots) {
  std::string value(pattern);
  for (const NodePtr& root : roots) value.replace(value.find("{}"), 2, name_of(*root));
  return value;
}

void FunctionEmitter::give(const Roots& roots, std::string_view pattern) {
  outline_if_long(roots, kMostInlinedInTerm);
  add(formatted("return {};", filled(pattern, roots)));
}

std::string FunctionEmitter::function(std::string_view head) const {
  return formatted("    {} const {{\n{}    }}\n", head, indented(statements_, 6));
}

std::string FunctionEmitter::storing_function(std::string_view head, const std::vector<Store>& stores,
                                              const Fold* fold) {
  if (stores.empty() && fold == nullptr) return formatted("    {} const {{}}\n", head);
  Roots roots = roots_of(stores);
  if (fold != nullptr) roots.insert(roots.end(), fold->operands.begin(), fold->operands.end());
  outline_if_long(roots, kMostInlinedInStore);
  if (fold != nullptr) add(formatted("terms[i] = {};", filled(fold->term, fold->operands)));
  std::vector<std::string> arrays;
  std::vector<std::string> writes;
  for (const Store& store : stores) {
    const Formula::Strand strand = formula_.output_strand(store.target);
    const std::size_t number = formula_.add_output(strand);
    const std::string_view dtype = kiln::name_of(store.target.dtype);
    add(formatted("y{}[{}] = convert<{}>({});", number, strand.element(), dtype, name_of(*store.value)));
    if (strand.phase > 0) continue;
    arrays.push_back(
        formatted("{} y{}[N{}];", dtype, number, strand.count > 1 ? formatted(" * {}", strand.count) : ""));
    writes.push_back(formatted("out{0}.store(at, y{0});", number));
  }
  return formatted(
      "    {} const {{\n{}{}#pragma unroll\n      for (int i = 0; i < N; ++i) {{\n{}      }}\n{}    }}\n",
      head, indented(preamble, 6), indented(arrays, 6), indented(statements_, 8), indented(writes, 6));
}

}  // namespace kiln
