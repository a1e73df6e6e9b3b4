// How the results of one row over different keys become one: across the warps of a block, and across blocks.
#pragma once

#include "attention/slab.cuh"

namespace kiln {

// Four columns of a row, over some of its keys.
struct Partial {
  Denominator<f32> denominator = OnlineSoftmax<f32, false>().identity();
  f32 sums[4] = {};
};

template <int N>
KILN_DEVICE Partial merged(const Partial (&partials)[N]) {
  Partial whole;
#pragma unroll
  for (const Partial& one : partials) {
    whole.denominator.max = maximum(whole.denominator.max, one.denominator.max);
  }
  const f32 shift = OnlineSoftmax<f32, false>::shift_for(whole.denominator.max);
#pragma unroll
  for (const Partial& one : partials) {
    const f32 weight = quick_exp2((one.denominator.max - shift) * kLog2E);
    whole.denominator.sum = fma(one.denominator.sum, weight, whole.denominator.sum);
#pragma unroll
    for (int i = 0; i < 4; ++i) whole.sums[i] = fma(one.sums[i], weight, whole.sums[i]);
  }
  return whole;
}

// Shared memory, in which each of `Warps` leaves a slab of the same rows. It is a writer for Slab::write.
template <class Config, int Warps>
struct SlabExchange {
  // With the padding, two rows fall into different banks.
  Word<16> sums[Warps][16][Config::kValueColumns / 4 + 4];
  Denominator<f32> denominators[Warps][16];

  struct RowWriter {
    Word<16>* chunks;

    KILN_DEVICE void store(int column, bool exists, const f32 (&sums)[4]) const {
      if (exists) chunks[column / 4] = bits_as<Word<16>>(sums);
    }
  };

  KILN_DEVICE RowWriter begin_row(const SlabContext<Config>& /*context*/, int within,
                                  Denominator<f32> denominator, bool is_leader) {
    const int warp = thread_index() / kWarpSize;
    if (is_leader) denominators[warp][within] = denominator;
    return {sums[warp][within]};
  }

  KILN_DEVICE Partial total(int within, int column) const {
    Partial partials[Warps];
#pragma unroll
    for (int warp = 0; warp < Warps; ++warp) {
      partials[warp].denominator = denominators[warp][within];
      const Word<16> chunk = sums[warp][within][column / 4];
      memcpy(partials[warp].sums, &chunk, sizeof(chunk));
    }
    return merged(partials);
  }
};

}  // namespace kiln
