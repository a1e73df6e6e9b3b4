#include "runtime/plan/axes.hpp"
#include "runtime/plan/launch_builder.hpp"
#include "runtime/plan/planners.hpp"

namespace kiln {
namespace {

// Each block adds up the lengths before its own: a few loads a thread, all from L2.
constexpr Int kMostSegmentsInOneLaunch = 1024;

struct PackShape {
  Formula source;
  Formula finish;

  const View& output() const { return finish.outputs.front(); }
};

struct Tuning {
  int width;
  int unroll;
  bool has_offsets;
  bool is_32_bits;
};

Candidate build(const Program& program, const Pack& pack, const PackShape& shape, const Tuning& tuning,
                std::string reason) {
  const Int segments = shape.output().layout.shape[0];
  const Dims slot(shape.output().layout.shape.begin() + 1, shape.output().layout.shape.end());
  const Int threads_per_slot = ceil_div(element_count(slot) / tuning.width, tuning.unroll);
  const auto threads = static_cast<int>(std::clamp<Int>(ceil_power_of_two(threads_per_slot), 32, 128));
  const Int blocks_per_segment = std::max<Int>(ceil_div(threads_per_slot, threads), 1);
  const View offsets = {kScratchBuffer, i64, contiguous_layout({segments})};

  LaunchBuilder builder(program, "pack_segments", threads);
  builder.define_index(tuning.is_32_bits);
  builder.define_type("Value", pack.source->type);
  builder.define("kRank", std::ssize(slot));
  builder.define("kWidth", tuning.width);
  builder.define("kUnroll", tuning.unroll);
  builder.define("kHasOffsets", tuning.has_offsets ? 1 : 0);
  builder.add_space(slot, tuning.width);
  builder.add_divisor(blocks_per_segment);
  builder.add_integer(pack.shape[0]);
  builder.add_fault_reporter();
  builder.define_type("Lengths", builder.add_operand(pack.lengths, {1}));
  builder.define_type("Offsets", builder.add_operand(offsets, {1}));
  builder.add_formula("Source", shape.source, {tuning.width});
  builder.add_formula("Padding", Formula::of_value({pack.padding}, {1}), {1});
  builder.add_formula("Finish", shape.finish, {tuning.width});

  Candidate candidate = {std::move(reason), {}};
  if (tuning.has_offsets) {
    candidate.launches.push_back(plan_segment_offsets(program, pack.lengths, pack.shape[0], offsets));
    candidate.scratch_bytes = segments * size_of(i64);
  }
  candidate.launches.push_back(
      builder.finish({name_of(shape.output().dtype)}, segments * blocks_per_segment));
  return candidate;
}

}  // namespace

Candidates plan_pack_segments(const Problem& problem, const Pack& pack) {
  PackShape shape = {Formula::of_value({pack.source}, pack.shape), Formula::of_epilogue(problem.step.stores)};
  const Views sources = gather({&shape.source});
  const Views views = gather({&shape.source, &shape.finish});
  add_axis(sources, 0, 1);
  collapse(views, 2, shape.output().layout.rank());
  remove_axes(sources, 0, 1);

  const int full = std::min(full_width(shape.source), full_width(shape.finish));
  const int width = whole_width(problem.program, shape.output(), full);
  const bool has_offsets = shape.output().layout.shape[0] > kMostSegmentsInOneLaunch;
  // Rows become indices even where no view spans them.
  const bool is_32_bits = fits_32_bits(views) && pack.shape[0] < (Int{1} << 30);
  const Tuning best = {width, std::min(chunks_in_flight(shape.source.inputs, width, 64), 4), has_offsets,
                       is_32_bits};
  return {build(problem.program, pack, shape, best,
                has_offsets ? "with this many segments, a first launch finds where they start"
                            : "with few segments, each block adds up the lengths before its own"),
          build(problem.program, pack, shape, {1, 1, true, false}, kGeneralReason)};
}

}  // namespace kiln
