#include "runtime/kernels/reduction/reduce_splits.hpp"

namespace kiln {
namespace {

int states_at_once(int state_bytes, bool is_general) {
  // Every prewarm compiles the general kernel, which seldom runs.
  if (is_general) return 1;
  return state_bytes > 16 ? 2 : 4;
}

}  // namespace

ReduceSplits::ReduceSplits(const Layout& states, Int splits, int state_bytes, const Batching& reading,
                           bool is_general)
    : slots_(insert_axis(states, 1)),
      batching_{.threads = reading.threads,
                .unroll = reading.folds_item_by_item ? 1 : states_at_once(state_bytes, is_general)},
      state_bytes_(state_bytes) {
  const int threads = reading.threads;
  slots_.shape[1] = splits;
  const auto first_kept = slots_.shape.begin() + 2;
  rows_ = {{first_kept, slots_.shape.end()}, {slots_.shape.begin(), first_kept}, true};
  const auto lanes = static_cast<int>(
      std::min<Int>(ceil_power_of_two(ceil_div(items_per_row(rows_, batching_), batching_.unroll)), threads));

  // Neighbouring threads read neighbouring slots: those of one result, if they fill a cache line, or if the
  // order must not depend on the size of a state.
  const bool is_by_result =
      reading.folds_item_by_item || std::min<Int>(lanes, splits) * slot_bytes(state_bytes) >= kCacheLine;
  const int side_by_side = is_by_result ? 1 : threads / lanes;
  mapping_ = {side_by_side, side_by_side, lanes};
  row_stride_ = is_by_result ? splits : 1;
  for (Int& stride : slots_.strides) stride *= row_stride_;
  slots_.strides[1] = is_by_result ? 1 : product_of(states.shape);
}

void ReduceSplits::describe(LaunchBuilder& builder, const Formula& epilogue, Int first_block) const {
  builder.define("kStatesAtOnce", batching_.unroll);
  builder.define("kResultRank", std::ssize(rows_.kept));
  builder.add_integer("sink.first_block", first_block);
  builder.add_integer("sink.row_stride", row_stride_);
  add_row_groups(builder, "sink.groups", rows_, batching_, mapping_);
  builder.add_mailbox("sink.mailbox", product_of(slots_.shape), state_bytes_);
  builder.add_tensor("sink.slots", {kPositions, i64, slots_});
  builder.add_formula("sink.epilogue.formula", "EpilogueFormula", epilogue, {1});
}

}  // namespace kiln
