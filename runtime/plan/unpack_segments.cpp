#include "runtime/plan/segment_copy.hpp"

namespace kiln {

Candidates plan_unpack_segments(const Problem& problem, const Unpack& unpack) {
  SegmentCopy copy = {"unpack_segments", unpack.segments, unpack.source->type,
                      Formula::of_value({unpack.source}, unpack.shape, problem.input_order()),
                      Formula::of_epilogue(problem.step.stores, problem.input_order())};
  const Views written = views_in({&copy.finish});
  add_axis(written, 0, 1);
  problem.collapse(views_in({&copy.finish, &copy.source}), 2, copy.output().layout.rank());
  remove_axes(written, 0, 1);
  return plan_segment_copy(problem, copy, [&](LaunchBuilder& builder, const Starts& /*starts*/) {
    builder.add_integer(unpack.max_length);
  });
}

}  // namespace kiln
