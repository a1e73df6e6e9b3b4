#include "runtime/kernels/launch_builder.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {

// Another size of block would add up the weights in another order, and now and then draw another token.
Knobs knobs_of(const Draw& /*draw*/) { return {}; }

Candidates plan_step(const Problem& problem, const Draw& draw) {
  const Dims& shape = problem.step.shape();
  Formula source =
      Formula::of_value(draw.settings, shape, problem.input_order(), "DrawSettings{{}, {}, {}, {}}");
  Formula epilogue = Formula::of_epilogue(problem.step.stores, problem.input_order());
  View logits = draw.logits;
  View tokens = draw.tokens;
  add_axis(views_in({&source, &epilogue}), static_cast<int>(shape.size()), 1);
  const int rank =
      problem.collapse(views_in({&epilogue, &source}, {&logits, &tokens}), 0, static_cast<int>(shape.size()));
  const Dims rows(logits.layout.shape.begin(), logits.layout.shape.begin() + rank);

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "sort/draw", 256);
  builder.define("kRowRank", rank);
  builder.add_space("rows", rows);
  builder.add_integer("length", logits.layout.shape.back());
  builder.add_tensor("logits", logits);
  builder.add_tensor("tokens", tokens);
  builder.add_formula("source", "Source", source, {1});
  builder.add_formula("epilogue.formula", "EpilogueFormula", epilogue, {1});
  builder.finish({"f32"}, product_of(rows));
  return {candidate.finish(problem.is_general ? kGeneralReason : "a block walks along each row")};
}

}  // namespace kiln
