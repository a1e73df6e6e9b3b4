#include "runtime/kernels/segments/segment_copy.hpp"

namespace kiln {
namespace {

// Memory would idle until the blocks know where their segments start, so they first ask it for the leading
// rows. That pays while another launch finds the starts, or if those rows are all there is.
void add_early_lines(LaunchBuilder& builder, const SegmentCopy& copy, const Starts& starts) {
  constexpr Int kMostBytes = 4 << 20;
  const View* leader = copy.source.leader();
  const Dims& slots = copy.output().layout.shape;
  // Of more rows than places, many are cut.
  const bool is_read_in_order = leader != nullptr && !leader->lookup && is_contiguous(leader->layout) &&
                                leader->layout.shape[0] <= slots[0] * slots[1];
  const Int bytes = is_read_in_order ? product_of(leader->layout.shape) * size_of(leader->dtype) : 0;
  const Int lines = bytes <= kMostBytes || starts.way() == Starts::Way::written
                        ? std::min(bytes, kMostBytes) / kCacheLine
                        : 0;
  if (lines > 0) {
    builder.add_tensor("early_bytes", {leader->buffer, leader->dtype, {{}, {}, leader->layout.offset}});
  } else {
    builder.add_integer("early_bytes", 0);
  }
  builder.add_integer("early_lines", lines);
}

}  // namespace

Knobs knobs_of(const Pack& /*pack*/) { return kKnobsOfSegmentCopy; }

Candidates plan_step(const Problem& problem, const Pack& pack) {
  SegmentCopy copy = {"segments/pack_segments", pack.rows, pack.source->type,
                      Formula::of_value({pack.source}, pack.shape, problem.input_order()),
                      Formula::of_epilogue(problem.step.stores, problem.input_order())};
  const Views sources = views_in({&copy.source});
  const Views views = views_in({&copy.epilogue, &copy.source});
  add_axis(sources, 0, 1);
  problem.collapse(views, 2, copy.output().layout.rank());
  copy.loads_singly = !problem.is_general && copy.output().layout.shape[2] == 1;
  if (copy.loads_singly) remove_axes(views, 2, 3);
  remove_axes(sources, 0, 1);
  return plan_segment_copy(problem, copy, [&](LaunchBuilder& builder, const Starts& starts) {
    add_early_lines(builder, copy, starts);
    builder.add_formula("padding", "Padding", Formula::of_value({pack.padding}, {1}, problem.input_order()),
                        {1});
  });
}

}  // namespace kiln
