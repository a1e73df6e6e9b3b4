// A product of up to 8 rows of halves, which is bound by reading B. Each block first works out all of A in
// shared memory, so a norm or an activation before the product needs no launch. Its first loads of B are in
// flight meanwhile.
//
// The operands are swapped: 16 rows of B go from global memory straight into the A fragments of mma.sync. A
// sum may take its terms in any order, so a lane's 16 bytes stand for whichever K the fragment expects. The
// warps of a block share out K, and add up their accumulators in a fixed order.
//
// With kWarpsTakeTurns, it gives the bits of the other products: each mma.sync takes the next 16 of K, and
// the warps pass one set of accumulators along.
#pragma once

#include "gemm/prologue.cuh"

namespace kiln {

template <class Config>
struct GemmFewRows {
  using Half = typename Config::Half;
  static constexpr int kParts = Config::kPartsOfB;
  static constexpr int kWarps = Config::kThreads / kWarpSize;

  // In a product of pairs, the lower 8 rows of a tile come from the second B.
  static constexpr int kTileN = 16 / kParts;

  // A quad's four chunks are a slice of K. In a batch, each warp takes kSlices that follow each other.
  static constexpr int kSlices = Config::kSlices;
  static constexpr int kSliceK = 32;
  static constexpr int kBatchK = kWarps * kSlices * kSliceK;

  Prologue<Config> prologue;
  i64 blocks;
  Space<int, Config::kRowRank> rows;  // The epilogue is indexed by these two.
  Space<int, Config::kColumnRank> columns;
  Tensor<Half, Config::kColumnRank + 1, 16> b[kParts];  // Indexed by the columns, and k.
  typename Config::EpilogueFormula epilogue;

  struct Place {
    int column, k;
  };

  struct Batch {
    Word<16> upper[kSlices], lower[kSlices];
  };

  using WarpSums = f32[kWarps][8][16];  // [warp, row of A, row of B]

  KILN_DEVICE static int lane() { return thread_index() % kWarpSize; }

  KILN_DEVICE static int own_k(Place place, int slice) {
    return place.k + (thread_index() / kWarpSize * kSlices + slice) * kSliceK + lane() % 4 * 8;
  }

  KILN_DEVICE Place after(Place place) const {
    if (place.k + kBatchK < int(prologue.k)) return {place.column, place.k + kBatchK};
    return {place.column + int(blocks) * kTileN, 0};
  }

  // Two batches are always in flight, also while a tile ends.
  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    Place place = {block_index() * kTileN, 0};
    Batch even, odd;
    const auto start_loading = [&] {
      even = load(place);
      odd = load(after(place));
    };
    if constexpr (Config::kReadsAhead) read_ahead(start_loading);
    pdl_wait(/*launches_dependents=*/false);
    // The prologue's loads would otherwise queue behind those of B.
    const auto held = prologue.load();
    if constexpr (!Config::kReadsAhead) start_loading();
    prologue.stage(held);

    f32 accumulators[4] = {};
    const auto step = [&](Batch& batch) {
      if constexpr (Config::kWarpsTakeTurns) {
        multiply_in_order(accumulators, batch, place);
      } else {
        multiply(accumulators, batch, place);
      }
      const Place next = after(place);
      batch = load(after(next));
      // Once the last loads are in flight, those of the next kernel may follow them.
      if (after(after(next)).column >= columns.size()) pdl_launch_dependents();
      if (next.k == 0) finish_tile(accumulators, place.column);
      place = next;
      return place.column < columns.size();
    };
    while (step(even) && step(odd)) {
    }
  }

