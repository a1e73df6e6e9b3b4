#include "runtime/core/dtype.hpp"
#include "runtime/kernels/launch_builder.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {

Knobs knobs_of(const Scan& /*scan*/) { return {.threads = true}; }

Candidates plan_step(const Problem& problem, const Scan& scan) {
  constexpr int kThreads = 256;
  constexpr Int kMostBlocks = 1 << 20;
  Formula source = Formula::of_value({scan.term}, scan.shape, problem.input_order());
  Formula epilogue = Formula::of_epilogue(problem.step.stores, problem.input_order());

  // The kernel scans forwards along the last axis.
  const Views views = views_in({&source, &epilogue});
  for (View* view : views) {
    if (scan.is_reversed) view->layout = slice(view->layout, scan.axis, {}, {}, -1);
  }
  rotate_axes(views, scan.axis + 1);
  problem.collapse(views, 0, static_cast<int>(scan.shape.size()) - 1);
  const Dims& shape = epilogue.outputs.front().layout.shape;
  const Dims rows(shape.begin(), shape.end() - 1);

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "scan/scan", problem.variation.block(kThreads));
  builder.note_choice("axis", scan.axis);
  builder.define_type("Term", scan.term->type);
  builder.define("kRowRank", std::ssize(rows));
  builder.add_space("rows", rows);
  builder.add_integer("length", shape.back());
  const Int blocks = std::min(product_of(rows), kMostBlocks);
  builder.add_integer("blocks", blocks);
  builder.add_formula("source", "Source", source, {1});
  builder.add_formula("epilogue.formula", "EpilogueFormula", epilogue, {1});
  builder.finish({"sum", name_of(source.leading_dtype(scan.term->type))}, blocks);
  return {candidate.finish(problem.is_general ? kGeneralReason : "a block walks along each row")};
}

}  // namespace kiln
