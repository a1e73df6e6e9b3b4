#include "runtime/plan/candidates.hpp"

#include "base/formatted.hpp"
#include "base/hash.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {
namespace {

constexpr auto kVariations = std::to_array<std::pair<const char*, Variation>>({
    {"half the threads", {.threads = -1}},
    {"twice the threads", {.threads = 1}},
    {"half the loads", {.loads = -1}},
    {"twice the loads", {.loads = 1}},
    {"half the threads with twice the loads", {.threads = -1, .loads = 1}},
    {"twice the threads with half the loads", {.threads = 1, .loads = -1}},
    {"half the loads and registers", {.loads = -1, .registers = -1}},
    {"twice the loads and registers", {.loads = 1, .registers = 1}},
    {"twice the columns", {.columns = 1}},
    {"half the shared memory", {.staged = -1}},
    {"twice the shared memory", {.staged = 1}},
    {"the second thread mapping", {.mapping = 1}},
    {"the third thread mapping", {.mapping = 2}},
    {"the fourth thread mapping", {.mapping = 3}},
});

Candidates ask_planner(const Problem& problem) {
  const auto is_empty = [](const Store& store) { return element_count(store.target.layout.shape) == 0; };
  if (const std::vector<Segments> segments = problem.step.segments();
      !segments.empty() && std::ranges::all_of(problem.step.stores, is_empty)) {
    return {plan_length_check(problem, segments)};
  }
  return std::visit([&](const auto& kind) { return plan_step(problem, kind); }, problem.step.anchor);
}

void compile_in_shapes(Launch& launch) {
  const Parameters& parameters = launch.parameters;
  std::map<int, std::uint64_t>& exact = launch.kernel.exact_words;
  for (int word = 0; word < std::ssize(parameters.words); ++word) exact[word] = parameters.words[word];
  for (const Parameters::Relocation& relocation : parameters.relocations) exact.erase(relocation.word);
}

Candidates with_options(Candidates candidates, const Problem& problem, const Options& options) {
  // General kernels do without, so that they serve a process that has it turned off too.
  const bool is_dependent =
      options.dependent_launch && problem.target.features.has_dependent_launch && !problem.is_general;
  for (Candidate& candidate : candidates) {
    for (Launch& launch : candidate.launches) {
      // A user's kernel does not know that it has to wait for the one before.
      launch.kernel.has_dependent_launch = is_dependent && launch.kernel.user_unit.empty();
      launch.kernel.has_fast_math = options.fast_math;
      launch.kernel.has_line_info = options.line_info;
      if (options.exact_shapes) compile_in_shapes(launch);
    }
  }
  return candidates;
}

// As "tiled(threads=256 volume=4096)".
std::string choices_of(const Candidate& candidate) {
  std::vector<std::string> launches;
  for (const Launch& launch : candidate.launches) {
    std::vector<std::string> choices;
    choices.reserve(launch.choices.size());
    for (const auto& [name, value] : launch.choices) choices.push_back(formatted("{}={}", name, value));
    launches.push_back(formatted("{}({})", launch.kernel.template_name, joined(choices, " ")));
  }
  return joined(launches, " ");
}

// Of the pointwise work, which may be long.
std::string formula_digest(const Step& step) {
  std::string text;
  for (const Node* node : nodes_of(roots_of(step))) {
    text += formatted("{}:{}", node->function != nullptr ? node->function->name : "", name_of(node->type));
    text += node->form == Node::Form::constant ? formatted("={} ", node->number.number().real()) : " ";
  }
  return checksum(text);
}

// Up to the next of 8, 10, 12, 14, 16, 20 and so on.
Int bucket_of(Int extent) { return round_up(extent, std::max<Int>(floor_power_of_two(extent) / 4, 1)); }

}  // namespace

StepCandidates::StepCandidates(const Program& program, const Step& step, const Target& target,
                               const Options& options)
    : program_(program),
      step_(step),
      target_(options.portable ? target.portable() : target),
      options_(options),
      usual_(ask(false, {})) {}

Candidate StepCandidates::untuned() && {
  Candidates listed = options_.candidate < std::ssize(usual_) ? std::move(usual_) : all();
  return std::move(listed[std::min<Int>(options_.candidate, std::ssize(listed) - 1)]);
}

