#include "tools/cli/inspect/report.hpp"

#include "runtime/fusion/schedule.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/ir/user_code.hpp"
#include "runtime/lowering/lower.hpp"
#include "runtime/plan/candidates.hpp"
#include "runtime/workload/canonical.hpp"
#include "tools/cli/hardware.hpp"
#include "tools/cli/inspect/warnings.hpp"

namespace kiln::cli {
namespace {

void add_once(Json& list, std::string_view name) {
  if (std::find(list.begin(), list.end(), name) == list.end()) list.push_back(name);
}

// Those of its anchor, and then its pointwise functions.
Json operations_in(const Step& step) {
  Json names = step.names();
  for (const Node* node : nodes_of(roots_of(step))) {
    if (node->view.lookup) add_once(names, node->view.lookup->is_guard ? "concat" : "gather");
    if (node->function != nullptr) add_once(names, node->function->name);
  }
  for (const Store& store : step.stores) {
    if (store.target.lookup) add_once(names, "scatter");
  }
  return names.empty() ? Json::array({"copy"}) : names;
}

Json tensors_of(const Program& program, const std::vector<View>& views) {
  Json names = Json::array();
  for (const View& view : views) {
    if (view.buffer != kPositions) add_once(names, name_of_buffer(program, view.buffer));
  }
  return names;
}

Json constants_of(const Kernel& kernel) {
  Json constants = Json::object();
  for (const auto& [name, value] : kernel.constants) constants[name] = value;
  for (const auto& [name, type] : kernel.types) constants[name] = type;
  return constants;
}

}  // namespace

Report::Report(KernelCache& cache, std::string card)
    : cache_(cache), card_(std::move(card)), tunings_(cache), winners_(tunings_.winners(card_)) {}

void Report::add(const Signature& signature, const Target& target, Int count) {
  const Plan planned = plan(signature, target, winners_);
  const Program& program = planned.program;
  const Signature call = canonical_signature(signature, program.needed_values());
  add_op(signature, program, planned.workspace_bytes, target);
  json_["ops"].back()["count"] = count;
  for (std::size_t i = 0; i < planned.steps.size(); ++i) {
    add_step(program, program.steps[i], planned.steps[i], target, signature.options);
    for (const Launch& launch : planned.steps[i].launches) {
      add_launch(launch, cache_.get(launch.kernel.name, render(launch.kernel), target.arch, call), target);
    }
  }
}

void Report::add(const KernelCache::Entry& entry) {
  const auto description = cache::Description::from_json(entry->description);
  try {
    if (add_as_launch(entry, Sweep({description.call})[0], parse_target(description.arch))) return;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Another release may have written the call.
  }
  add_kernel(entry)["program"] = description.program;
}

bool Report::add_as_launch(const KernelCache::Entry& entry, const Signature& call, const Target& target) {
  const std::string format = cache::Description::from_json(entry->description).format;
  const auto is_wanted = [&](const Launch& launch) {
    return kernel_key(format, render(launch.kernel), target.arch) == entry->id.key;
  };
  for (const Program& program : {program_for(call, target), general_program(call, lower(call))}) {
    for (const Step& step : program.steps) {
      const StepCandidates listed(program, step, target, call.options);
      // Candidates may share a kernel, and the one that runs is the one to show.
      Candidates candidates;
      for (const Tuning& tuning : tunings_.of(listed.shape_class(), card_)) {
        if (auto winner = listed.named(tuning.winner)) candidates.push_back(std::move(*winner));
      }
      std::ranges::move(listed.all(), std::back_inserter(candidates));
      std::ranges::move(general_candidates(program, step, target, call.options),
                        std::back_inserter(candidates));
      for (const Candidate& candidate : candidates) {
        const auto launch = std::ranges::find_if(candidate.launches, is_wanted);
        if (launch == candidate.launches.end()) continue;
        add_op(call, program, program.workspace_bytes + candidate.scratch_bytes, target);
        add_step(program, step, candidate, target, call.options);
        add_launch(*launch, entry, target);
        return true;
      }
    }
  }
  return false;
}

void Report::add_op(const Signature& signature, const Program& program, Int workspace_bytes,
                    const Target& target) {
  Json outputs = Json::object();
  for (const int index : program.outputs) {
    const Buffer& buffer = program.buffers[index];
    outputs[buffer.name] = to_string(buffer.dtype, buffer.layout.shape);
  }
  json_["ops"].push_back({{"signature", Json::parse(op_of(signature))},
                          {"count", 1},
                          {"arch", target.name()},
                          {"outputs", outputs},
                          {"workspace_bytes", workspace_bytes}});
  const auto is_opaque = [](const Step& step) { return step.traits().is_opaque; };
  if (const auto roof = roof_of(target, Unit::single_cores);
      roof && std::ranges::none_of(program.steps, is_opaque)) {
    const Floor floor = floor_of(program, target, roof->bytes);
    json_["ops"].back().update({{"bytes", floor.bytes}, {"floor_microseconds", floor.microseconds}});
  }
}

void Report::add_step(const Program& program, const Step& step, const Candidate& candidate,
                      const Target& target, const Options& options) {
  std::vector<View> targets;
  targets.reserve(step.stores.size());
  for (const Store& store : step.stores) targets.push_back(store.target);
  const Work work = work_of(program, step);
  Json described = {{"op", json_["ops"].size() - 1},
                    {"number", &step - program.steps.data()},
                    {"fused", operations_in(step)},
                    {"reads", tensors_of(program, views_of(step))},
                    {"writes", tensors_of(program, targets)},
                    {"reason", candidate.reason},
                    {"bytes", work.bytes},
                    {"operations", work.operations},
                    {"warnings", warnings_for(program, step, candidate, target)},
                    {"timings", Json::array()}};
  if (const auto roof = roof_of(target, work.unit); roof && !step.traits().is_opaque) {
    described["bound"] = roof->bound(work);
    described["floor_microseconds"] = roof->floor_microseconds(work);
    described["roof"] = {{"card", roof->card},
                         {"unit", roof->unit},
                         {"bytes_per_microsecond", roof->bytes},
                         {"operations_per_microsecond", roof->operations}};
  }
  if (!winners_.empty()) {
    const StepCandidates listed(program, step, target, options);
    for (const Tuning& tuning : tunings_.of(listed.shape_class(), card_)) {
      const auto winner = listed.named(tuning.winner);
      if (!winner || !has_same_launches(*winner, candidate)) continue;
      described["timings"].push_back({{"card", tuning.card},
                                      {"microseconds", tuning.microseconds},
                                      {"untuned_microseconds", tuning.untuned_microseconds},
                                      {"bytes", tuning.bytes},
                                      {"operations", tuning.operations}});
    }
  }
  json_["steps"].push_back(std::move(described));
}

void Report::add_launch(const Launch& launch, const KernelCache::Entry& entry, const Target& target) {
  const Kernel& planned = launch.kernel;
  Json& step = json_["steps"].back();
  Json& kernel = add_kernel(entry);
  Json reasons = Json::object();
  for (const auto& [number, reason] : launch.reasons) reasons[planned.constants[number].first] = reason;
  kernel.update({{"op", step["op"]},
                 {"step", json_["steps"].size() - 1},
                 {"template", planned.template_name},
                 {"constants", constants_of(planned)},
                 {"reasons", std::move(reasons)},
                 {"blocks", launch.blocks_on(target.nominal_sms)},
                 {"cluster", launch.cluster},
                 {"threads", planned.threads},
                 {"dynamic_shared_bytes", launch.shared_bytes}});
  if (const auto occupancy = occupancy_of(target, planned.threads, kernel.value("registers", 0),
                                          kernel.value("static_shared_bytes", 0) + launch.shared_bytes)) {
    kernel.update({{"blocks_per_sm", occupancy->blocks_per_sm},
                   {"occupancy", occupancy->share},
                   {"occupancy_limit", occupancy->limit}});
  }
  if (const int spilled = kernel.value("spill_bytes", 0); spilled > 0) {
    step["warnings"].push_back(
        formatted("{} spills {} bytes a thread from registers to memory", planned.name, spilled));
  }
}

Json& Report::add_kernel(const KernelCache::Entry& entry) {
  const auto description = cache::Description::from_json(entry->description);
  entries_.emplace(entry->id.key, entry);
  Json kernel = {{"name", description.name},
                 {"key", entry->id.key},
                 {"arch", description.arch},
                 {"compiler", description.compiler}};
  kernel.update(Json(description.figures));
  return json_["kernels"].emplace_back(std::move(kernel));
}

}  // namespace kiln::cli
