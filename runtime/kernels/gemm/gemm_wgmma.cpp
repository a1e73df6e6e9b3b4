#include <array>

#include "base/formatted.hpp"
#include "runtime/kernels/gemm/estimates.hpp"
#include "runtime/kernels/tensor_map.hpp"

namespace kiln {
namespace {

constexpr auto kTiles =
    std::to_array<Pipeline>({{128, 256}, {128, 192}, {128, 128, 2}, {64, 128, 2}, {128, 64, 2}, {64, 64, 2}});

// A pair of these fetches a fifth fewer rows than one of 128x256, which counts where rows are slow to fetch.
constexpr Pipeline kTileOfStraddlingRows = {256, 128};

// Such a product streams B, and wide tiles fetch A the least beside it.
constexpr Pipeline kTileOfShortSegments = {64, 256};

// Promotion takes another tile_n / 2 registers, and needs two warpgroups at work to keep the tensor cores
// busy.
constexpr auto kPromotingTiles = std::to_array<Pipeline>({{256, 128}, {128, 128}, {128, 64}});

// For each warp: two boxes, or 16 rows by 64 columns of f32.
constexpr int kStagingBytes = 4096;

// The formula is unrolled over all of a thread's accumulators, and loads only two elements at a time. That
// suits little work on vectors.
bool suits_boxes(const Program& program, const ProductShape& shape) {
  constexpr int kMostWork = 8;
  constexpr std::size_t kMostInputs = 2;
  const Formula& epilogue = shape.epilogue;
  const View& output = epilogue.outputs.front();
  const auto is_vector = [](const View& input) {
    const Dims strides = apparent_layout(input).strides;
    return strides.back() == 0 || strides.end()[-2] == 0;
  };
  const auto is_light = [](std::string_view name) {
    return name == "add" || name == "subtract" || name == "multiply" || name == "multiply_add" ||
           name == "maximum" || name == "minimum" || name == "relu";
  };
  const int size = size_of(output.dtype);
  return !shape.second && shape.row_fold == nullptr && epilogue.outputs.size() == 1 &&
         (size == 2 || size == 4) && shape.n * size % kWidestAccess == 0 &&
         fits_tensor_map(program, output) && epilogue.work <= kMostWork &&
         std::ranges::all_of(epilogue.functions, is_light) && epilogue.inputs.size() <= kMostInputs &&
         std::ranges::all_of(epilogue.inputs, is_vector);
}

void add_chunked_epilogue(LaunchBuilder& builder, const Program& program, const ProductShape& shape) {
  const Formula& epilogue = shape.epilogue;
  const int width = whole_width(program, epilogue.outputs.front(), std::min(full_width(epilogue), 8));
  builder.define_type("Writer", "ChunkWriter<Config>");
  builder.define("kWidth", width);
  builder.define("kUnroll",
                 std::max(epilogue_unroll(shape, width, 32 / shape.parts_of_b() / width), 2 / width));
  builder.add_formula("product.epilogue.formula", "EpilogueFormula", epilogue, {width});
}

// Plane p is the rows that end at row p. Those before the first are never written.
View sliding_planes(View view, Int rows) {
  Layout& layout = view.layout;
  const Int stride = layout.shape[1] > 1 ? layout.strides[1] : layout.shape[2];
  layout = {
      {layout.shape[1] + 1, rows, layout.shape[2]}, {stride, stride, 1}, layout.offset - (rows * stride)};
  return view;
}

void add_boxed_epilogue(LaunchBuilder& builder, const ProductShape& shape) {
  constexpr int kRowsPerWarp = 16;
  builder.define_type("Writer", "BoxWriter<Config>");
  builder.add_formula("product.epilogue.formula", "EpilogueFormula", shape.epilogue,
                      [&](const std::string& field, const View& view) {
                        if (&view != shape.epilogue.outputs.data()) {
                          return builder.add_operand(field, view, {2});
                        }
                        builder.add_tensor_map(shape.segments ? sliding_planes(view, kRowsPerWarp) : view,
                                               kRowsPerWarp);
                        builder.add_tensor(field + ".planes", planes_of(view));
                        return formatted("Boxed<{}, {}>", name_of(view.dtype), shape.batches.size());
                      });
}

Candidate build(const Problem& problem, const ProductShape& shape, Pipeline pipeline, double microseconds) {
  constexpr int kMostStages = 8;
  const Program& program = problem.program;
  const int staging_bytes = pipeline.consumer_warps() * kStagingBytes;
  pipeline.stages =
      std::min((problem.target.shared_bytes - staging_bytes) / pipeline.stage_bytes(), kMostStages);
  const int shared_bytes = staging_bytes + (pipeline.stages * pipeline.stage_bytes());

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "gemm/gemm_wgmma", (pipeline.consumer_warps() + 4) * kWarpSize);
  builder.set_blocks_per_sm(1);
  builder.set_cluster(pipeline.cluster_size);
  builder.make_persistent();
  builder.define("kStagingBytes", kStagingBytes);
  // The tile scheduler counts clusters.
  ProductShape scheduled = shape;
  if (pipeline.pairs_matrices(shape)) scheduled.batches.back() /= 2;
  const int abreast = pipeline.tiles_abreast(shape);
  begin_product(builder, scheduled, pipeline.tile_m, pipeline.tile_n, abreast);
  if (shape.row_fold != nullptr) {
    builder.define_type("Writer", "StripWriter<Config>");
    add_reducing_epilogue(builder, shape);
  } else if (suits_boxes(program, shape)) {
    add_boxed_epilogue(builder, shape);
  } else {
    add_chunked_epilogue(builder, program, shape);
  }
  add_mainloop(builder, shape, pipeline, shared_bytes);
  builder.add_integer("is_paired", pipeline.cluster_size - 1);
  builder.add_integer("pairs_matrices", pipeline.cluster_size - abreast);

