#include <CLI/CLI.hpp>

#include "base/byte_limit.hpp"
#include "runtime/compile/staleness.hpp"
#include "tools/cli/command.hpp"

namespace kiln::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

constexpr const char* kFooter =
    R"(An ARG is x=f16[1000,8,2048], x=data.npy, x=data.npy:bf16, or a scalar such as eps=1e-5. For example:
  kiln run 'y = sum(x, 1)' 'x=f16[1000,8,2048]'
  kiln prewarm 'y = silu(x @ w.T)' 'x=bf16[M,4096]' 'w=bf16[14336,4096]' --for M=1..4096 --arch sm_90)";

// Taking one value at a time leaves the words after it to the program and its arguments.
void add_repeatable(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                    const std::string& form, const std::string& help) {
  command.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

std::string is_path(const std::string& path) { return path.empty() ? "the path is empty" : ""; }

using Command = int (*)(const Request&);

// Declares the commands, and has the parser fill in `request` and `chosen`.
class Grammar {
 public:
  Request request;
  Command chosen = nullptr;

  explicit Grammar(CLI::App& app) {
    add_run(app);
    add_inspect(app);
    add_prewarm(app);
    add_tune(app);
    add_condense(app);
    add_cache(app);
    add_command(app, "doctor", doctor, "Check the driver, NVRTC and the cache");
  }

 private:
  void add_common_flags(CLI::App& command) {
    command
        .add_option("--cache-dir", request.settings.cache_dir, "By default KILN_CACHE_DIR, or ~/.cache/kiln")
        ->type_name("DIR")
        ->check(is_path);
    const auto set_limit = [this](const std::string& text) {
      try {
        request.settings.cache_limit = read_byte_limit(text);
      } catch (const Error& error) {
        throw CLI::ValidationError("--cache-limit", error.what());
      }
    };
    command
        .add_option_function<std::string>("--cache-limit", set_limit, "By default KILN_CACHE_LIMIT, or 1GiB")
        ->type_name("SIZE");
    command.add_flag("--json", request.json, "Print JSON");
  }

  CLI::App& add_command(CLI::App& parent, const std::string& name, Command work, const std::string& help,
                        const std::string& inputs = {}) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.callback([this, work] { chosen = work; });
    if (!inputs.empty()) {
      command.add_option("INPUT", request.inputs, inputs)->required();
      add_repeatable(command, "--arch", request.archs, "sm_90",
                     "An architecture; repeatable. By default, the GPU's");
      add_repeatable(command, "--option", request.options, "NAME=VALUE",
                     "exact_shapes=true, fast_math=true, portable=true, line_info=true, "
                     "batch_invariant=true, dependent_launch=false, or candidate=N");
      add_repeatable(command, "--define", request.definitions, "FILE",
                     "A workload whose functions and kernels the INPUT may call; repeatable");
    }
    add_common_flags(command);
    return command;
  }

  void add_variables(CLI::App& command) {
    add_repeatable(command, "--for", request.variables, "M=1..4096",
                   "The values of a variable in the ARGs; repeatable");
  }

  void add_run(CLI::App& app) {
    CLI::App& command = add_command(app, "run", run, "Run a program, summarise what it writes, and time it",
                                    "PROGRAM ARG...");
    command.add_flag("--emulate", request.emulate, "Run on the CPU, as an sm_80 or with --arch as an sm_90");
    command.add_option("--save", request.save_folder, "Write each tensor that is assigned to DIR/NAME.npy")
        ->type_name("DIR");
  }

  void add_inspect(CLI::App& app) {
    CLI::App& command =
        add_command(app, "inspect", inspect, "Show what a program runs, and what costs it speed",
                    "PROGRAM ARG..., WORKLOAD.json, or KEY");
    auto* source = command.add_flag("--source", request.source, "Print CUDA C++ that compiles on its own");
    auto* ptx = command.add_flag("--ptx", request.ptx, "Print PTX")->excludes(source);
    auto* sass =
        command.add_flag("--sass", request.sass, "Print machine code; needs nvdisasm")->excludes(source, ptx);
    command.add_option("--html", request.html, "Write a page; with no INPUT, of the whole cache")
        ->type_name("FILE")
        ->check(is_path)
        ->excludes(source, ptx, sass);
    command
        .add_option("--save", request.save_folder,
                    "Write the files that line information names, for a profiler")
        ->type_name("DIR")
        ->check(is_path);
    command.get_option("INPUT")->required(false);
    add_variables(command);
  }

  void add_workload_flags(CLI::App& command, const std::string& check_help) {
    command.add_option("-j,--jobs", request.jobs, "Processes; by default one a core")
        ->check(CLI::Range(1, 1024));
    auto* check = command.add_flag("--check", request.check, check_help);
    add_variables(command);
    command.add_option("-o,--output", request.output, "Also write the kernels to this bundle")
        ->type_name("FILE")
        ->check(is_path)
        ->excludes(check);
  }

  void add_prewarm(CLI::App& app) {
    add_workload_flags(add_command(app, "prewarm", prewarm, "Compile kernels into the cache",
                                   "PROGRAM ARG..., WORKLOAD.json..., or a BUNDLE to rebuild"),
                       "Compile nothing, and list what is missing");
  }

  void add_tune(CLI::App& app) {
    CLI::App& command =
        add_command(app, "tune", tune, "Time the candidate kernels on this GPU, and store the fastest",
                    "PROGRAM ARG..., WORKLOAD.json..., or BUNDLE");
    add_workload_flags(command, "Time nothing, and list what is not tuned");
    command.add_flag("--forget", request.forget, "Remove these tunings from the cache")
        ->excludes("--check", "--output");
    command.add_flag("--stale", request.stale, "With no INPUT: time again the calls whose tunings are stale")
        ->excludes(command.get_option("INPUT")->required(false))
        ->excludes("--output", "--for", "--option");
    command.add_flag("--emulate", request.emulate, "Run on the CPU, whose tunings serve only the emulator");
  }

  void add_condense(CLI::App& app) {
    CLI::App& command = *app.add_subcommand("condense", "Turn the many sizes of recordings into sweeps");
    command.callback([this] { chosen = condense; });
    command.add_option("RECORDING", request.inputs, "Workload files")->required();
    command.add_option("-o,--output", request.output, "The workload to write")
        ->type_name("FILE")
        ->required()
        ->check(is_path);
    command.add_flag("--json", request.json, "Print JSON");
  }

  void add_cache(CLI::App& app) {
    CLI::App& group = *app.add_subcommand("cache", "List, check, trim, export and import the cache");
    group.require_subcommand(0, 1);
    add_common_flags(group);
    add_command(group, "ls", cache_ls, "List the entries, the latest used first");
    add_command(group, "stats", cache_stats, "Count the entries and their bytes");
    add_command(group, "verify", cache_verify, "Check every entry and the index, and fail on a problem")
        .add_flag("--repair", request.repair, "Remove damaged entries, and rebuild the index");
    add_command(group, "prune", cache_prune, "Evict down to the limit, and remove abandoned files")
        .add_option("--older-than", request.days, "Also evict what has not been used for this many days")
        ->type_name("DAYS")
        ->check(CLI::Range(1, 100000));
    add_command(group, "clear", cache_clear, "Remove every entry");

    CLI::App& exporting = add_command(group, "export", cache_export, "Write the kernels to a bundle");
    exporting.add_option("FILE", request.output, "The bundle")->required()->check(is_path);
    add_repeatable(exporting, "--workload", request.inputs, "FILE",
                   "Only the kernels of this workload; repeatable");
    add_repeatable(exporting, "--arch", request.archs, "sm_90", "Only this architecture; repeatable");
    add_command(group, "import", cache_import, "Check a bundle, and add its kernels")
        .add_option("FILE", request.inputs, "The bundle")
        ->required()
        ->expected(1);
  }
};

