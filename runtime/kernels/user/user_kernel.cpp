// A user's kernel has one way to run: as its launch says.
#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/codegen/user_files.hpp"
#include "runtime/ir/user_code.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {
namespace {

using Content = Parameters::Relocation::Content;

// The last lines refuse a kernel that takes other things than the host will pass, or that the driver could
// not find by its name.
constexpr std::string_view kUnit = R"cuda(#include "prelude/user.cuh"

{parameters}{inclusion}
static_assert(kiln::is_same<decltype({name}), void({types})>,
              "{name} in {file} must take what it was defined with: ({types})");
extern "C" __global__ void {name}({types});
)cuda";

std::string spelling_of(DType dtype) {
  return dtype == boolean ? "bool" : formatted("kiln::{}", name_of(dtype));
}

std::string unit_of(const UserLaunch& launch) {
  const UserCodeState& kernel = *launch.kernel;
  std::string parameters;
  for (const auto& [name, dtype] : launch.types) {
    parameters += formatted("using {} = {};\n", name, spelling_of(dtype));
  }
  for (const auto& [name, value] : launch.constants) {
    parameters += formatted("constexpr auto {} = {};\n", name, value);
  }
  std::vector<std::string> types;
  for (std::size_t i = 0; i < kernel.arguments.size(); ++i) {
    const KernelArgument& declared = kernel.arguments[i];
    types.push_back(formatted("{}{}{}", declared.is_pointer && !declared.is_written ? "const " : "",
                              spelling_of(launch.arguments[i].dtype), declared.is_pointer ? "*" : ""));
  }
  return formatted(kUnit, fmt::arg("parameters", parameters.empty() ? "" : parameters + "\n"),
                   fmt::arg("inclusion", inclusion_of(kernel)), fmt::arg("file", kernel.files.front().name),
                   fmt::arg("name", kernel.name), fmt::arg("types", joined(types, ", ")));
}

// The driver reads as many bytes as the kernel takes, which for a narrow type are a word's first.
std::vector<Content> words_of(DType dtype) {
  if (kind_of(dtype) <= Kind::integer) return {Content::integer};
  if (dtype == f32 || dtype == c64) return {Content::single_parts};
  return dtype == f64 ? std::vector{Content::real_part}
                      : std::vector{Content::real_part, Content::imaginary_part};
}

void add_argument(Parameters& parameters, const UserLaunch::Argument& argument) {
  if (const auto* view = std::get_if<View>(&argument.value)) {
    return parameters.add_relocation(Content::address, view->buffer,
                                     view->layout.offset * size_of(view->dtype));
  }
  for (const Content content : words_of(argument.dtype)) {
    if (const auto* known = std::get_if<Scalar>(&argument.value)) {
      parameters.words.push_back(word_of(*known, content));
    } else {
      parameters.add_relocation(content, std::get<int>(argument.value));
    }
  }
}

}  // namespace

Knobs knobs_of(const UserLaunch& /*anchor*/) { return {}; }

Candidates plan_step(const Problem& problem, const UserLaunch& anchor) {
  const UserCodeState& code = *anchor.kernel;
  if (anchor.shared_bytes > problem.target.shared_bytes) {
    fail(ErrorCode::limit, "{} asks for {} bytes of shared memory, and {} has {} for a block", code.name,
         anchor.shared_bytes, problem.target.name(), problem.target.shared_bytes);
  }
  Launch launch;
  launch.kernel.template_name = code.files.front().name;
  launch.kernel.name = code.name;
  launch.kernel.threads = static_cast<int>(anchor.block[0] * anchor.block[1] * anchor.block[2]);
  launch.kernel.needs_sm_90a = problem.target.features.has_wgmma;
  for (const auto& [name, dtype] : anchor.types) launch.kernel.types.emplace_back(name, name_of(dtype));
  launch.kernel.types.insert(launch.kernel.types.end(), anchor.constants.begin(), anchor.constants.end());
  launch.kernel.user_code = {&code};
  launch.kernel.user_unit = unit_of(anchor);
  launch.blocks = anchor.grid[0] * anchor.grid[1] * anchor.grid[2];
  launch.shared_bytes = static_cast<int>(anchor.shared_bytes);
  launch.grid_and_block = {anchor.grid, anchor.block};
  std::vector<int>& starts = launch.parameters.starts.emplace();
  for (const UserLaunch::Argument& argument : anchor.arguments) {
    starts.push_back(static_cast<int>(launch.parameters.words.size()));
    add_argument(launch.parameters, argument);
  }
  return {{"the program launches it", {std::move(launch)}}};
}

}  // namespace kiln
