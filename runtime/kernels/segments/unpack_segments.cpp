#include "runtime/kernels/segments/segment_copy.hpp"

namespace kiln {

Knobs knobs_of(const Unpack& /*unpack*/) { return kKnobsOfSegmentCopy; }

Candidates plan_step(const Problem& problem, const Unpack& unpack) {
  SegmentCopy copy = {"segments/unpack_segments", unpack.rows, unpack.source->type,
                      Formula::of_value({unpack.source}, unpack.shape, problem.input_order()),
                      Formula::of_epilogue(problem.step.stores, problem.input_order())};
  const Views written = views_in({&copy.epilogue});
  add_axis(written, 0, 1);
  problem.collapse(views_in({&copy.epilogue, &copy.source}), 2, copy.output().layout.rank());
  remove_axes(written, 0, 1);
  return plan_segment_copy(problem, copy, [&](LaunchBuilder& builder, const Starts& /*starts*/) {
    builder.add_integer("max_length", unpack.max_length);
  });
}

}  // namespace kiln