int dispatch(int argc, char** argv) {
  CLI::App app("Kiln turns array programs into GPU kernels.", "kiln");
  app.set_version_flag("--version", "kiln " + std::string(release()));
  app.require_subcommand(0, 1);
  // The parser may refuse an earlier word before it has read this one.
  if (std::ranges::count(std::span(argv, argc), std::string_view("--json")) > 0) expect_json();
  Grammar grammar(app);
  app.footer(kFooter);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    throw UsageError(formatted("{}\nRun with --help for more information.", error.what()));
  }
  if (grammar.chosen == nullptr) throw UsageError("name a command\n" + app.help());
  return grammar.chosen(grammar.request);
}

int end_with(int status, const std::string& message) {
  report_error(message);
  return status;
}

int dispatch_and_report(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const UsageError& error) {
    return end_with(kBadUsage, error.what());
  } catch (const Error& error) {
    return end_with(kFailed, error.what() + (error.log().empty() ? "" : "\n" + error.log()));
  } catch (const std::bad_alloc&) {
    return end_with(kFailed, "the host is out of memory");
  } catch (const std::exception& error) {
    return end_with(kFailed, error.what());
  }
}

}  // namespace
}  // namespace kiln::cli

int main(int argc, char** argv) {
  using namespace kiln::cli;
  const int status = dispatch_and_report(argc, argv);
  return finish_output() ? status : end_with(kFailed, "cannot write the output");
}
