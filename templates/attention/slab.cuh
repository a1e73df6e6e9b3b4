// The online softmax of a warp's 16 rows, on the accumulators of mma.sync or wgmma.
//
// Both give lane 4r + q the rows r and r + 8, and of each 8 columns, 2q and 2q + 1. That is also how they
// take A from registers, so the weights go from the first product to the second without leaving their thread.
#pragma once

#include "attention/attention.cuh"
#include "attention/fixed_order.cuh"

namespace kiln {

// What a slab needs to know of the tile that it belongs to.
template <class Config>
struct SlabContext {
  const Attention<Config>& attention;
  QueryTile tile;
  f32 scale;
  int first_row;  // Of the warp's first slab.

  // `half` 0 is the lane's upper row of the slab.
  KILN_DEVICE int within(int slab, int half) const {
    return first_row + 16 * slab + 8 * half + thread_index() % kWarpSize / 4;
  }

  KILN_DEVICE Row row(int slab, int half) const { return attention.sequences.row(tile, within(slab, half)); }

  // Without a formula, a positive scale keeps the order of the scores, and is left to the exponential.
  KILN_DEVICE bool scales_late() const { return !Formulas<Config>::kHasScore && scale > 0; }
  KILN_DEVICE f32 late_scale() const { return scales_late() ? scale : 1; }
};

template <class Config>
class Slab {
  using Context = SlabContext<Config>;
  static constexpr int kKeys = Config::kKeysPerWarp;
  static constexpr bool kMergesParts = Config::kMergesParts;

 public:
  using Scores = f32[kKeys / 2];
  using Weights = u32[kKeys / 16][4];

  // The sum of the values so far, each times its weight.
  f32 sums[Config::kValueColumns / 2];

  // With initialisers on the members, the compiler would copy a constant, and keep the slab on the stack.
  KILN_DEVICE Slab() {
#pragma unroll
    for (int i = 0; i < Config::kValueColumns / 2; ++i) merged_.sums[i] = sums[i] = 0;
    merged_.denominators[0] = merged_.denominators[1] = {lowest<f32>(), 0};
  }

  // Turns products of queries and keys into weights, relative to the largest score so far. `rescale` must
  // follow before these are added to the sums.
  KILN_DEVICE void weigh(Scores& scores, const Context& context, int slab, int first_key, bool is_masked) {
    const Row rows[2] = {context.row(slab, 0), context.row(slab, 1)};
    const int own_key = first_key + thread_index() % 4 * 2;
    u64 bad_indices[2] = {};  // A bit for each score.
    if (!context.scales_late()) rescore(scores, context, rows, own_key, bad_indices);
    if (is_masked || !context.attention.sequences.seen_by_all(context.tile).covers(first_key, kKeys)) {
      apply_mask(scores, context, rows, own_key, bad_indices);
    }
    has_bad_index_ |= (rows[0].exists && bad_indices[0] != 0) || (rows[1].exists && bad_indices[1] != 0);
    exponentiate(scores, context.late_scale() * kLog2E);
  }

  KILN_DEVICE void rescale() {
#pragma unroll
    for (int i = 0; i < Config::kValueColumns / 2; ++i) sums[i] *= corrections_[half_of(i)];
  }

  KILN_DEVICE static void round(const Scores& scores, Weights& weights) {
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) {
      weights[i / 4][i % 4] = pack_halves<typename Config::Query>(scores[2 * i], scores[2 * i + 1]);
    }
  }

