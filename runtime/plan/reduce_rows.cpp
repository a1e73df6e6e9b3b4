#include "runtime/plan/reduce.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;

Int chunks_per_result(const ReductionShape& shape, int width) {
  return element_count(in_chunks(shape.reduced, width));
}

}  // namespace

ReductionTuning tune_rows(const Program& program, const ReductionShape& shape) {
  constexpr int kBytesInFlight = 64;
  const int last = shape.kept_rank() + shape.reduced_rank() - 1;
  const int width = width_for_rows(shape.reduced.back(), source_width(program, shape, last));
  const Int chunks = chunks_per_result(shape, width);
  const int unroll = chunks_in_flight(shape.source.inputs, width, kBytesInFlight);
  const auto lanes = static_cast<int>(std::min<Int>(ceil_power_of_two(ceil_div(chunks, unroll)), kThreads));
  return {false, kThreads, width, unroll, lanes, element_count(shape.kept), chunks};
}

ReductionTuning general_rows(const ReductionShape& shape) {
  return {false, kThreads, 1, 2, 32, element_count(shape.kept), chunks_per_result(shape, 1)};
}

void describe_rows(LaunchBuilder& builder, const ReductionShape& shape, const ReductionTuning& tuning) {
  builder.add_space(shape.kept);
  builder.add_space(shape.reduced, tuning.width);
}

}  // namespace kiln
