// A product by segments runs the kernels of any other, on tiles that a first launch lists.
#include "runtime/kernels/gemm/gemm.hpp"
#include "runtime/kernels/segments/segments.hpp"

namespace kiln {
namespace {

void add_tile_list(LaunchBuilder& builder, const std::string& field, const View& list, int height) {
  builder.add_tensor(field + ".words", {list.buffer, list.dtype, {{}, {}, list.layout.offset}});
  builder.add_divisor(field + ".height", height);
  builder.add_divisor(field + ".group_height", kRasterRows / height);
}

// Each segment that is not empty may end in a short one, and so may the spare rows on both sides.
Int most_rows_of_tiles(const Segments& segments, int height) {
  return (segments.rows / height) + std::min(segments.count + 2, segments.rows);
}

View list_tiles(CandidateBuilder& candidate, const Segments& segments, int height) {
  constexpr Int kWordsPerGroup = 4;
  // A thread writes all of its block's share of one segment.
  constexpr Int kGroupsPerBlock = 16;
  const Problem& problem = candidate.problem();
  // A round takes a segment for each thread.
  const int threads = !problem.is_general && segments.count <= 128 ? 128 : 1024;
  const Int blocks = std::clamp<Int>(segments.rows / height / kGroupsPerBlock, 1, problem.target.nominal_sms);
  View list = candidate.scratch(i64, {most_rows_of_tiles(segments, height) + 1, kWordsPerGroup});
  LaunchBuilder builder(candidate, "gemm/list_tiles", threads);
  builder.define_index(false);
  builder.define_type("Lengths", "kiln::" + add_lengths(builder, "lengths", segments));
  add_tile_list(builder, "list", list, height);
  builder.add_integer("blocks", blocks);
  builder.finish({name_of(segments.bounds.dtype)}, blocks);
  return list;
}

}  // namespace

Int ProductShape::most_tiles(int tile_m, int tile_n) const {
  return segments ? most_rows_of_tiles(*segments, tile_m) * ceil_div(n * parts_of_b(), tile_n)
                  : tiles(tile_m, tile_n);
}

void add_grouped_tile_scheduler(LaunchBuilder& builder, const ProductShape& shape, int height, int width) {
  const View list = list_tiles(builder.candidate(), *shape.segments, height);
  builder.define_type("Scheduler", "GroupedTileScheduler");
  add_tile_list(builder, "product.tiles.list", list, height);
  builder.add_integer("product.tiles.width", width / shape.parts_of_b());
  builder.add_divisor("product.tiles.across", ceil_div(shape.n * shape.parts_of_b(), width));
}

}  // namespace kiln
