// A product on Hopper whose B is packed: its codes are decoded in registers, on their way to the tensor
// cores.
//
// Only wgmma's first operand can come from registers, so the operands are swapped. The producer warpgroup has
// three roles: one warp has TMA fetch A, one the codes, and two work out what the groups of weights share.
// The blocks of a cluster share out K.
#pragma once

#include "gemm/cluster_epilogue.cuh"
#include "gemm/packed_consumers.cuh"

namespace kiln {

template <class Config>
struct GemmPacked {
  using Stages = PackedStages<Config>;
  using Tile = typename Product<Config>::Tile;
  using Consumer = typename Config::Consumer;
  using Ending = ClusterEpilogue<Config, Config::kTileM, Config::kTileN, true, Consumer::kCopies>;
  static constexpr int kBoxesOfA = Config::kBoxesOfA;
  static constexpr int kBlockK = Stages::kBlockK;
  static constexpr int kStageK = Stages::kStageK;
  static constexpr int kConsumerWarps = 4 * Config::kWarpgroups;
  static constexpr int kRowsPerPart = Config::kTileN / Config::kPartsOfB;

  // The block starts with an equal share of the registers for each thread.
  static constexpr bool kMovesRegisters = Config::kWarpgroups == 2;
  static constexpr int kProducerRegisters = Config::kBlocksPerSm == 1 ? 56 : 48;
  static constexpr int kConsumerRegisters = Config::kBlocksPerSm == 1 ? 224 : 96;

  Product<Config> product;
  Decoder<Config> decoder;
  Positions<int, Config::kBatchRank> planes_of_a, planes_of_b;
  i64 stages_of_a, stages_of_b;
  i64 shared_bytes;
  ClusterShares splits;

  // A block's part of K.
  struct Share {
    int begin, end;
  };

  KILN_DEVICE void run(const TensorMap* maps) const {
    const int warp = warp_index();
    if (warp == kConsumerWarps && elect_sync()) {
      for (int i = 0; i <= Config::kPartsOfB; ++i) prefetch_tensormap(maps[i]);
    }
    Stages stages{int(stages_of_a), int(stages_of_b), int(shared_bytes), splits.own()};
    if constexpr (Product<Config>::kIsBySegments) {
      pdl_wait(false);
      if (block_index() >= product.tiles.size()) return;
    }
    const Tile tile = product.tiles.locate(splits.own_cluster());
    const Share share = share_of(tile);
    finish_computing(u32(tile.row ^ tile.column) + share.begin + share.end);
    if (warp >= kConsumerWarps) {
      if constexpr (kMovesRegisters) setmaxnreg_dec<kProducerRegisters>();
      produce(stages, maps, tile, share, warp - kConsumerWarps);
      Ending::stand_by(splits);
    } else {
      if constexpr (kMovesRegisters) setmaxnreg_inc<kConsumerRegisters>();
      consume(stages, tile, share, warp);
    }
  }

  KILN_DEVICE Share share_of(const Tile& tile) const {
    const int first = int(product.first_k(tile));
    const int length = product.tiles.is_spare(block_index()) ? 0 : int(product.length_of_k(tile));
    const int count = int(u32(length + kStageK - 1) / kStageK);
    const auto start_of = [&](int split) {
      return first + minimum(splits.start_of_share(count, split) * kStageK, length);
    };
    return {start_of(splits.own()), start_of(splits.own() + 1)};
  }

  KILN_DEVICE void produce(Stages& stages, const TensorMap* maps, const Tile& tile, Share share,
                           int role) const {
    const int plane = planes_of_b.template load<1>(tile.batch)[0];
    if (Config::kHasShared && role >= 2) {
      prefetch_shared(plane * product.n, int(tile.column), share);
    }
    const auto stream_codes = [&] {
      if (elect_sync()) fetch_codes(stages, maps + 1, {0, int(tile.column), plane}, share);
    };
    if (Config::kReadsAhead && role == 1) read_ahead(stream_codes);
    pdl_wait(false);
    if (role == 0 && elect_sync()) fetch_a(stages, maps[0], tile, share);
    if (!Config::kReadsAhead && role == 1) stream_codes();
    if constexpr (Config::kHasShared) {
      if (role >= 2) work_out_shared(stages, plane * product.n, int(tile.column), share);
    }
  }