  // With kMergesParts, each part of fixed_order.cuh ends with these two. The next may be weighed between
  // them.
  KILN_DEVICE void close_part(const Context& context) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      merged_.weights[half] = PartWeights::merge(merged_.denominators[half], denominator(context, half));
      maxima_[half] = lowest<f32>();
      totals_[half] = 0;
    }
  }

  KILN_DEVICE void merge_part() {
#pragma unroll
    for (int i = 0; i < Config::kValueColumns / 2; ++i) {
      merged_.sums[i] = merged_.weights[half_of(i)](merged_.sums[i], sums[i]);
      sums[i] = 0;
    }
  }

  // Gives `writer` each row's denominator, and then its sums four columns at a time. One lane leads each row.
  template <class Writer>
  KILN_DEVICE void write(const Context& context, int slab, Writer&& writer) const {
    if (has_bad_index_) context.attention.sequences.faults.report(Fault::index_out_of_range);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Denominator<f32> whole = kMergesParts ? merged_.denominators[half] : denominator(context, half);
      const auto row = writer.begin_row(context, context.within(slab, half), whole, thread_index() % 4 == 0);
#pragma unroll
      for (int first = 0; first < Config::kValueSize; first += 16) {
        f32 chunk[4];
        const int column =
            first + gather_chunk(chunk, (kMergesParts ? merged_.sums : sums) + first / 2 + 2 * half);
        const bool exists = first + 16 <= Config::kValueSize || column < Config::kValueSize;
        row.store(exists ? column : 0, exists, chunk);
      }
    }
  }

 private:
  KILN_DEVICE static int half_of(int i) { return i / 2 % 2; }
  KILN_DEVICE static int column_of(int i) { return i / 4 * 8 + i % 2; }
  KILN_DEVICE static u64 bit_of(int i) { return 1ull << (i / 4 * 2 + i % 2); }

  KILN_DEVICE static void rescore(Scores& scores, const Context& context, const Row (&rows)[2], int own_key,
                                  u64 (&bad_indices)[2]) {
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      bool is_bad = false;
      scores[i] = context.attention.formulas.rescore(scores[i] * context.scale, context.tile,
                                                     rows[half_of(i)], own_key + column_of(i), is_bad);
      bad_indices[half_of(i)] |= is_bad ? bit_of(i) : 0;
    }
  }

  KILN_DEVICE static void apply_mask(Scores& scores, const Context& context, const Row (&rows)[2],
                                     int own_key, u64 (&bad_indices)[2]) {
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      const Row& row = rows[half_of(i)];
      const Interval seen = context.attention.sequences.seen_from(context.tile, row.position);
      const bool is_seen =
          column_of(i) < seen.end - own_key && (!Config::kHasWindow || column_of(i) >= seen.begin - own_key);
      bool is_bad = false;
      const bool is_kept =
          context.attention.formulas.keeps(context.tile, row, own_key + column_of(i), is_bad);
      scores[i] = is_seen && is_kept ? scores[i] : lowest<f32>();
      bad_indices[half_of(i)] &= is_seen && is_kept ? ~0ull : ~bit_of(i);
      bad_indices[half_of(i)] |= is_seen && is_bad ? bit_of(i) : 0;
    }
  }

  KILN_DEVICE Denominator<f32> denominator(const Context& context, int half) const {
    f32 total = totals_[half];
    total += exchange_in_warp(total, 1);
    total += exchange_in_warp(total, 2);
    return {maxima_[half] * context.late_scale(), total};
  }

  KILN_DEVICE f32 shift(int half) const { return maxima_[half] == lowest<f32>() ? 0 : maxima_[half]; }

  KILN_DEVICE void raise_max(int half, f32 score, f32 rate) {
    const f32 old = maxima_[half];
    maxima_[half] = maximum(old, score);
    corrections_[half] = quick_exp2((old - shift(half)) * rate);
    totals_[half] *= corrections_[half];
  }

  // One fma takes a score to its exponent, but leaves in it the rounding error of max * rate. Where that
  // could matter, as with a formula that masks by adding -1e30, the maximum is subtracted first.
  KILN_DEVICE void exponentiate(Scores& scores, f32 rate) {
    constexpr f32 kLargestOffset = 1024;
    f32 largest[2] = {scores[0], scores[2]};
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) largest[half_of(i)] = maximum(largest[half_of(i)], scores[i]);
    f32 before[2], after[2];  // What is subtracted before the multiplication, and after it.
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      largest[half] = maximum(largest[half], exchange_in_warp(largest[half], 1));
      raise_max(half, maximum(largest[half], exchange_in_warp(largest[half], 2)), rate);
      const f32 offset = shift(half) * rate;
      before[half] = fabs(offset) > kLargestOffset ? shift(half) : 0;
      after[half] = fabs(offset) > kLargestOffset ? 0 : offset;
    }
    if (ballot(before[0] != 0 || before[1] != 0) != 0) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) scores[i] -= before[half_of(i)];
    }
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      scores[i] = quick_exp2(fma(scores[i], rate, -after[half_of(i)]));
      totals_[half_of(i)] += scores[i];
    }
  }

  // Of a row's 16 columns, whose first accumulator is at `from`, takes four that lie side by side. Returns
  // the first. A quad then stores whole sectors.
  KILN_DEVICE static int gather_chunk(f32 (&chunk)[4], const f32* from) {
    const int member = thread_index() % 4;
    if constexpr (is_fp8<typename Config::Value>) {
      // The first 8 columns of accumulators are the even columns of V, and the next 8 the odd ones.
#pragma unroll
      for (int i = 0; i < 4; ++i) chunk[i] = from[i % 2 * 4 + i / 2];
      return 4 * member;
    } else {
      const bool is_odd = member % 2 != 0;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const f32 received = exchange_in_warp(is_odd ? from[i] : from[4 + i], 1);
        chunk[i] = is_odd ? received : from[i];
        chunk[2 + i] = is_odd ? from[4 + i] : received;
      }
      return member % 2 * 8 + member / 2 * 4;
    }
  }

  f32 maxima_[2] = {lowest<f32>(), lowest<f32>()};
  f32 totals_[2] = {};  // Of this lane's weights.
  f32 corrections_[2] = {};
  bool has_bad_index_ = false;

  // The parts so far. Without kMergesParts nothing reads it, and it takes no registers.
  struct {
    f32 sums[Config::kValueColumns / 2];
    Denominator<f32> denominators[2];
    PartWeights weights[2];
  } merged_;
};

// Writes the rows of a slab that has seen all its keys.
template <class Config>
struct FinalWriter {
  struct RowWriter {
    const SlabContext<Config>& context;
    Row row;
    f32 factor;

    KILN_DEVICE void store(int column, bool exists, const f32 (&sums)[4]) const {
      context.attention.results.store(context.tile, row, column, exists, sums, factor);
    }
  };

  KILN_DEVICE RowWriter begin_row(const SlabContext<Config>& context, int within,
                                  Denominator<f32> denominator, bool is_leader) const {
    const Row row = context.attention.sequences.row(context.tile, within);
    return {context, row, context.attention.results.normalise(context.tile, row, denominator, is_leader)};
  }
};

}  // namespace kiln
