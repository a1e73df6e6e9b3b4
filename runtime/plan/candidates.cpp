#include "runtime/plan/candidates.hpp"

#include "cache/hash.hpp"
#include "runtime/core/formatted.hpp"
#include "runtime/plan/planners.hpp"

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
    {"the second seating", {.seating = 1}},
    {"the third seating", {.seating = 2}},
    {"the fourth seating", {.seating = 3}},
});

Candidate check_lengths(const Problem& problem, const Segments& segments) {
  Candidate check = {"there is nothing to write, but the lengths are checked", {}};
  write_offsets_first(problem, segments, false, check);
  return check;
}

Candidates ask_planner(const Problem& problem) {
  const Anchor& anchor = problem.step.anchor;
  if (const Segments* segments = segments_of(anchor);
      segments != nullptr && element_count(problem.step.shape()) == 0) {
    return {check_lengths(problem, *segments)};
  }
  if (const auto* reduction = std::get_if<Reduction>(&anchor)) return plan_reduction(problem, *reduction);
  if (const auto* rows = std::get_if<RowProgram>(&anchor)) return plan_row_program(problem, *rows);
  if (const auto* product = std::get_if<Product>(&anchor)) return plan_product(problem, *product);
  if (const auto* pack = std::get_if<Pack>(&anchor)) return plan_pack_segments(problem, *pack);
  if (const auto* unpack = std::get_if<Unpack>(&anchor)) return plan_unpack_segments(problem, *unpack);
  if (const auto* reduction = std::get_if<SegmentReduction>(&anchor)) {
    return plan_reduce_segments(problem, *reduction);
  }
  if (const auto* launch = std::get_if<UserLaunch>(&anchor)) return plan_user_kernel(problem, *launch);
  return plan_elementwise(problem);
}

void compile_in_shapes(Launch& launch) {
  const Parameters& parameters = launch.parameters;
  std::map<int, std::uint64_t>& exact = launch.kernel.exact_words;
  for (int word = 0; word < std::ssize(parameters.words); ++word) exact[word] = parameters.words[word];
  for (const Parameters::Blank& blank : parameters.blanks) exact.erase(blank.word);
}

Candidates with_options(Candidates candidates, const Problem& problem, const Options& options) {
  // General kernels do without, so that they serve a process that has it turned off too.
  const bool is_dependent = options.dependent_launch && problem.target.arch >= 90 && !problem.is_general;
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

// Neither line information nor dependent launch changes a kernel's work, so a tuning holds with and without.
std::string digest_of(const Candidate& candidate) {
  std::string text;
  for (const Launch& launch : candidate.launches) {
    Kernel plain = launch.kernel;
    plain.has_line_info = plain.has_dependent_launch = false;
    text += formatted("{} {}", launch.cluster, render(plain));
  }
  return cache::checksum(text);
}

// Up to the next of 8, 10, 12, 14, 16, 20 and so on.
Int bucket_of(Int extent) { return round_up(extent, std::max<Int>(floor_power_of_two(extent) / 4, 1)); }

}  // namespace

StepCandidates::StepCandidates(const Program& program, const Step& step, const Target& target,
                               const Options& options)
    : program_(program), step_(step), target_(target), options_(options) {
  target_.is_portable |= options.portable;
  usual_ = ask(false, {});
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
  // The planners of products list every tile as it is, and take long to.
  if (!std::holds_alternative<Product>(step_.anchor)) {
    for (const auto& [text, variation] : kVariations) {
      Candidates varied = ask(false, variation);
      if (!is_new(varied[0]) || !std::ranges::all_of(varied[0].launches, fits)) continue;
      varied[0].reason += formatted(" (varied: {})", text);
      candidates.push_back(std::move(varied[0]));
    }
  }
  candidates.push_back(general());
  return candidates;
}

std::string StepCandidates::shape_class() const {
  std::vector<View> views = views_of(step_);
  for (const Store& store : step_.stores) views.push_back(store.target);
  std::string text = target_.name() + digest_of(usual_.front());
  for (View& view : views) {
    if (view.lookup) view.layout.shape.push_back(view.lookup->extent());
    for (Int& extent : view.layout.shape) extent = bucket_of(extent);
    text += to_string(view.layout.shape);
  }
  return cache::checksum(text);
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
    const std::string digest = digest_of(candidate);
    names.push_back(formatted("{}.{}", digest, seen[digest]++));
  }
  return names;
}

bool has_same_launches(const Candidate& x, const Candidate& y) {
  return std::ranges::equal(x.launches, y.launches, [](const Launch& a, const Launch& b) {
    return a.kernel == b.kernel && a.blocks == b.blocks && a.cluster == b.cluster &&
           a.parameters.words == b.parameters.words;
  });
}

Candidates general_candidates(const Program& program, const Step& step, Target target,
                              const Options& options) {
  target.is_portable |= options.portable;
  const Problem problem = {program, step, target, true};
  Candidates candidates = ask_planner(problem);
  // For a call that has no rows.
  if (const Segments* segments = segments_of(step.anchor)) {
    candidates.push_back(check_lengths(problem, *segments));
  }
  return with_options(std::move(candidates), problem,
                      {.fast_math = options.fast_math, .line_info = options.line_info});
}

}  // namespace kiln
