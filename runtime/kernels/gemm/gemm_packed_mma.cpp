#include <array>

#include "base/formatted.hpp"
#include "runtime/kernels/gemm/decoder.hpp"
#include "runtime/kernels/gemm/estimates.hpp"
#include "runtime/kernels/tensor_map.hpp"

namespace kiln {
namespace {

// All the warps lie side by side, so that each weight is decoded once. With few rows, decoding sets the pace.
constexpr auto kTiles =
    std::to_array<PortableTile>({{16, 128, 0.3, 2}, {64, 128, 0.7, 1.5}, {128, 256, 0.9, 1}});

// A K block of codes is short, so it takes many to cover the memory's latency.
constexpr int kFewestStages = 3;
constexpr int kMostStages = 8;

std::optional<Candidate> build(const Problem& problem, const ProductShape& shape, const PortableTile& tile) {
  constexpr int kBlockK = 64;
  const Decoding& decoding = *shape.decoding;
  const int rows = tile.n / shape.parts_of_b();
  const int pitch = (kBlockK / decoding.codes_per_byte() / kWidestAccess | 1) * kWidestAccess;
  const auto stage_bytes =
      static_cast<int>((tile.m * kCacheLine) +
                       (shape.parts_of_b() *
                        round_up((rows * pitch) + shared_value_bytes(decoding, rows, kBlockK), kCacheLine)));
  const int room = problem.target.shared_bytes;
  const auto stages_in = [&](int bytes) {
    return std::min((bytes - entry_table_bytes(decoding)) / stage_bytes, kMostStages);
  };
  const int in_half = tile.m < 128 ? stages_in((room / 2) - 1024) : 0;
  const int stages = in_half > kFewestStages ? in_half : stages_in(room);
  const int staging_pitch = tile.n + 8;
  const int shared_bytes =
      std::max(entry_table_bytes(decoding) + (stages * stage_bytes), tile.m * staging_pitch * 4);
  if (stages < kFewestStages || shared_bytes > room) return std::nullopt;

  const int warps = tile.m == 16 ? 4 : 8;
  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "gemm/gemm_packed_mma", warps * kWarpSize);
  builder.set_blocks_per_sm(tile.m < 128 ? 2 : 1);
  add_strided_product(builder, shape, tile.m, tile.n);
  builder.define("kAlignedA", 1);
  builder.define("kWarpsM", 1);
  builder.define("kWarpsN", warps);
  builder.define("kStages", stages, "K blocks that are on their way into shared memory");
  builder.define("kStagingPitch", staging_pitch);
  add_decoder(builder, decoding, shape.b.dtype, shape.dtype);
  builder.add_tensor("planes", planes_of(shape.b));
  builder.finish({name_of(shape.dtype), formatted("{}x{}", tile.m, tile.n)}, shape.most_tiles(tile.m, tile.n),
                 shared_bytes);
  return finish_portable(candidate, shape, tile,
                         static_cast<double>(k_block_count(shape) + 4) / problem.target.costs->mma_results,
                         "codes are decoded for mma.sync");
}

}  // namespace

Candidates plan_gemm_packed_mma(const Problem& problem, const ProductShape& shape) {
  Candidates candidates;
  for (const PortableTile& tile : kTiles) {
    if (auto candidate = build(problem, shape, tile)) candidates.push_back(std::move(*candidate));
  }
  return candidates;
}

}  // namespace kiln
