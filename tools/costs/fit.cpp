// Fits the constants of runtime/target/costs.hpp to the timings in a report of `kiln tune --json`.
#include <CLI/CLI.hpp>
#include <cmath>

#include "base/fail.hpp"
#include "base/parallel.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/workload/fields.hpp"
#include "runtime/workload/sweep.hpp"
#include "tools/support/print.hpp"
#include "tools/support/read_file.hpp"

namespace kiln {
namespace {

constexpr auto kConstants = std::to_array<std::pair<const char*, double Costs::*>>(
    {{"launch", &Costs::launch},
     {"memory_bytes", &Costs::memory_bytes},
     {"pipeline_start", &Costs::pipeline_start},
     {"tensor_clocks", &Costs::tensor_clocks},
     {"fewest_clocks", &Costs::fewest_clocks},
     {"clocks_per_row", &Costs::clocks_per_row},
     {"decoding_clocks", &Costs::decoding_clocks},
     {"decoding_clocks_per_row", &Costs::decoding_clocks_per_row},
     {"promotion_slowdown", &Costs::promotion_slowdown},
     {"l2_bytes", &Costs::l2_bytes},
     {"straddling_cost", &Costs::straddling_cost},
     {"clocks_per_split_row", &Costs::clocks_per_split_row},
     {"clocks_per_filled_row", &Costs::clocks_per_filled_row},
     {"queued_row", &Costs::queued_row},
     {"crowding_cost", &Costs::crowding_cost},
     {"sharing_gain", &Costs::sharing_gain},
     {"tma_gain", &Costs::tma_gain},
     {"scattering_cost", &Costs::scattering_cost},
     {"burst_cost", &Costs::burst_cost},
     {"idling_cost", &Costs::idling_cost},
     {"tile_start", &Costs::tile_start},
     {"last_tile_slowdown", &Costs::last_tile_slowdown},
     {"light_epilogue", &Costs::light_epilogue},
     {"heavy_epilogue", &Costs::heavy_epilogue},
     {"merge_of_tile", &Costs::merge_of_tile},
     {"merge_of_split", &Costs::merge_of_split},
     {"depth_gain", &Costs::depth_gain},
     {"mma_results", &Costs::mma_results},
     {"unaligned_slowdown", &Costs::unaligned_slowdown},
     {"fma_terms", &Costs::fma_terms},
     {"partial_sums_start", &Costs::partial_sums_start},
     {"sm_share", &Costs::sm_share},
     {"sm_instructions", &Costs::sm_instructions},
     {"batch", &Costs::batch},
     {"instruction_latency", &Costs::instruction_latency},
     {"merge", &Costs::merge},
     {"turnover", &Costs::turnover},
     {"slot_cost", &Costs::slot_cost},
     {"run_loss", &Costs::run_loss},
     {"thin_run_loss", &Costs::thin_run_loss},
     {"costly_merge_effort", &Costs::costly_merge_effort},
     {"load_instructions", &Costs::load_instructions},
     {"term_instructions", &Costs::term_instructions},
     {"shuffle_instructions", &Costs::shuffle_instructions},
     {"tail", &Costs::tail}});
static_assert(kConstants.size() * sizeof(double) == sizeof(Costs));

// A step that was timed.
struct Sample {
  Program program;
  std::size_t step;
  Options options;
  std::map<std::string, double> times = {};
  double best;
};

// Other constants put the candidates in another order, so they are known by their kernels and reasons.
std::string name_of(const std::string& kernel, const std::string& reason) {
  return kernel + reason.substr(0, reason.find(" (varied: the"));
}

std::vector<Sample> samples_in(const Json& report, const Target& target) {
  std::vector<Sample> samples;
  for (const Json& result : report.at("results")) {
    const Signature signature = Sweep({one_line(result.at("signature"))})[0];
    Sample sample = {.program = program_for(signature, target),
                     .step = result.at("step"),
                     .options = signature.options,
                     .best = INFINITY};
    for (const Json& candidate : result.at("candidates")) {
      const double time = candidate.at("microseconds");
      sample.times.try_emplace(name_of(candidate.at("kernel"), candidate.at("reason")), time);
      sample.best = std::min(sample.best, time);
    }
    samples.push_back(std::move(sample));
  }
  return samples;
}

struct Score {
  double squares = 0;
  double weight = 0;
  double log_regret = 0;
  int first_choices = 0;
  int candidates = 0;

