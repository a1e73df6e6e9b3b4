#include "runtime/kernels/launch_builder.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {

Knobs knobs_of(const Search& /*search*/) { return {.threads = true}; }

Candidates plan_step(const Problem& problem, const Search& search) {
  Formula source = Formula::of_value({search.value}, search.shape, problem.input_order());
  Formula epilogue = Formula::of_epilogue(problem.step.stores, problem.input_order());
  problem.collapse(views_in({&epilogue, &source}), 0, static_cast<int>(search.shape.size()));
  const Dims& shape = epilogue.outputs.front().layout.shape;
  const int threads = problem.variation.block(256);

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "sort/search", threads);
  builder.define("kRank", std::ssize(shape));
  builder.define_type("Element", search.table.dtype);
  builder.add_space("space", shape);
  builder.add_integer("length", search.table.layout.shape.front());
  builder.add_integer("is_right", search.is_right ? 1 : 0);
  builder.add_tensor("table", search.table);
  builder.add_formula("source", "Source", source, {1});
  builder.add_formula("epilogue.formula", "EpilogueFormula", epilogue, {1});
  builder.finish({name_of(search.table.dtype)}, ceil_div(product_of(shape), threads));
  return {candidate.finish(problem.is_general ? kGeneralReason : "a thread searches for each value")};
}

}  // namespace kiln
