#include "runtime/kernels/segments/segments.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 4;

// A block reads this many lengths before its own sooner than another launch would start.
constexpr Int kMostEarlier = 8192;

// So that the last of them reads the totals in one batch.
constexpr Int kMostBlocks = Int{2} * kThreads * kPerThread;

struct Grid {
  const Segments& segments;
  bool is_32_bits;
  Int stretch;
  Int blocks;
};

void add_launch(CandidateBuilder& candidate, const Grid& grid, const Segments& earlier, Int earlier_per_block,
                const View& output, bool writes_totals) {
  LaunchBuilder builder(candidate, "segments/segment_offsets", kThreads);
  builder.define_index(grid.is_32_bits);
  builder.define("kPerThread", kPerThread);
  builder.define("kWritesTotals", writes_totals ? 1 : 0);
  builder.define_type("Lengths", "kiln::" + add_lengths(builder, "lengths", grid.segments));
  builder.define_type("Earlier", "kiln::" + add_lengths(builder, "earlier", earlier));
  builder.add_integer("stretch", grid.stretch);
  builder.add_integer("earlier_per_block", earlier_per_block);
  builder.add_tensor("output", output);
  builder.finish({writes_totals ? "totals" : "starts", name_of(grid.segments.bounds.dtype)}, grid.blocks);
}

}  // namespace

View write_offsets(CandidateBuilder& candidate, const Segments& segments, bool is_32_bits) {
  const Int entries = segments.count + 1;
  const Int stretch = round_up(ceil_div(entries, kMostBlocks), Int{kThreads} * kPerThread);
  const Grid grid = {segments, is_32_bits, stretch, ceil_div(entries, stretch)};
  View offsets = candidate.scratch(is_32_bits ? i32 : i64, {entries});
  if (!candidate.problem().is_general && segments.count <= kMostEarlier) {
    add_launch(candidate, grid, segments, stretch, offsets, false);
  } else {
    const View totals = candidate.scratch(offsets.dtype, {grid.blocks});
    add_launch(candidate, grid, segments, 0, totals, true);
    add_launch(candidate, grid, {totals, false, grid.blocks, segments.rows}, 1, offsets, false);
  }
  return offsets;
}

Candidate plan_length_check(const Problem& problem, const std::vector<Segments>& all) {
  CandidateBuilder candidate(problem);
  for (const Segments& segments : all) write_offsets(candidate, segments, false);
  return candidate.finish("there is nothing to write, but the lengths are checked");
}

}  // namespace kiln
