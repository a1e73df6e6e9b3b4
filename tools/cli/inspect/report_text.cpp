#include "tools/cli/inspect/report.hpp"
#include "tools/cli/table.hpp"
#include "tools/support/print.hpp"

namespace kiln::cli {
namespace {

std::string plain(const Json& value) {
  return value.is_string() ? value.get<std::string>() : one_line(value);
}

std::string list_of(const Json& names) {
  return names.empty() ? "nothing" : joined(names.get<std::vector<std::string>>(), ", ");
}

std::string assignments(const Json& object) {
  std::vector<std::string> parts;
  for (const auto& item : object.items()) parts.push_back(item.key() + "=" + plain(item.value()));
  return parts.empty() ? "none" : joined(parts, " ");
}

std::string count_text(double count) {
  for (const auto& [unit, size] : {std::pair("trillion", 1e12), {"billion", 1e9}, {"million", 1e6}}) {
    if (count >= size) return formatted("{:.1f} {}", count / size, unit);
  }
  return formatted("{:.0f}", count);
}

std::string blocks_text(const Json& count) { return plain(count) + (count == 1 ? " block" : " blocks"); }

// Long text goes on below where it started.
void print_field(std::string_view label, const std::string& value) {
  constexpr std::size_t kWidth = 95;
  const std::string text = printable(value);
  for (std::size_t begin = 0; begin < text.size(); label = {}) {
    std::size_t end = text.size() - begin > kWidth ? text.rfind(' ', begin + kWidth) : text.size();
    if (end == std::string::npos || end <= begin) end = std::min(text.find(' ', begin + 1), text.size());
    print("  {:<11}{}\n", label, text.substr(begin, end - begin));
    begin = end + 1;
  }
}

void print_op(const Json& op) {
  const Json& signature = op["signature"];
  for (const std::string_view line : lines_of(signature["program"].get_ref<const std::string&>())) {
    print("{}\n", printable(std::string(line)));
  }
  print_field("arguments", assignments(signature["args"]));
  if (op["count"] > 1) print_field("calls", plain(op["count"]) + " of this class, of which this is the last");
  print_field("outputs", assignments(op["outputs"]));
  print_field("workspace", formatted("{} on {}", size_text(op["workspace_bytes"]), plain(op["arch"])));
}

void print_floor(const Json& op) {
  if (!op.contains("floor_microseconds")) return;
  print_field("floor", formatted("{:.1f} us for the whole program, whose arguments and outputs take {}",
                                 op["floor_microseconds"].get<double>(), size_text(op["bytes"])));
}

void print_step(const Json& step) {
  print("\nstep {}: {}\n", step["number"].get<int>() + 1, list_of(step["fused"]));
  print_field("tensors", formatted("reads {}; writes {}", list_of(step["reads"]), list_of(step["writes"])));
  print_field("why", step["reason"]);
  if (step.contains("bound")) {
    print_field("work",
                formatted("{} and {} operations", size_text(step["bytes"]), count_text(step["operations"])));
    print_field("bound by", formatted("{}; the floor is {:.1f} us on the {}", plain(step["bound"]),
                                      step["floor_microseconds"].get<double>(), plain(step["roof"]["card"])));
  }
  for (const Json& timing : step["timings"]) {
    const bool is_same_size = timing["bytes"] == step["bytes"] && timing["operations"] == step["operations"];
    print_field("tuned",
                formatted("{:.2f} us{}, and {:.2f} untuned, on {}", timing["microseconds"].get<double>(),
                          is_same_size ? "" : " at a size near this one",
                          timing["untuned_microseconds"].get<double>(), plain(timing["card"])));
  }
  for (const Json& warning : step["warnings"]) print_field("warning", warning);
}

void print_constants(const Json& kernel) {
  Json others = kernel["constants"];
  std::string_view label = "constants";
  for (const auto& reason : kernel["reasons"].items()) {
    print_field(std::exchange(label, {}),
                formatted("{}={}: {}", reason.key(), plain(others[reason.key()]), plain(reason.value())));
    others.erase(reason.key());
  }
  if (!others.empty()) print_field(label, assignments(others));
}

void print_kernel(const Json& kernel) {
  const auto field = [&](const char* name) { return plain(kernel.value(name, Json(0))); };
  const bool is_planned = kernel.contains("template");
  print_field("kernel",
              printable(field("name")) + (is_planned ? ", from the template " + field("template") : ""));
  if (is_planned) {
    print_constants(kernel);
    print_field("grid", formatted("{} of {} threads{}", blocks_text(kernel["blocks"]), field("threads"),
                                  kernel["cluster"] > 1 ? ", in clusters of " + field("cluster") : ""));
  } else {
    print_field("program", field("program"));
  }
  print_field("uses", formatted("{} registers, {} bytes spilled, {} of {}shared memory", field("registers"),
                                field("spill_bytes"),
                                size_text(kernel.value("static_shared_bytes", 0) +
                                          kernel.value("dynamic_shared_bytes", 0)),
                                is_planned ? "" : "static "));
  if (kernel.contains("occupancy")) {
    print_field("occupancy", formatted("{:.0f}%: {} at once on an SM, limited by its {}",
                                       100 * kernel["occupancy"].get<double>(),
                                       blocks_text(kernel["blocks_per_sm"]), field("occupancy_limit")));
  }
  print_field("key", formatted("{} ({}, NVRTC {})", field("key"), field("arch"), field("compiler")));
}

}  // namespace

void print_report(const Json& report) {
  auto step = report["steps"].begin();
  auto kernel = report["kernels"].begin();
  for (std::size_t op = 0; op < report["ops"].size(); ++op) {
    if (op > 0) print("\n\n");
    print_op(report["ops"][op]);
    // That of a lone step says the same.
    if (std::ranges::count(report["steps"], op,
                           [](const Json& one) { return one["op"].get<std::size_t>(); }) > 1) {
      print_floor(report["ops"][op]);
    }
    for (; step != report["steps"].end() && (*step)["op"] == op; ++step) {
      print_step(*step);
      for (; kernel != report["kernels"].end() && (*kernel)["step"] == step - report["steps"].begin();
           ++kernel) {
        print_kernel(*kernel);
      }
    }
  }
  // One that no call of this release needs.
  std::for_each(kernel, report["kernels"].end(), print_kernel);
}

}  // namespace kiln::cli
