#include "runtime/plan/segments.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;
constexpr int kPerThread = 4;

// A block reads this many lengths before its own sooner than another launch would start.
constexpr Int kMostEarlier = 8192;

// So that the last of them reads the totals in one batch.
constexpr Int kMostBlocks = Int{2} * kThreads * kPerThread;

struct Scan {
  const Segments& segments;
  bool is_32_bits;
  Int stretch;
  Int blocks;
};

Launch build(const Problem& problem, const Scan& scan, const Segments& earlier, Int earlier_per_block,
             const View& output, bool writes_totals) {
  LaunchBuilder builder(problem, "segment_offsets", kThreads);
  builder.define_index(scan.is_32_bits);
  builder.define("kPerThread", kPerThread);
  builder.define("kWritesTotals", writes_totals ? 1 : 0);
  builder.define_type("Lengths", "kiln::" + add_lengths(builder, scan.segments));
  builder.define_type("Earlier", "kiln::" + add_lengths(builder, earlier));
  builder.add_integer(scan.stretch);
  builder.add_integer(earlier_per_block);
  builder.add_tensor(output);
  return builder.finish({writes_totals ? "totals" : "starts", name_of(scan.segments.bounds.dtype)},
                        scan.blocks);
}

}  // namespace

View written_offsets(const Segments& segments, bool is_32_bits) {
  return {kLateScratch, is_32_bits ? i32 : i64, contiguous_layout({segments.count + 1})};
}

void write_offsets_first(const Problem& problem, const Segments& segments, bool is_32_bits,
                         Candidate& candidate) {
  const View offsets = written_offsets(segments, is_32_bits);
  const Int entries = segments.count + 1;
  const Int stretch = round_up(ceil_div(entries, kMostBlocks), Int{kThreads} * kPerThread);
  const Scan scan = {segments, is_32_bits, stretch, ceil_div(entries, stretch)};
  const View totals = {kLateScratch, offsets.dtype, {{scan.blocks}, {1}, entries}};
  std::vector<Launch> first;
  if (!problem.is_general && segments.count <= kMostEarlier) {
    first = {build(problem, scan, segments, stretch, offsets, false)};
  } else {
    first = {build(problem, scan, segments, 0, totals, true),
             build(problem, scan, {totals, false, scan.blocks, segments.rows}, 1, offsets, false)};
  }
  candidate.launches.insert(candidate.launches.begin(), first.begin(), first.end());
  settle_late_scratch(candidate, (entries + scan.blocks) * size_of(offsets.dtype));
}

}  // namespace kiln