Candidates StepCandidates::ask(bool is_general, const Variation& variation) const {
  const Problem problem = {program_, step_, target_, is_general, variation};
  return with_options(ask_planner(problem), problem, options_);
}

Candidate StepCandidates::general() const { return std::move(ask(true, {}).front()); }

Candidates StepCandidates::all() const {
  Candidates candidates = usual_;
  const auto is_new = [&](const Candidate& varied) {
    return std::ranges::none_of(candidates,
                                [&](const Candidate& known) { return has_same_launches(known, varied); });
  };
  const auto fits = [&](const Launch& launch) { return launch.shared_bytes <= target_.shared_bytes; };
  const Knobs knobs = std::visit([](const auto& kind) { return knobs_of(kind); }, step_.anchor);
  for (const auto& [text, variation] : kVariations) {
    if (!variation.turns_only(knobs)) continue;
    Candidates varied = ask(false, variation);
    if (!is_new(varied[0]) || !std::ranges::all_of(varied[0].launches, fits)) continue;
    varied[0].reason += formatted(" (varied: {})", text);
    candidates.push_back(std::move(varied[0]));
  }
  candidates.push_back(general());
  return candidates;
}

bool StepCandidates::is_tunable() const {
  return options_.candidate == 0 && !step_.traits().is_opaque && element_count(step_.shape()) > 0;
}

// Neither line information nor dependent launch changes a kernel's work, so a tuning holds with and without.
std::string StepCandidates::shape_class() const {
  std::vector<View> views = views_of(step_);
  for (const Store& store : step_.stores) views.push_back(store.target);
  std::vector<std::string> tensors;
  for (View& view : views) {
    const int fastest = fastest_axis(view);
    const bool is_aligned = run_alignment(program_, view, fastest) == kWidestAccess;
    if (view.lookup) view.layout.shape.push_back(view.lookup->extent);
    for (Int& extent : view.layout.shape) extent = bucket_of(extent);
    tensors.push_back(formatted("{} along {}{}", to_string(view.dtype, view.layout.shape), fastest,
                                is_aligned ? "" : " unaligned"));
  }
  return formatted("{}{}{}{}{}; {}({}); {}; {}", target_.name(), options_.portable ? " portable" : "",
                   options_.fast_math ? " fast_math" : "", options_.exact_shapes ? " exact_shapes" : "",
                   options_.batch_invariant ? " batch_invariant" : "", joined(step_.names(), " "),
                   formula_digest(step_), joined(tensors, ", "), choices_of(usual_.front()));
}

std::optional<Candidate> StepCandidates::named(const std::string& name) const {
  // Most often the untuned choice has won.
  if (names_of({usual_.front()}).front() == name) return usual_.front();
  Candidates candidates = all();
  const std::vector<std::string> names = names_of(candidates);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return std::move(candidates[found - names.begin()]);
}

std::vector<std::string> names_of(const Candidates& candidates) {
  std::map<std::string, int> seen;
  std::vector<std::string> names;
  names.reserve(candidates.size());
  for (const Candidate& candidate : candidates) {
    const std::string choices = choices_of(candidate);
    names.push_back(formatted("{} #{}", choices, seen[choices]++));
  }
  return names;
}

bool has_same_launches(const Candidate& x, const Candidate& y) {
  return std::ranges::equal(x.launches, y.launches, [](const Launch& a, const Launch& b) {
    return a.kernel == b.kernel && a.blocks == b.blocks && a.cluster == b.cluster &&
           a.parameters.words == b.parameters.words;
  });
}

Candidates general_candidates(const Program& program, const Step& step, const Target& target,
                              const Options& options) {
  const Target allowed = options.portable ? target.portable() : target;
  const Problem problem = {program, step, allowed, true};
  Candidates candidates = ask_planner(problem);
  // For a call that has no rows.
  if (const std::vector<Segments> segments = step.segments(); !segments.empty()) {
    candidates.push_back(plan_length_check(problem, segments));
  }
  return with_options(std::move(candidates), problem,
                      {.fast_math = options.fast_math, .line_info = options.line_info});
}

}  // namespace kiln