  const Int tiles = pipeline.tiles(shape);
  const Int most_blocks =
      scheduled.most_tiles(pipeline.tile_m, pipeline.tile_n * abreast) * pipeline.cluster_size;
  const std::string tile = formatted("{}x{}", pipeline.tile_m, pipeline.tile_n);
  builder.finish({shape.element_name(), tile}, most_blocks, shared_bytes);
  return candidate.finish(formatted("wgmma on {}, which give the busiest SM {} of them", pipeline.text(),
                                    ceil_div(tiles, problem.target.nominal_sms)),
                          microseconds);
}

}  // namespace

Candidates plan_gemm_wgmma(const Problem& problem, const ProductShape& shape, Offer offer) {
  std::vector<Pipeline> tiles(kTiles.begin(), kTiles.end());
  if (shape.segments) tiles.push_back(kTileOfShortSegments);
  if (!shape.segments && shape.m > 128 && straddles_lines(shape.b)) tiles.push_back(kTileOfStraddlingRows);
  if (promotes(shape)) tiles.assign(kPromotingTiles.begin(), kPromotingTiles.end());
  const bool has_light_epilogue = shape.row_fold != nullptr || suits_boxes(problem.program, shape);
  std::vector<std::pair<double, Pipeline>> estimated;
  for (Pipeline pipeline : tiles) {
    // Stretches keep to few shapes of tile, since they add to the kernels that a varying M needs.
    const bool suits_stretches = std::min(pipeline.tile_m, pipeline.tile_n) == 128 && pipeline.tile_n != 192;
    if (!pipeline.suits(shape) || (shape.stretch > 0 && !suits_stretches)) continue;
    for (; pipeline.cluster_size <= std::min(problem.target.most_cluster_blocks(), 2);
         ++pipeline.cluster_size) {
      if (pipeline.tiles_abreast(shape) == 2 && shape.n * shape.parts_of_b() <= pipeline.tile_n) break;
      estimated.emplace_back(persistent_microseconds(shape, pipeline, has_light_epilogue, problem.target),
                             pipeline);
    }
  }
  if (offer == Offer::best && !estimated.empty()) {
    estimated = {std::ranges::min(estimated, {}, &std::pair<double, Pipeline>::first)};
  }
  Candidates candidates;
  for (const auto& [microseconds, pipeline] : estimated) {
    candidates.push_back(build(problem, shape, pipeline, microseconds));
  }
  return candidates;
}

}  // namespace kiln
