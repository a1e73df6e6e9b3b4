// Picks between the row and the column kernel, and splits a reduction that is too long for one launch.
#include "runtime/plan/reduce.hpp"

#include <cstdlib>

#include "runtime/plan/planners.hpp"

namespace kiln {
namespace {

Dims part_of(const Dims& dims, int begin, int count) {
  return {dims.begin() + begin, dims.begin() + begin + count};
}

ReductionShape collapsed_shape(const Step& step, const Reduction& reduction) {
  ReductionShape shape = {reduction.reducer,
                          reduction.accumulator,
                          {},
                          {},
                          Formula(reduction.source, reduction.shape),
                          Formula(step.formula, step.output.layout.shape),
                          step.output,
                          false};
  const Views results = gather({&shape.finish}, {&shape.output});
  const Views views = gather({&shape.source}, results);
  Dims order;
  Dims reduced;
  for (int axis = 0; axis < std::ssize(reduction.shape); ++axis) {
    (reduction.reduced[axis] ? reduced : order).push_back(axis);
    if (reduction.reduced[axis]) add_axis(results, axis, reduction.shape[axis]);
  }
  if (const View* input = dominant(shape.source.inputs)) {
    sort_by_stride(order, *input);
    sort_by_stride(reduced, *input);
  }
  const auto kept_axes = static_cast<int>(order.size());
  order.insert(order.end(), reduced.begin(), reduced.end());
  reorder(views, order);

  const int reduced_rank = collapse(views, kept_axes, static_cast<int>(order.size()));
  const int kept_rank = collapse(views, 0, kept_axes);
  shape.kept = part_of(shape.output.layout.shape, 0, kept_rank);
  shape.reduced = part_of(shape.output.layout.shape, kept_rank, reduced_rank);
  shape.is_32_bits = fits_32_bits(views);
  remove_axes(results, kept_rank, kept_rank + reduced_rank);
  add_axis(results, 0, 1);
  return shape;
}

bool has_fastest_axis_kept(const ReductionShape& shape) {
  const View* input = dominant(shape.source.inputs);
  if (input == nullptr) return false;
  const Int kept_stride = std::abs(input->layout.strides[shape.kept_rank() - 1]);
  const Int reduced_stride = std::abs(input->layout.strides.back());
  return kept_stride != 0 && (reduced_stride == 0 || kept_stride < reduced_stride);
}

ReductionTuning best_tuning(const Problem& problem, const ReductionShape& shape) {
  return has_fastest_axis_kept(shape) ? tune_columns(problem.program, shape, problem.target)
                                      : tune_rows(problem.program, shape);
}

// The loads that each split feeds a team with.
Int split_length(const ReductionTuning& tuning, const Target& target) {
  // A second launch costs about as much as waiting for this many batches.
  constexpr Int kBatchesPerLaunch = 4;
  const Int batch = Int{tuning.lanes} * tuning.unroll;
  const Int batches = std::max<Int>(ceil_div(tuning.length, batch), 1);
  const Int splits_to_saturate = std::max<Int>(target.saturating_threads() / tuning.lanes / tuning.teams, 1);
  if (batches <= kBatchesPerLaunch) return batches * batch;
  return std::min(ceil_div(batches, splits_to_saturate), kLongestChain) * batch;
}

Launch build(const Program& program, ReductionShape shape, const ReductionTuning& tuning, Int per_split,
             Int splits) {
  const Int blocks_per_split = ceil_div(tuning.teams, tuning.threads / tuning.lanes);
  LaunchBuilder builder(program, tuning.by_columns ? "reduce_columns" : "reduce_rows", tuning.threads);
  builder.define_index(shape.is_32_bits);
  builder.define_type("Reducer", shape.reducer + "<" + std::string(name_of(shape.accumulator)) + ">");
  builder.define("kKeptRank", shape.kept_rank());
  builder.define("kReducedRank", shape.reduced_rank());
  builder.define("kWidth", tuning.width);
  builder.define("kUnroll", tuning.unroll);
  builder.define("kLanes", tuning.lanes);
  if (tuning.by_columns) {
    describe_columns(builder, shape, tuning);
  } else {
    describe_rows(builder, shape, tuning);
  }
  builder.add_divisor(blocks_per_split);
  builder.add_integer(per_split);
  builder.add_formula("Source", shape.source, tuning.width);
  builder.add_epilogue(shape.finish, shape.output, tuning.by_columns ? tuning.width : 1);

  std::string reducer = shape.reducer;
  reducer[0] += 'a' - 'A';
  const View* input = dominant(shape.source.inputs);
  return builder.finish({reducer, name_of(input != nullptr ? input->dtype : shape.source.type)},
                        blocks_per_split * splits);
}

// Splits write partial results to scratch, and another reduction combines them, always in the same order.
Candidate plan_stages(const Problem& problem, ReductionShape shape, ReductionTuning tuning,
                      std::string reason) {
  Candidate candidate = {std::move(reason), {}};
  while (true) {
    const Int per_split = split_length(tuning, problem.target);
    const Int splits = std::max<Int>(ceil_div(tuning.length, per_split), 1);
    if (splits == 1) {
      candidate.launches.push_back(build(problem.program, shape, tuning, per_split, 1));
      return candidate;
    }

    const int size = size_of(shape.accumulator);
    const Int results = element_count(shape.kept);
    View partials = {kScratchBuffer, shape.accumulator, insert_axis(contiguous_layout(shape.kept), 0)};
    partials.layout.shape[0] = splits;
    partials.layout.strides[0] = results;
    partials.layout.offset = candidate.scratch_bytes / size;
    candidate.scratch_bytes += round_up(splits * results * size, 256);

    ReductionShape stage = shape;
    stage.finish = Formula(make_node({.form = Node::Form::result, .type = shape.accumulator}), {});
    stage.output = partials;
    candidate.launches.push_back(build(problem.program, stage, tuning, per_split, splits));

    Dims split_last(partials.layout.shape.size());
    for (int i = 0; i < shape.kept_rank(); ++i) split_last[i] = i + 1;
    partials.layout = permute(partials.layout, split_last);
    shape.source = Formula(load_node({kScratchBuffer, shape.accumulator, {}}), {});
    shape.source.inputs = {partials};
    shape.reduced = {splits};
    if (results == 1) shape.source.inputs[0].layout.strides[0] = 0;
    tuning = best_tuning(problem, shape);
  }
}

}  // namespace

int source_width(const Program& program, ReductionShape shape, int axis) {
  constexpr int kMostAccumulatorBytes = 64;
  const View* input = dominant(shape.source.inputs);
  if (input == nullptr) return 1;
  return std::min({full_width(gather({&shape.source})), vector_width(program, *input, axis),
                   kMostAccumulatorBytes / size_of(shape.accumulator)});
}

Candidates plan_reduction(const Problem& problem, const Reduction& reduction) {
  const ReductionShape shape = collapsed_shape(problem.step, reduction);
  const ReductionTuning best = best_tuning(problem, shape);
  ReductionShape general = shape;
  general.is_32_bits = false;
  return {
      plan_stages(problem, shape, best,
                  best.by_columns
                      ? "the input's fastest axis is kept, so neighbouring threads own neighbouring results"
                      : "the input's fastest axis is reduced, so neighbouring threads share a result"),
      plan_stages(problem, general, general_rows(general),
                  "a warp for each result suits any size and alignment")};
}

}  // namespace kiln
