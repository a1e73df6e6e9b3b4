#include "runtime/plan/candidates.hpp"

#include "runtime/compile/staleness.hpp"
#include "runtime/kernels/candidate_builder.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

using Words = std::vector<std::string>;

std::string class_of(const std::string& text, const Words& arguments, const Options& options = {},
                     int arch = 90) {
  const Signature signature = signature_from(text, arguments);
  const Program program = program_for(signature, target_for(arch));
  return StepCandidates(program, program.steps.at(0), target_for(arch), options).shape_class();
}

// A tuning for the first step, and the candidate that it names.
std::pair<cache::Entry, Candidate> tuning_of(const Signature& signature, const std::string& card,
                                             std::size_t number) {
  const Program program = program_for(signature, target_for(90));
  const StepCandidates listed(program, program.steps.at(0), target_for(90));
  const Candidates all = listed.all();
  return {entry_of({card, "cubin", listed.shape_class(), names_of(all).at(number)}, "kernel", 90, signature),
          all[number]};
}

}  // namespace

TEST_CASE("a class holds steps of about one size that make the same choices") {
  const std::string sum = class_of("y = sum(x, 1)", {"x=f16[1024,512]"});
  CHECK(class_of("total = sum(rows, -1)", {"rows=f16[897,512]"}) == sum);
  CHECK(class_of("y = max(x, 1)", {"x=f16[1024,512]"}, {.batch_invariant = true}) !=
        class_of("y = max(x, 1)", {"x=f16[1024,512]"}));
  CHECK(class_of("y = sum(x, 1)", {"x=f16[1024,512]"}, {.dependent_launch = false, .line_info = true}) ==
        sum);
  const std::set<std::string> others = {
      sum,
      class_of("y = sum(x, 1)", {"x=f16[896,512]"}),
      class_of("y = sum(x, 1)", {"x=f16[1025,512]"}),
      class_of("y = sum(x, 1)", {"x=f16[1024,511]"}),
      class_of("y = sum(x, 1)", {"x=bf16[1024,512]"}),
      class_of("y = max(x, 1)", {"x=f16[1024,512]"}),
      class_of("y = sum(x, 1)", {"x=f16[1024,512]"}, {.exact_shapes = true}),
      class_of("y = sum(x, 1)", {"x=f16[1024,512]"}, {.fast_math = true}),
      class_of("y = sum(x, 1)", {"x=f16[1024,512]"}, {}, 80)};
  CHECK(others.size() == 9);
  for (const auto& [x, y] : {std::pair("sum(x, 0)", "sum(x, 1)"),
                             {"sum(x, (0, 2))", "sum(x, (1, 2))"},
                             {"cumsum(x, 0)", "cumsum(x, 1)"}}) {
    CHECK(class_of(std::string("y = ") + x, {"x=f32[256,256,256]"}) !=
          class_of(std::string("y = ") + y, {"x=f32[256,256,256]"}));
  }
  CHECK(class_of("y = x[i]", {"x=f32[64,8]", "i=i32[9]"}) !=
        class_of("y = x[i]", {"x=f32[9999,8]", "i=i32[9]"}));
}

// Stored tunings hold these texts. A change to them makes every such tuning stale.
TEST_CASE("classes and winners are named by choices, and by nothing that a template says") {
  const Signature signature = signature_from("y = sum(x, 1)", {"x=f16[1000,512]"});
  const Tuning tuning = tuning_in(tuning_of(signature, "card", 1).first).value();
  CHECK(tuning.shape_class ==
        "sm_90; sum(5c6486d2c9941163606805c0553a6bbc); f16[1024,512] along 1, f16[1024] along 0; "
        "reduce(threads=256 by_columns=0 kept_rank=1 reduced_rank=1 "
        "width=8 unroll=8 groups=1 lanes=8 split=0 blocks_per_sm=4)");
  CHECK(tuning.winner ==
        "reduce(threads=128 by_columns=0 kept_rank=1 reduced_rank=1 "
        "width=8 unroll=8 groups=1 lanes=8 split=0 blocks_per_sm=8) #0");
}

TEST_CASE("a tuning whose class is gone is stale until its call is tuned again on its card") {
  const Signature signature = signature_from("y = sum(x, 1)", {"x=f16[1024,512]"});
  const cache::Entry old = entry_of({"card", "cubin", "another class", "winner"}, "kernel", 90, signature);
  const cache::Entry again = tuning_of(signature, "card", 1).first;
  CHECK(standing_of(again, Tunings(std::vector{again})) == Standing::current);
  CHECK(standing_of(old, Tunings(std::vector{old, tuning_of(signature, "other", 1).first})) ==
        Standing::stale);
  const cache::Entry lost =
      entry_of({"card", "cubin", tuning_in(again).value().shape_class, "gone"}, "kernel", 90, signature);
  CHECK(standing_of(lost, Tunings(std::vector{lost})) == Standing::stale);
  CHECK(standing_of(old, Tunings(std::vector{old, again})) == Standing::superseded);
}

