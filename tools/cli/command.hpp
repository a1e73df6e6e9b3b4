// What the command line asks for, and the commands. Each returns the exit status.
#pragma once

#include <map>
#include <stdexcept>

#include "base/parallel.hpp"
#include "runtime/compile/kernel_cache.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/workload/fields.hpp"
#include "runtime/workload/sweep.hpp"
#include "tools/cli/output.hpp"
#include "tools/support/host_array.hpp"

namespace kiln::cli {

struct Request {
  std::vector<std::string> inputs;  ///< PROGRAM ARG..., workload files, bundles, or a key.
  std::vector<std::string> archs;
  std::vector<std::string> options;
  std::vector<std::string> variables;
  std::vector<std::string> definitions;  ///< Workload files.
  Settings settings;
  std::string save_folder;
  std::string output;  ///< A bundle or a workload to write.
  std::string html;
  int jobs = 0;
  std::optional<int> days;
  bool json = false;
  bool emulate = false;
  bool check = false;
  bool forget = false;
  bool stale = false;
  bool repair = false;
  bool source = false;
  bool ptx = false;
  bool sass = false;

  int processes() const { return jobs > 0 ? jobs : core_count(); }
};

/// The command line itself is wrong.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

int run(const Request& request);
int inspect(const Request& request);
int prewarm(const Request& request);
int tune(const Request& given);
int condense(const Request& request);
int doctor(const Request& request);
int cache_ls(const Request& request);
int cache_stats(const Request& request);
int cache_verify(const Request& request);
int cache_prune(const Request& request);
int cache_clear(const Request& request);
int cache_export(const Request& request);
int cache_import(const Request& request);

/// Throws if the cache is of a newer format.
cache::Folder folder_to_change(const Request& request);

/// `PROGRAM ARG...` as an op of a workload, and the contents of the arguments that are files.
struct Call {
  Op op;
  std::map<std::string, HostArray> files;
};

Call read_call(const Request& request);

/// The ops, with --for and --option applied, and the bundles that some came from.
struct Inputs {
  Workload workload;
  std::vector<cache::Bundle> bundles = {};
};

Inputs read_workloads(const std::vector<std::string>& paths, const Request& request);

/// `PROGRAM ARG...`, or else workload files and bundles.
Inputs read_inputs(const Request& request);

/// Each once. One name may be a list with commas, semicolons or spaces.
std::vector<Target> named_targets(const std::vector<std::string>& names);

/// For what the compiler at hand emits, whatever the driver.
std::unique_ptr<KernelCache> cache_for_compiler(const Settings& settings, cache::Purpose purpose);

/// The architectures that --arch names, or else those of the bundles, or else the GPU's; and a cache that
/// suits them, with those bundles beneath it.
struct Workshop {
  Workshop(const Request& request, const Inputs& inputs, cache::Purpose use = cache::Purpose::serving);

  cache::Purpose purpose;
  std::vector<Target> targets;
  std::string card;  ///< The GPU's model, if the architecture is the GPU's.
  std::unique_ptr<KernelCache> cache;
};

int prewarm(const Request& request, const Inputs& inputs, const Workshop& workshop, bool prints_counts);

/// With --emulate applied. Throws unless they reach a GPU, of an architecture that --arch names, if it names
/// any.
Settings settings_to_run_with(const Request& request);

}  // namespace kiln::cli
