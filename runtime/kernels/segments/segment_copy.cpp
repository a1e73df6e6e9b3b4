#include "runtime/kernels/segments/segment_copy.hpp"

#include "base/formatted.hpp"

namespace kiln {
namespace {

struct Policy {
  int threads;
  int width;
  int unroll;
  bool is_32_bits;
};

void add_launch(CandidateBuilder& candidate, const SegmentCopy& copy, const Starts& starts,
                const Policy& policy, const AddOwnFields& add_own_fields) {
  const Dims& extents = copy.output().layout.shape;
  const Int blocks = ceil_div(product_of(extents) / policy.width, Int{policy.threads} * policy.unroll);
  LaunchBuilder builder(candidate, copy.template_path, policy.threads);
  builder.note_choice("width", policy.width);
  builder.note_choice("unroll", policy.unroll);
  builder.define_index(policy.is_32_bits);
  builder.define_type("Value", copy.value);
  builder.define("kRank", std::ssize(extents));
  builder.define("kWidth", policy.width, "elements in a chunk: what one aligned store can write");
  builder.define("kUnroll", policy.unroll, "chunks a thread: more only where the output fills the card");
  builder.add_space("space", extents, policy.width);
  add_own_fields(builder, starts);
  starts.add_to(builder, policy.threads, blocks);
  builder.add_formula("source", "Source", copy.source, {copy.loads_singly ? 1 : policy.width});
  builder.add_formula("epilogue.formula", "EpilogueFormula", copy.epilogue, {policy.width});
  builder.finish({name_of(copy.output().dtype)}, blocks);
}

Policy policy_for(const Problem& problem, const SegmentCopy& copy, const Starts& starts, bool is_32_bits) {
  constexpr int kThreads = 128;
  constexpr int kBytesInFlight = 64;
  // An element that is loaded singly takes a register of its own.
  const int full =
      std::min({full_width(copy.source), full_width(copy.epilogue), copy.loads_singly ? 8 : kWidestAccess});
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
      !problem.is_general && fits_32_bits(copy.segments, views_in({&copy.source, &copy.epilogue}));
  CandidateBuilder candidate(problem);
  const Starts starts(candidate, copy.segments, Starts::Offsets::as_given, is_32_bits);
  Policy policy =
      problem.is_general ? Policy{128, 1, 1, false} : policy_for(problem, copy, starts, is_32_bits);
  policy.threads = problem.variation.block(policy.threads);
  policy.unroll = Variation::apply(problem.variation.loads, policy.unroll);
  add_launch(candidate, copy, starts, policy, add_own_fields);
  return {candidate.finish(problem.is_general ? kGeneralReason
                                              : formatted("the output allows chunks of {}", policy.width))};
}

}  // namespace kiln