TEST_CASE("a candidate's scratch regions never overlap, those of its helper steps included") {
  const Target target = target_for(90);
  const Program program = program_for(signature_from("y = x + 1", {"x=f32[9]"}), target);
  const Problem problem = {program, program.steps.at(0), target};
  CandidateBuilder candidate(problem);
  CHECK(candidate.scratch(u8, {130}).layout.offset == 0);
  candidate.add_step(problem.step, [](const Problem& helper) {
    CandidateBuilder inner(helper);
    CHECK(inner.scratch(f32, {2, 3}).layout == Layout{{2, 3}, {3, 1}, 64});
    return Candidates{inner.finish({})};
  });
  CHECK(candidate.scratch(f64, {1}).layout.offset == 48);
  CHECK(candidate.finish({}).scratch_bytes == 392);
}

TEST_CASE("the cache is asked about a class only once") {
  const TemporaryFolder folder;
  KernelCache cache({.cache_dir = folder.path()});
  const Signature signature = signature_from("y = sum(x, 1)", {"x=f16[1024,512]"});
  const std::string shape_class = class_of(signature.program, {"x=f16[1024,512]"});
  CachedWinners early(cache);
  CHECK(early.of({shape_class}, "card").empty());
  cache.keep(tuning_of(signature, "card", 1).first);
  CHECK(early.of({shape_class}, "card").empty());
  CHECK(CachedWinners(cache).of({shape_class}, "card").size() == 1);
}

TEST_CASE("each candidate's name finds that candidate, and a winner serves its whole class") {
  const std::vector<std::tuple<std::string, Words, Words>> rows = {
      {"y = sum(x, 0)", {"x=f16[4096,4096]"}, {"x=f16[4000,4096]"}},
      {"y = x.T", {"x=f32[2048,2048]"}, {"x=f32[2000,2048]"}},
      {"y = softmax(x)", {"x=bf16[512,4096]"}, {"x=bf16[500,4096]"}},
      {"y = pack_segments(x, n, 64)", {"x=f16[4096,64]", "n=i32[128]"}, {"x=f16[4000,64]", "n=i32[120]"}},
      {"c = a @ b.T", {"a=bf16[128,4096]", "b=bf16[1024,4096]"}, {"a=bf16[120,4096]", "b=bf16[1024,4096]"}}};
  for (const auto& [text, arguments, neighbour] : rows) {
    INFO(text);
    const Signature signature = signature_from(text, arguments);
    const Program program = program_for(signature, target_for(90));
    const Candidates all = StepCandidates(program, program.steps.at(0), target_for(90)).all();
    CHECK(all.size() >= 6);
    for (std::size_t number = 0; number < all.size(); ++number) {
      const Tunings tunings(std::vector{tuning_of(signature, "card", number).first});
      CHECK(has_same_launches(plan(signature, target_for(90), tunings.winners()).steps.at(0), all[number]));
    }
    const Tunings tunings(std::vector{tuning_of(signature, "card", 2).first});
    const Plan near = plan(signature_from(text, neighbour), target_for(90), tunings.winners());
    CHECK(*near.kernels().back() == all[2].launches.back().kernel);
  }
}

TEST_CASE("a tuning applies only on its card, and only where no candidate is asked for") {
  Signature signature = signature_from("y = x * 2", {"x=f32[100000]"});
  const auto [first, on_first] = tuning_of(signature, "first", 1);
  const auto [second, on_second] = tuning_of(signature, "second", 2);
  const Tunings tunings(std::vector{first, second, tuning_of(signature, "first", 3).first});
  const auto chosen_on = [&](const std::string& card) {
    return plan(signature, target_for(90), tunings.winners(card)).steps.at(0);
  };
  const Candidate untuned = plan(signature, target_for(90)).steps.at(0);
  CHECK(has_same_launches(chosen_on("first"), on_first));
  CHECK(has_same_launches(chosen_on("second"), on_second));
  CHECK(has_same_launches(chosen_on("third"), untuned));
  CHECK(required_kernels(signature, target_for(90), tunings.winners()).planned ==
        std::vector{on_first.launches[0].kernel, on_second.launches[0].kernel, untuned.launches[0].kernel});

  const Winners unknown = {{class_of(signature.program, {"x=f32[100000]"}), {"from another release"}}};
  CHECK(has_same_launches(plan(signature, target_for(90), unknown).steps.at(0), untuned));
  signature.options.candidate = 2;
  CHECK(has_same_launches(chosen_on("first"), on_second));
}

}  // namespace kiln::test
