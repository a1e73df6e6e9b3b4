#include "tools/cli/inspect/code.hpp"

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "runtime/codegen/user_files.hpp"
#include "runtime/compile/templates.hpp"
#include "runtime/target/target.hpp"
#include "tools/support/process.hpp"
#include "tools/support/read_file.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::cli {
namespace {

constexpr const char* kStale = "Another release of Kiln built this kernel, from other templates";

void require_these_templates(const cache::Entry& entry) {
  if (!has_these_templates(entry)) fail(ErrorCode::compile, "{}. --sass still works.", kStale);
}

// A file of the user's own may have the name.
void write_unless_there(const std::filesystem::path& path, std::string_view text) {
  if (const auto there = read_file(path)) {
    if (*there == text) return;
    fail(ErrorCode::io,
         "{} is there already with other contents, and was left as it is. Save to an empty folder.",
         path.native());
  }
  std::filesystem::create_directories(path.parent_path());
  cache::replace_file(path, text);
}

}  // namespace

bool has_these_templates(const cache::Entry& entry) {
  const auto description = cache::Description::from_json(entry.description);
  try {
    return kernel_key(description.format, entry.source, parse_target(description.arch).arch) == entry.id.key;
  } catch (const Error&) {
    return false;
  }
}

std::string source_of(const cache::Entry& entry) {
  return has_these_templates(entry) ? standalone(entry.source)
                                    : formatted("// {}.\n{}", kStale, entry.source);
}

std::string ptx_of(const cache::Entry& entry, KernelCache& cache) {
  require_these_templates(entry);
  const auto description = cache::Description::from_json(entry.description);
  return cache.compile(description.name, entry.source, parse_target(description.arch).arch).ptx;
}

std::string sass_of(const cache::Entry& entry) {
  const TemporaryFolder folder;
  cache::replace_file(folder / "kernel.cubin", entry.object);
  const std::string in_toolkit = environment::cuda_home() + "/bin/nvdisasm";
  try {
    const int status = run_process({std::filesystem::exists(in_toolkit) ? in_toolkit : "nvdisasm",
                                    "--print-code", "--print-line-info", folder / "kernel.cubin"},
                                   folder / "sass");
    std::string text = read_file(folder / "sass").value_or("");
    if (status != 0) throw Error(ErrorCode::io, "nvdisasm failed", text);
    return text;
  } catch (const std::system_error&) {
    fail(ErrorCode::io,
         "--sass needs nvdisasm, which is neither in $CUDA_HOME/bin nor on the PATH. Install it with 'pip "
         "install nvidia-cuda-nvdisasm', and add that package's nvidia/cu13/bin to the PATH.");
  }
}

void save_sources(const cache::Entry& entry, const std::filesystem::path& folder) {
  require_these_templates(entry);
  const std::string name = cache::Description::from_json(entry.description).name;
  write_unless_there(folder / cuda::generated_file_name(name, unit_in(entry.source)), unit_in(entry.source));
  for (const cuda::Header& header : included_templates(entry.source)) {
    write_unless_there(folder / header.name, header.text);
  }
}

}  // namespace kiln::cli
