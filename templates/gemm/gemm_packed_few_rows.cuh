// gemm_few_rows with a packed B. A lane decodes its own 16 bytes of codes, which lie within one group.
#pragma once

#include "gemm/entry_table.cuh"
#include "gemm/gemm_few_rows.cuh"

namespace kiln {

// K is a multiple of a slice.
template <class Config>
struct PackedWeights {
  using Table = EntryTable<Config>;
  using Column = typename FewRows<Config>::Column;
  static constexpr int kChunkK = 16 * Decoder<Config>::kCodesPerByte;
  static constexpr int kPairs = Table::kOctets;  // Of weights, in a word of codes.

  struct Chunk {
    Word<16> codes;
    typename Decoder<Config>::SharedInputs inputs;
  };

  // A is staged as the lanes need it, so that they spend no instruction on its order.
  struct OrderOfA {
    static constexpr u32 kPerChunk = kChunkK / 8;

    // A quad's lanes then read chunks that lie side by side.
    KILN_DEVICE static u32 position(u32 chunk) {
      const u32 within = chunk % (4 * kPerChunk);
      return chunk - within + within % kPerChunk * 4 + within / kPerChunk;
    }

    KILN_DEVICE static Word<16> arranged(Word<16> halves) {
      Word<4 * kPairs> of_words[4 / kPairs];
      memcpy(of_words, &halves, sizeof(halves));
#pragma unroll
      for (auto& of_word : of_words) of_word = Table::in_order_of_pairs(of_word);
      return bits_as<Word<16>>(of_words);
    }
  };

  const FewRows<Config>& product;
  const Decoder<Config>& decoder;
  const Positions<int, Config::kRankN + 1>& rows_of_decoder;
  Table table;

  KILN_DEVICE void prepare() const { table.template fill<Config::kThreads>(); }

  KILN_DEVICE Chunk load(int part, Column column, int k) const {
    const auto at = join(column, Coord<int, 1>{int(u32(k) / Decoder<Config>::kCodesPerByte)});
    return {load_global<16>(product.b[part].address(at)),
            decoder.load_shared(part, rows_of_decoder.template load<1>(at)[0], k)};
  }

  KILN_DEVICE void multiply(f32 (&accumulators)[4], const Chunk& upper, const Chunk& lower, int k) const {
    // A code of 0 might decode to NaN.
    if (k >= product.k()) return;
    const typename Decoder<Config>::Shared shared[] = {
        decoder.shared_of(0, upper.inputs), decoder.shared_of(FewRows<Config>::kParts - 1, lower.inputs)};
    const Word<16>* const first =
        product.prologue.staged(thread_index() % kWarpSize / 4, OrderOfA::position(u32(k) / 8));
#pragma unroll
    for (int pair = 0; pair < kChunkK / 2; pair += 2) {
      const Word<16> a = first[pair / 4 * 4];
      u32 fragment[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const u32 word = (i % 2 == 0 ? upper : lower).codes.parts[pair / kPairs];
        fragment[i] = table.decode_pair(word, pair % kPairs + i / 2, shared[i % 2]);
      }
      mma_sync<typename Config::Half>(accumulators, fragment, a.parts[pair % 4], a.parts[pair % 4 + 1]);
    }
  }
};

template <class Config>
struct GemmPackedFewRows {
  FewRows<Config> product;
  Decoder<Config> decoder;
  Positions<int, Config::kRankN + 1> rows_of_decoder;  // Indexed as B is.

  KILN_DEVICE void run() const {
    prefetch_parameters(*this);
    const PackedWeights<Config> weights = {
        product, decoder, rows_of_decoder, {decoder, product.prologue.end()}};
    RowStream<Config, PackedWeights<Config>>(product, weights).run();
  }
};

}  // namespace kiln
