#include "runtime/plan/segment_copy.hpp"

#include "runtime/core/formatted.hpp"

namespace kiln {
namespace {

struct Tuning {
  int threads;
  int width;
  int unroll;
  bool is_32_bits;
};

Launch build(const Problem& problem, const SegmentCopy& copy, const Starts& starts, const Tuning& tuning,
             const AddOwnFields& add_own_fields) {
  const Dims& extents = copy.output().layout.shape;
  const Int blocks = ceil_div(product_of(extents) / tuning.width, Int{tuning.threads} * tuning.unroll);
  LaunchBuilder builder(problem, copy.family, tuning.threads);
  builder.define_index(tuning.is_32_bits);
  builder.define_type("Value", copy.value);
  builder.define("kRank", std::ssize(extents));
  builder.define("kWidth", tuning.width, "elements in a chunk: what one aligned store can write");
  builder.define("kUnroll", tuning.unroll, "chunks a thread: more only where the output fills the card");
  builder.add_space(extents, tuning.width);
  add_own_fields(builder, starts);
  starts.add_to(builder, tuning.threads, blocks);
  builder.add_formula("Source", copy.source, {copy.loads_singly ? 1 : tuning.width});
  builder.add_formula("Finish", copy.finish, {tuning.width});
  return builder.finish({name_of(copy.output().dtype)}, blocks);
}

Tuning tuning_for(const Problem& problem, const SegmentCopy& copy, const Starts& starts, bool is_32_bits) {
  constexpr int kThreads = 128;
  constexpr int kBytesInFlight = 64;
  // An element that is loaded singly takes a register of its own.
  const int full =
      std::min({full_width(copy.source), full_width(copy.finish), copy.loads_singly ? 8 : kWidestAccess});
  const int width = whole_width(problem.program, copy.output(), full);
  const int most_unroll = copy.loads_singly
                              ? std::max(chunks_in_flight(copy.source.inputs, 1, kBytesInFlight) / width, 1)
                              : chunks_in_flight(copy.source.inputs, width, kBytesInFlight);

  // A block that scans many lengths needs the threads for that, and data enough to repay it.
  if (starts.way() == Starts::Way::scanned && copy.segments.count > kThreads) {
    return {2 * kThreads, width, std::min(most_unroll, 4), is_32_bits};
  }
  const bool fills_card =
      product_of(copy.output().layout.shape) / width > Int{2} * kThreads * problem.target.nominal_sms;
  return {kThreads, width, std::min(most_unroll, fills_card ? 2 : 1), is_32_bits};
}

}  // namespace

Candidates plan_segment_copy(const Problem& problem, SegmentCopy& copy, const AddOwnFields& add_own_fields) {
  const bool is_32_bits =
      !problem.is_general && fits_32_bits(copy.segments, views_in({&copy.source, &copy.finish}));
  const Starts starts(problem, copy.segments, Starts::Offsets::as_given, is_32_bits);
  Tuning tuning =
      problem.is_general ? Tuning{128, 1, 1, false} : tuning_for(problem, copy, starts, is_32_bits);
  tuning.threads = problem.variation.block(tuning.threads);
  tuning.unroll = Variation::apply(problem.variation.loads, tuning.unroll);
  return {starts.before(
      build(problem, copy, starts, tuning, add_own_fields),
      problem.is_general ? kGeneralReason : formatted("the output allows chunks of {}", tuning.width))};
}

}  // namespace kiln
