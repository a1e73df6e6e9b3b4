#include "runtime/codegen/kernel.hpp"

#include "base/formatted.hpp"
#include "runtime/codegen/user_files.hpp"

namespace kiln {
namespace {

constexpr std::string_view kUnit = R"({includes}#include "{family}/{template}.cuh"
{user_functions}
namespace kiln {{

struct Config {{
{members}}};

using Kernel = {kernel}<Config>;
static_assert(sizeof(Kernel) == {bytes}, "the host lays out this many bytes");

extern "C" __global__ void __launch_bounds__({bounds})
{name}(const Kernel __grid_constant__ kernel{maps}) {{
{body}}}

}}  // namespace kiln
)";

// From "row_program" to "RowProgram".
std::string struct_name(std::string_view template_name) {
  std::string name;
  bool starts_word = true;
  for (const char c : template_name) {
    if (c != '_') name += starts_word ? static_cast<char>(c - 'a' + 'A') : c;
    starts_word = c == '_';
  }
  return name;
}

std::string body_of(const Kernel& kernel) {
  const std::string call = kernel.tensor_maps > 0 ? ".run(maps.of);\n" : ".run();\n";
  if (kernel.exact_words.empty()) return "  kernel" + call;
  std::string body = "  Kernel exact = kernel;\n";
  for (const auto& [word, value] : kernel.exact_words) {
    body += formatted("  set_word(exact, {}, {}u);\n", word, value);
  }
  return body + "  exact" + call;
}

// Left to C++, a function of floats would quietly take doubles and integers too, and lose their bits.
constexpr std::string_view kUserFunction = R"(
namespace kiln_user::of_{name} {{

{inclusion}
template <class T, class... Others>
KILN_DEVICE T kiln_call(T x, Others... others) {{
  static_assert(kiln::is_same<T, decltype(of_{name}::{name}(x, others...))>,
                "{name} in {file} must return T, the type of its operands");
  return of_{name}::{name}(x, others...);
}}

}}  // namespace kiln_user::of_{name}
)";

std::string user_functions_of(const Kernel& kernel) {
  std::string text = kernel.user_code.empty() ? "" : "#include \"prelude/user.cuh\"\n";
  for (const UserCodeState* code : kernel.user_code) {
    text += formatted(kUserFunction, fmt::arg("name", code->name), fmt::arg("file", code->files.front().name),
                      fmt::arg("inclusion", inclusion_of(*code)));
  }
  return text;
}

std::string unit_of(const Kernel& kernel) {
  const std::string maps =
      kernel.tensor_maps > 0 ? formatted(", const TensorMaps<{}> __grid_constant__ maps", kernel.tensor_maps)
                             : "";
  std::string includes;
  for (const auto header : kernel.headers) includes += formatted("#include \"{}\"\n", header);
  std::string bounds = std::to_string(kernel.threads);
  if (kernel.blocks_per_sm > 0) bounds += formatted(", {}", kernel.blocks_per_sm);
  std::string members;
  for (const auto& [name, type] : kernel.types) members += formatted("  using {} = {};\n", name, type);
  // NVRTC would give each `static constexpr` a variable on the device, which the driver takes 5 us to load.
  members += "  enum : int {\n";
  for (const auto& [name, value] : kernel.constants) members += formatted("    {} = {},\n", name, value);
  members += "  };\n";
  for (const std::string& formula : kernel.formulas) members += "\n" + formula;
  return formatted(kUnit, fmt::arg("includes", includes), fmt::arg("family", kernel.family),
                   fmt::arg("template", kernel.template_name),
                   fmt::arg("user_functions", user_functions_of(kernel)), fmt::arg("members", members),
                   fmt::arg("kernel", struct_name(kernel.template_name)),
                   fmt::arg("bytes", kernel.parameter_bytes), fmt::arg("bounds", bounds),
                   fmt::arg("name", kernel.name), fmt::arg("maps", maps), fmt::arg("body", body_of(kernel)));
}

}  // namespace

std::string render(const Kernel& kernel) {
  std::string unit(kernel.has_line_info ? kLineInfoLine : "");
  if (kernel.has_fast_math) unit += kFastMathLine;
  if (kernel.needs_sm_90a) unit += kHopperLine;
  if (kernel.has_dependent_launch) unit += kDependentLaunchLine;
  // A user's kernel was likely written for nvcc, which contracts.
  unit += kernel.user_unit.empty() ? unit_of(kernel) : std::string(kContractionLine) + kernel.user_unit;
  return with_user_files(std::move(unit), kernel.user_code);
}

}  // namespace kiln
