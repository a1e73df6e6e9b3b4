// A product by segments runs the kernels of any other, on tiles that a first launch lists.
#include "runtime/plan/gemm.hpp"
#include "runtime/plan/segments.hpp"

namespace kiln {
namespace {

void add_band_list(LaunchBuilder& builder, int height) {
  builder.add_tensor({kLateScratch, i64, {}});
  builder.add_divisor(height);
  builder.add_divisor(kBandRows / height);
}

// Each segment that is not empty may end in a short one, and so may the spare rows on both sides.
Int most_rows_of_tiles(const Segments& segments, int height) {
  return (segments.rows / height) + std::min(segments.count + 2, segments.rows);
}

}  // namespace

Int ProductShape::most_tiles(int tile_m, int tile_n) const {
  return segments ? most_rows_of_tiles(*segments, tile_m) * ceil_div(n, tile_n) : tiles(tile_m, tile_n);
}

void add_segment_order(LaunchBuilder& builder, const ProductShape& shape, int height, int width) {
  builder.define_type("Order", "SegmentOrder");
  add_band_list(builder, height);
  builder.add_integer(width);
  builder.add_divisor(ceil_div(shape.n, width));
}

void list_bands_first(const Problem& problem, const Segments& segments, Choice& choice) {
  // A round takes a segment for each thread.
  const int threads = !problem.is_general && segments.count <= 128 ? 128 : 1024;
  constexpr Int kBandBytes = 32;
  // A thread writes all of its block's share of one segment.
  constexpr Int kBandsPerBlock = 16;
  const Int bands = most_rows_of_tiles(segments, choice.tile_m);
  const Int blocks =
      std::clamp<Int>(segments.rows / choice.tile_m / kBandsPerBlock, 1, problem.target.nominal_sms);
  LaunchBuilder builder(problem, "segment_bands", threads);
  builder.define_index(false);
  builder.define_type("Lengths", "kiln::" + add_lengths(builder, segments));
  add_band_list(builder, choice.tile_m);
  builder.add_integer(blocks);
  std::vector<Launch>& launches = choice.candidate.launches;
  launches.insert(launches.begin(), builder.finish({name_of(segments.bounds.dtype)}, blocks));
  settle_late_scratch(choice.candidate, (bands + 1) * kBandBytes);
}

}  // namespace kiln
