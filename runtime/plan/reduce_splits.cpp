#include "runtime/plan/reduce_splits.hpp"

namespace kiln {
namespace {

int states_at_once(int state_bytes, bool is_general) {
  // Every prewarm compiles the general kernel, which seldom runs.
  if (is_general) return 1;
  return state_bytes > 16 ? 2 : 4;
}

}  // namespace

ReduceSplits::ReduceSplits(const Layout& states, Int splits, int state_bytes, int threads, bool is_general)
    : boxes_(insert_axis(states, 1)),
      batching_{.threads = threads, .unroll = states_at_once(state_bytes, is_general)},
      box_bytes_(box_bytes(state_bytes)) {
  boxes_.shape[1] = splits;
  const auto first_kept = boxes_.shape.begin() + 2;
  rows_ = {{first_kept, boxes_.shape.end()}, {boxes_.shape.begin(), first_kept}, true};
  const auto lanes = static_cast<int>(
      std::min<Int>(ceil_power_of_two(ceil_div(step_count(rows_, batching_), batching_.unroll)), threads));

  // Neighbouring threads read neighbouring boxes: those of one result, if they fill a cache line.
  const bool is_by_result = std::min<Int>(lanes, splits) * box_bytes_ >= kCacheLine;
  const int side_by_side = is_by_result ? 1 : threads / lanes;
  seating_ = {side_by_side, side_by_side, lanes};
  row_stride_ = is_by_result ? splits : 1;
  for (Int& stride : boxes_.strides) stride *= row_stride_;
  boxes_.strides[1] = is_by_result ? 1 : product_of(states.shape);
}

void ReduceSplits::describe(LaunchBuilder& builder, const Formula& finish, Int first_block) const {
  builder.define("kStatesAtOnce", batching_.unroll);
  builder.define("kResultRank", std::ssize(rows_.kept));
  builder.add_integer(first_block);
  builder.add_integer(row_stride_);
  add_teams(builder, rows_, batching_, seating_);
  builder.add_post();
  builder.add_tensor({kPositions, i64, boxes_});
  builder.add_formula("Finish", finish, {1});
}

}  // namespace kiln
