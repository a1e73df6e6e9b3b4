#include <fmt/format.h>

#include "runtime/plan/pipeline.hpp"

namespace kiln {
namespace {

// It spreads a warp's transposing stores over the banks.
constexpr int kPadding = 4;

struct Sharing {
  Pipeline pipeline;
  bool is_swapped;
  int splits;
  int blocks_per_sm;
};

Choice choice_for(const Problem& problem, const ProductShape& shape, Sharing sharing) {
  constexpr int kMostStages = 16;
  constexpr int kReservedBytes = 1024;
  Pipeline& pipeline = sharing.pipeline;
  const Int steps = ceil_div(step_count(shape), sharing.splits);
  const int room = ((problem.target.shared_bytes + kReservedBytes) / sharing.blocks_per_sm) - kReservedBytes;
  pipeline.stages = std::min(room / pipeline.stage_bytes(), kMostStages);
  const int shared_bytes = pipeline.stages * pipeline.stage_bytes();
  const int width = power_of_two_in(sharing.is_swapped ? shape.m : shape.n, 4);

  LaunchBuilder builder(problem.program, "gemm_split_k", (pipeline.groups() * 128) + kWarpSize);
  builder.set_blocks_per_sm(pipeline.sums_per_thread() * (promotes(shape) ? 2 : 1) > 64 ? 1 : 2);
  builder.set_cluster(sharing.splits);
  builder.define("kIsSwapped", sharing.is_swapped ? 1 : 0);
  builder.define("kPadding", kPadding);
  builder.define("kWidth", width);
  builder.define("kUnroll", epilogue_unroll(shape, width, std::clamp(pipeline.sums_per_thread() / width / 2, 1, 8)));
  begin_product(builder, shape, pipeline.tile_m, pipeline.tile_n);
  builder.add_formula("Finish", shape.finish, {width});
  add_feed(builder, shape, pipeline, shared_bytes);
  builder.add_divisor(sharing.splits);

  const Int blocks = pipeline.tiles(shape) * sharing.splits;
  const Int sms = problem.target.nominal_sms;
  const double time = static_cast<double>(ceil_div(blocks, sms) * steps) * step_microseconds(shape, pipeline, std::min(blocks, sms));
  const std::string tile = fmt::format("{}x{}", pipeline.tile_m, pipeline.tile_n);
  return {2 + (pipeline.sums_per_thread() / 32.0) + std::max(time, reading_microseconds(shape)),
          {fmt::format("wgmma on {}{}, with K in {} parts", sharing.is_swapped ? "swapped operands and " : "", pipeline.text(), sharing.splits),
           {builder.finish({shape.element_name(), tile}, blocks, shared_bytes)}}};
}

}  // namespace

Choices plan_gemm_split_k(const Problem& problem, const ProductShape& shape) {
  const bool is_swapped = shape.m < shape.n;
  ProductShape oriented = shape;
  if (is_swapped) {
    std::swap(oriented.a, oriented.b);
    std::swap(oriented.m, oriented.n);
  }
  const int narrowest = is_k_major(oriented.b) ? 8 : 64;
  const int widest = static_cast<int>(std::clamp<Int>(ceil_power_of_two(oriented.n), narrowest, 128));
  const Int sms = problem.target.nominal_sms;
  Choices choices;
  std::vector<Pipeline> pipelines = {{64, widest}};
  if (widest == 128) pipelines.insert(pipelines.end(), {{64, 64}, {128, 128}});
  {
    for (const Pipeline& pipeline : pipelines) {
      for (const int splits : {1, 2, 3, 4, 5, 6, 8}) {
        const Int blocks = pipeline.tiles(oriented) * splits;
        if (splits > step_count(shape) || blocks > (splits > 1 ? 2 : 16) * sms) continue;
        if (blocks < 40 && splits < 4) continue;
        for (const int per_sm : {1, 2}) {
          if (per_sm == 1 && blocks > sms) continue;
          choices.push_back(choice_for(problem, oriented, {pipeline, is_swapped, splits, per_sm}));
        }
      }
    }
  }
  return choices;
}

}  // namespace kiln
