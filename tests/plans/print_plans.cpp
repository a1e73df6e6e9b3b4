// Prints the candidates of each step of a workload, for tests/python/test_plans.py to hold against its files.
#include <iostream>

#include "base/spelling.hpp"
#include "runtime/compile/resources.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/workload/fields.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln {
namespace {

using Fields = std::vector<std::pair<std::string, std::string>>;

Fields constants_of(const Kernel& kernel) {
  Fields fields = {{"blocks_per_sm", std::to_string(kernel.blocks_per_sm)}};
  for (const auto& [name, value] : kernel.constants) fields.emplace_back(name, std::to_string(value));
  fields.insert(fields.end(), kernel.types.begin(), kernel.types.end());
  // The types of a formula's operands say how wide their accesses are.
  for (const std::string& formula : kernel.formulas) {
    for (const std::string_view line : lines_of(formula)) {
      const std::string_view field = line.substr(line.rfind(' ') + 1);
      if (!line.ends_with(';') || !(field.starts_with("in") || field.starts_with("out")) ||
          field.size() > 6) {
        continue;
      }
      fields.emplace_back(formatted("{}.{}", words_in(formula)[3], field.substr(0, field.size() - 1)),
                          trimmed(line.substr(0, line.size() - field.size())));
    }
  }
  return fields;
}

std::string text_of(const Parameters::Relocation& relocation, const Program& program) {
  if (relocation.content != Parameters::Relocation::Content::address) return "?";
  const std::string name = relocation.source < 0 ? "scratch" : program.buffers[relocation.source].name;
  return (name.empty() ? "temporary" : name) +
         (relocation.offset != 0 ? formatted("{:+}", relocation.offset) : "");
}

Fields parameters_of(const Launch& launch, const Program& program) {
  const Parameters& parameters = launch.parameters;
  std::vector<std::string> words;
  words.reserve(parameters.words.size());
  for (const std::uint64_t word : parameters.words) words.push_back(std::to_string(static_cast<Int>(word)));
  for (const Parameters::Relocation& relocation : parameters.relocations) {
    words[relocation.word] = text_of(relocation, program);
  }
  Fields fields;
  for (std::size_t i = 0; i < launch.fields.size(); ++i) {
    const auto end = i + 1 < launch.fields.size() ? words.begin() + launch.fields[i + 1].second : words.end();
    fields.emplace_back(launch.fields[i].first,
                        joined(std::span(words.begin() + launch.fields[i].second, end), ","));
  }
  for (std::size_t i = 0; i < parameters.maps.size(); ++i) {
    const Parameters::TensorMap& map = parameters.maps[i];
    fields.emplace_back(formatted("map{}", i),
                        formatted("{}[{}]/{}/{}", text_of(map.address, program), joined(map.extents, ","),
                                  joined(map.byte_strides, ","), map.box_rows));
  }
  return fields;
}

// Leaves out what has not changed since `known`, which it updates.
void print_changes(std::string_view title, const Fields& fields, std::map<std::string, std::string>& known) {
  std::string line;
  for (auto [name, value] : fields) {
    std::erase(value, ' ');
    if (std::exchange(known[name], value) != value) line += formatted(" {}={}", name, value);
  }
  if (!line.empty()) std::cout << "      " << title << line << '\n';
}

void print_step(const Program& program, const Step& step, const Target& target) {
  const StepCandidates listed(program, step, target);
  Candidates candidates = listed.usual();
  candidates.push_back(listed.general());
  std::map<std::string, std::map<std::string, std::string>> known;
  for (const Candidate& candidate : candidates) {
    std::cout << formatted("  step {}, candidate {}: {} bytes of scratch\n", &step - program.steps.data() + 1,
                           &candidate - candidates.data(), candidate.scratch_bytes);
    for (const Launch& launch : candidate.launches) {
      const Kernel& kernel = launch.kernel;
      std::cout << formatted("    {}: {} blocks, in clusters of {}, with {} shared bytes\n", kernel.name,
                             launch.blocks, launch.cluster, launch.shared_bytes);
      if (launch.carveout_percent) std::cout << formatted("      carve-out: {}%\n", *launch.carveout_percent);
      print_changes("constants", constants_of(kernel), known[kernel.template_name]);
      print_changes("parameters", parameters_of(launch, program), known[kernel.template_name]);
    }
  }
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  using namespace kiln;
  if (argc != 3) return 2;
  const Target target = parse_target(argv[2]);
  std::cout << "A launch lists only what differs from the step's last launch of the same template.\n";
  for (const Op& op : open_workload(std::string(argv[1])).workload) {
    const Signature signature = Sweep(op)[0];
    std::cout << formatted("\n{}: {}\n", Json::parse(op.json).at("name").get<std::string>(),
                           signature.program);
    const Program program = program_for(signature, target);
    for (const Step& step : program.steps) print_step(program, step, target);
  }
  return 0;
}
