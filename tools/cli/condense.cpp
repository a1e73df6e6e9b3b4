#include "runtime/workload/condense.hpp"

#include "cache/files.hpp"
#include "tools/cli/command.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {

int condense(const Request& request) {
  const Workload recording = read_workloads(request.inputs, request).workload;
  const Workload workload = condensed(recording);
  cache::overwrite_file(request.output, write_workload(workload));
  if (request.json) {
    report_json({{"ops_read", recording.size()}, {"ops_written", workload.size()}});
  } else {
    print("{} ops became {}, in {}\n", recording.size(), workload.size(), request.output);
  }
  return 0;
}

}  // namespace kiln::cli