  /// The root mean square of the logarithms of estimate over time.
  double error() const { return std::sqrt(squares / weight); }
  /// How much slower the first choice is than the best, in geometric mean.
  double regret() const { return std::expm1(log_regret / first_choices); }
};

Score score_of(const Sample& sample, const Target& target) {
  Score score;
  Candidates candidates =
      StepCandidates(sample.program, sample.program.steps.at(sample.step), target, sample.options).all();
  candidates.pop_back();  // The general one is never chosen by its estimate.
  for (const Candidate& candidate : candidates) {
    const auto timed = sample.times.find(name_of(candidate.launches.back().kernel.name, candidate.reason));
    if (timed == sample.times.end() || candidate.microseconds == 0) continue;
    // A slow candidate need only be known to be slow.
    const double weight = std::pow(sample.best / timed->second, 4);
    score.squares += weight * std::pow(std::log(candidate.microseconds / timed->second), 2);
    score.weight += weight;
    ++score.candidates;
    if (&candidate != candidates.data()) continue;
    score.log_regret = std::log(timed->second / sample.best);
    score.first_choices = 1;
  }
  return score;
}

Score score_of(const std::vector<Sample>& samples, Target target, const Costs& costs) {
  target.costs = &costs;
  std::vector<Score> scores(samples.size());
  in_parallel(std::ssize(samples), core_count(), [&](Int i) { scores[i] = score_of(samples[i], target); });
  Score sum;
  for (const Score& score : scores) {
    sum = {sum.squares + score.squares, sum.weight + score.weight, sum.log_regret + score.log_regret,
           sum.first_choices + score.first_choices, sum.candidates + score.candidates};
  }
  return sum;
}

// Coordinate descent, in steps that shrink. A constant that the timings say little of stays where it is.
Costs fitted(const std::vector<Sample>& samples, const Target& target, int rounds) {
  constexpr double kLeastGain = 0.998;
  Costs costs = *target.costs;
  double error = score_of(samples, target, costs).error();
  for (int round = 0; round < rounds; ++round) {
    const double factor = 1 + (0.5 / (round + 1));
    for (const auto& [name, constant] : kConstants) {
      for (const double change : {factor, 1 / factor}) {
        Costs tried = costs;
        tried.*constant *= change;
        const double tried_error = score_of(samples, target, tried).error();
        if (!(tried_error < kLeastGain * error)) continue;
        costs = tried;
        error = tried_error;
        break;
      }
    }
  }
  return costs;
}

void fit(const std::string& path, const Target& target, int rounds) {
  const std::optional<std::string> text = read_file(path);
  if (!text) fail(ErrorCode::io, "cannot read {}", path);
  const std::vector<Sample> samples = samples_in(Json::parse(*text), target);
  const auto report = [&](const char* title, const Costs& costs) {
    const Score score = score_of(samples, target, costs);
    if (score.first_choices == 0) {
      fail(ErrorCode::argument, "{} times no product or reduction of {}", path, target.name());
    }
    print("// {}: error {:.3f} over {} candidates; regret {:.1f}% over {} of {} steps\n", title,
          score.error(), score.candidates, 100 * score.regret(), score.first_choices, samples.size());
  };
  report("as they are", *target.costs);
  const Costs costs = fitted(samples, target, rounds);
  report("fitted", costs);
  for (const auto& [name, constant] : kConstants) print(".{} = {:.4g},\n", name, costs.*constant);
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  std::string path;
  std::string arch;
  int rounds = 8;
  CLI::App app("Fits the planners' cost constants to a card, and prints them for runtime/target/target.cpp.");
  app.add_option("TIMINGS", path, "What 'kiln tune tools/costs/workload.json --json' printed")->required();
  app.add_option("ARCH", arch, "The card's, such as sm_90")->required();
  app.add_option("--rounds", rounds, "Passes over the constants; 0 only scores them");
  CLI11_PARSE(app, argc, argv);
  try {
    kiln::fit(path, kiln::parse_target(arch), rounds);
    return 0;
  } catch (const std::exception& error) {
    kiln::complain(error.what());
    return 1;
  }
}