  KILN_DEVICE void fetch_a(Stages& stages, const TensorMap& map, const Tile& tile, Share share) const {
    const int plane = planes_of_a.template load<1>(tile.batch)[0];
#pragma unroll 1
    for (int k = share.begin; k < share.end; k += kBoxesOfA * kBlockK, stages.a.advance()) {
      stages.a.wait_until_empty();
      stages.a.expect(Stages::kBytesOfA);
#pragma unroll
      for (int box = 0; box < kBoxesOfA; ++box) {
        tma_load(stages.box_of_a(box), map, {k + box * kBlockK, int(tile.row), plane}, stages.a.barrier());
      }
    }
  }

  KILN_DEVICE static void fetch_codes(Stages& stages, const TensorMap* maps, Corner from, Share share) {
#pragma unroll 1
    for (int k = share.begin; k < share.end; k += kStageK, stages.b.advance()) {
      from.column = int(u32(k) / Decoder<Config>::kCodesPerByte);
      stages.b.wait_until_empty();
      stages.b.expect(Config::kTileN * kRowBytes);
#pragma unroll
      for (int part = 0; part < Config::kPartsOfB; ++part) {
        tma_load(stages.codes() + part * kRowsPerPart * kRowBytes, maps[part], from, stages.b.barrier());
      }
    }
  }

  // Once the codes stream, a load from memory waits in line behind them for microseconds.
  KILN_DEVICE void prefetch_shared(i64 first_of_matrix, int first_row, Share share) const {
    constexpr int kThreads = 32 * Stages::kSharingWarps;
    constexpr int kRunsPerSector = 16;
#pragma unroll 1
    for (int k = share.begin; k < share.end; k += kRunsPerSector * Config::kRun) {
#pragma unroll
      for (int part = 0; part < Config::kPartsOfB; ++part) {
#pragma unroll
        for (int row = thread_index() - 32 * (kConsumerWarps + 2); row < kRowsPerPart; row += kThreads) {
          decoder.prefetch_shared(part, first_of_matrix + minimum(first_row + row, int(product.n) - 1), k);
        }
      }
    }
  }

  // Neighbouring lanes take the runs of one row. A row beyond the edge repeats the last.
  KILN_DEVICE void work_out_shared(Stages& stages, i64 first_of_matrix, int first_row, Share share) const {
    constexpr int kRuns = Stages::Values::kRuns;
    constexpr int kRowsPerPass = 32 * Stages::kSharingWarps / kRuns;
    constexpr int kMostPasses = sizeof(typename Decoder<Config>::Shared) > 4 ? 8 : 16;
    constexpr int kAllPasses = (kRowsPerPart + kRowsPerPass - 1) / kRowsPerPass;
    constexpr int kPasses = kAllPasses < kMostPasses ? kAllPasses : kMostPasses;
    const u32 own = u32(thread_index()) % (32 * Stages::kSharingWarps);
#pragma unroll 1
    for (int k = share.begin; k < share.end; k += kStageK, stages.b.advance()) {
#pragma unroll
      for (int part = 0; part < Config::kPartsOfB; ++part) {
#pragma unroll 1
        for (int row = int(own / kRuns); row < kRowsPerPart; row += kPasses * kRowsPerPass) {
          typename Decoder<Config>::SharedInputs inputs[kPasses];
#pragma unroll
          for (int i = 0; i < kPasses; ++i) {
            const int n = minimum(first_row + row + i * kRowsPerPass, int(product.n) - 1);
            inputs[i] = decoder.load_shared(part, first_of_matrix + n, k + own % kRuns * Config::kRun);
          }
          stages.b.wait_until_empty();
#pragma unroll
          for (int i = 0; i < kPasses; ++i) {
            stages.values().write(part * kRowsPerPart + row + i * kRowsPerPass, own % kRuns,
                                  decoder.shared_of(part, inputs[i]));
          }
        }
      }
      // A warp may have had no row.
      if (kRowsPerPart < kRowsPerPass) stages.b.wait_until_empty();
      sync_warp();
      if (lane_index() == 0) stages.b.expect(0);
    }
  }

  KILN_DEVICE void consume(Stages& stages, const Tile& tile, Share share, int warp) const {
    const EntryTable<Config> table(decoder, swizzled_shared_memory());
    if (Config::kHasCodebook) pdl_wait(false);
    table.template fill<32 * kConsumerWarps>();
    bar_sync<32 * kConsumerWarps>(1);
    pdl_wait();

    Consumer consumer(stages, table, warp);
    consumer.multiply(share.end - share.begin);
    bar_sync<32 * kConsumerWarps>(1);
    consumer.template stage<Ending>();
    Ending::merge(product.epilogue.formula,
                  {tile.batch, int(tile.row), int(tile.column), int(product.bottom(tile)), int(product.n)},
                  splits);
  }
};

}  // namespace kiln