  KILN_DEVICE Batch load(Place place) const {
    const auto upper = columns.locate(minimum(place.column + lane() / 4, columns.size() - 1));
    const auto lower =
        kParts == 2 ? upper : columns.locate(minimum(place.column + lane() / 4 + 8, columns.size() - 1));
    Batch batch = {};
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const int k = own_k(place, slice);
      if (k >= int(prologue.k) || place.column >= columns.size()) continue;
      batch.upper[slice] = load_global<16>(b[0].address(join(upper, Coord<int, 1>{k})));
      batch.lower[slice] = load_global<16>(b[kParts - 1].address(join(lower, Coord<int, 1>{k})));
    }
    return batch;
  }

  KILN_DEVICE void multiply(f32 (&accumulators)[4], const Batch& batch, Place place) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      multiply_slice(accumulators, prologue.chunk(lane() / 4, own_k(place, slice)), batch, slice);
    }
  }

  KILN_DEVICE static void multiply_slice(f32 (&accumulators)[4], const Word<16>& a, const Batch& batch,
                                         int slice) {
    const auto& upper = batch.upper[slice].parts;
    const auto& lower = batch.lower[slice].parts;
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      mma_sync<Half>(accumulators, {upper[i], lower[i], upper[i + 1], lower[i + 1]}, a.parts[i],
                     a.parts[i + 1]);
    }
  }

  // Between batches the first warp has the accumulators, and those of the others are zero.
  KILN_DEVICE void multiply_in_order(f32 (&accumulators)[4], Batch& batch, Place place) const {
    __shared__ Word<16> passed[kWarpSize];
    Word<16> a[kSlices];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      a[slice] = transposed_in_quad(prologue.chunk(lane() / 4, own_k(place, slice)));
      batch.upper[slice] = transposed_in_quad(batch.upper[slice]);
      batch.lower[slice] = transposed_in_quad(batch.lower[slice]);
    }
    const int warp = thread_index() / kWarpSize;
#pragma unroll 1
    for (int turn = 0; turn < kWarps && place.k + turn * kSlices * kSliceK < int(prologue.k); ++turn) {
      if (turn == warp) {
        f32 own[4];
        const Word<16> before = turn == 0 ? bits_as<Word<16>>(accumulators) : passed[lane()];
        memcpy(own, &before, sizeof(own));
#pragma unroll
        for (int slice = 0; slice < kSlices; ++slice) multiply_slice(own, a[slice], batch, slice);
        passed[lane()] = bits_as<Word<16>>(own);
      }
      sync_block();
    }
    if (warp == 0) memcpy(accumulators, &passed[lane()], sizeof(accumulators));
  }

  // Word i of lane j changes places with word j of lane i, which puts each K where the fragment expects it.
  KILN_DEVICE static Word<16> transposed_in_quad(Word<16> chunk) {
#pragma unroll
    for (int distance = 1; distance < 4; distance *= 2) {
      const bool is_high = (lane() & distance) != 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if ((i & distance) != 0) continue;
        u32& low = chunk.parts[i];
        u32& high = chunk.parts[i + distance];
        const u32 received = shuffle_xor(is_high ? low : high, distance);
        low = is_high ? received : low;
        high = is_high ? high : received;
      }
    }
    return chunk;
  }

  // A thread finishes one result.
  KILN_DEVICE void finish_tile(f32 (&accumulators)[4], int first_column) const {
    __shared__ WarpSums sums;
    const int row = thread_index() / kTileN;
    const int within = thread_index() % kTileN;
    const bool exists = row < rows.size() && first_column + within < columns.size();
    const auto at = join(rows.locate(exists ? row : 0), columns.locate(first_column + (exists ? within : 0)));
    typename Config::EpilogueFormula::template Inputs<1> inputs = {};
    if (exists) inputs = epilogue.template load<1>(at);

    sync_block();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sums[thread_index() / kWarpSize][lane() % 4 * 2 + i % 2][i / 2 * 8 + lane() / 4] = accumulators[i];
      accumulators[i] = 0;
    }
    sync_block();
    if (!exists) return;
    const auto total = [&](int part) {
      return merge_pairwise<kWarps>(Sum<f32>(), [&](int warp) { return sums[warp][row][8 * part + within]; });
    };
    if constexpr (kParts == 1) {
      const f32 result = total(0);
      epilogue.store(at, inputs, &result);
    } else {
      const Pair<f32, f32> result = {total(0), total(1)};
      epilogue.store(at, inputs, &result);
    }
  }
};

}  // namespace kiln
