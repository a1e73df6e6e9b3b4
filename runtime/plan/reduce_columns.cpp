#include <numeric>

#include "runtime/plan/reduce.hpp"

namespace kiln {

ReductionTuning tune_columns(const Program& program, const ReductionShape& shape, const Target& target) {
  constexpr int kBytesInFlight = 128;
  int width = power_of_two_in(shape.kept.back(), source_width(program, shape, shape.kept_rank() - 1));
  const Int rows = element_count(shape.reduced);
  const auto unroll = static_cast<int>(
      std::min<Int>(chunks_in_flight(shape.source.inputs, width, kBytesInFlight), ceil_power_of_two(rows)));
  // A small reduction takes as long as one thread does, so narrower chunks finish sooner.
  while (rows <= unroll && width > 2 && element_count(shape.kept) / width < target.saturating_threads()) {
    width /= 2;
  }
  const Int columns = element_count(shape.kept) / width;

  // Lanes take threads away from columns, and fewer than 8 neighbouring chunks waste part of a cache line.
  constexpr int kMostThreads = 256;
  const Int most_lanes = std::min(kMostThreads / std::min<Int>(ceil_power_of_two(columns), 8),
                                  ceil_power_of_two(ceil_div(rows, unroll)));
  const Int wanted_lanes =
      std::max(ceil_div(target.saturating_threads(), columns), ceil_div(rows, unroll * kLongestChain));
  const auto lanes = static_cast<int>(std::min(ceil_power_of_two(wanted_lanes), most_lanes));
  // Threads that share nothing spread over more SMs in small blocks.
  return {true, lanes == 1 ? 128 : kMostThreads, width, unroll, lanes, columns, rows};
}

void describe_columns(LaunchBuilder& builder, ReductionShape& shape, const ReductionTuning& tuning) {
  Dims order(shape.kept.size() + shape.reduced.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::rotate(order, order.begin() + shape.kept_rank());
  reorder(gather({&shape.source}), order);
  builder.add_space(shape.kept, tuning.width);
  builder.add_space(shape.reduced);
}

}  // namespace kiln
