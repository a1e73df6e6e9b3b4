// A matrix product on the ordinary cores, for any strides, and any dtypes that widen to the accumulators'.
// f32 keeps all its bits here.
//
// A thread owns patches of 4x4 results. Operands reach it in three stages, each running ahead of the next:
// from global memory to registers, on to shared memory, and back to registers as the factors of one outer
// product.
#pragma once

#include "gemm/product.cuh"

namespace kiln {

// What a product does with a pair of factors. gemm_fold.cuh has the general case.
template <class T>
struct MultiplyAdd {
  static constexpr bool kIgnoresZeros = true;  // Which pad the last K block.

  KILN_DEVICE T identity() const { return T{}; }
  KILN_DEVICE T operator()(T a, T b, T total) const {
    if constexpr (is_complex<T>) {
      return {fma(-a.im, b.im, fma(a.re, b.re, total.re)), fma(a.im, b.re, fma(a.re, b.im, total.im))};
    } else {
      return multiply_add(a, b, total);
    }
  }
};

template <class Config>
struct GemmFma {
  using Accumulator = typename Config::Accumulator;
  using Tile = typename Product<Config>::Tile;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kBlockK = Config::kBlockK;
  static constexpr int kPatch = 4;

  StridedProduct<Config> product;

  // `Threads` threads lie along the tile's side of `ExtentMN`. A load brings `Width` neighbours in memory.
  template <class Element, int ExtentMN, int Threads, bool KMajor, int Width>
  class Operand {
    // The padding spreads a K-major operand's transposing stores over the banks.
    static constexpr int kPitch = ExtentMN + kPatch;
    static constexpr int kLoads = ExtentMN * kBlockK / Width / kThreads;
    static constexpr int kLoadsPerRun = (KMajor ? kBlockK : ExtentMN) / Width;

    struct alignas(sizeof(Accumulator) < 4 ? kPatch * sizeof(Accumulator) : 16) Patch {
      Accumulator values[kPatch];
    };

   public:
    static constexpr int kOwned = ExtentMN / Threads;
    static constexpr int kStageSize = kBlockK * kPitch;

    KILN_DEVICE static int owned_mn(int place, int i) {
      return (i / kPatch * Threads + place) * kPatch + i % kPatch;
    }

    // Indices along M or N that lie beyond the edge repeat the last, since their results are dropped.
    KILN_DEVICE explicit Operand(const Panel<Element>& panel)
        : k_advance_(kBlockK * (KMajor && Width > 1 ? 1 : panel.k_stride)) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const int mn = minimum(mn_of(i), panel.mn_count - (KMajor ? 1 : Width));
        next_[i] = panel.data + mn * panel.mn_stride + k_of(i) * panel.k_stride;
      }
    }

    KILN_DEVICE void fetch_next(int k_left) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        fetched_[i] = {};
        if (k_of(i) < k_left) fetched_[i] = load_global<Width * sizeof(Element)>(next_[i]);
        next_[i] += k_advance_;
      }
    }

    // `scale` takes an element's value, and its place along M or N and along K.
    template <class Scale>
    KILN_DEVICE void publish(Accumulator* stage, Scale scale) const {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        Accumulator* const to = stage + k_of(i) * kPitch + mn_of(i);
        Patch patch;
#pragma unroll
        for (int j = 0; j < Width; ++j) {
          patch.values[j] = scale(convert<Accumulator>(bits_as<Element>(fetched_[i], j)),
                                  mn_of(i) + (KMajor ? 0 : j), k_of(i) + (KMajor ? j : 0));
          if (KMajor || Width == 1) to[j * kPitch] = patch.values[j];
        }
        if (!KMajor && Width > 1) *reinterpret_cast<Patch*>(to) = patch;
      }
    }

    KILN_DEVICE static void load_factors(Accumulator (&factors)[kOwned], const Accumulator* stage, int place,
                                         int k) {
#pragma unroll
      for (int i = 0; i < kOwned; i += kPatch) {
        const Patch patch = *reinterpret_cast<const Patch*>(stage + k * kPitch + owned_mn(place, i));
        memcpy(factors + i, patch.values, sizeof(patch.values));
      }
    }

   private:
    // Neighbouring threads take neighbours in memory.
    KILN_DEVICE static int run_of(int i) { return (i * kThreads + u32(thread_index())) / kLoadsPerRun; }
    KILN_DEVICE static int place_of(int i) {
      return (i * kThreads + u32(thread_index())) % kLoadsPerRun * Width;
    }
    KILN_DEVICE static int mn_of(int i) { return KMajor ? run_of(i) : place_of(i); }
    KILN_DEVICE static int k_of(int i) { return KMajor ? place_of(i) : run_of(i); }

    const i64 k_advance_;
    const Element* next_[kLoads];
    Word<Width * sizeof(Element)> fetched_[kLoads];
  };

  static constexpr int kThreadsAcross = Config::kThreadsAcross;
  using A = Operand<typename Config::ElementA, Config::kTileM, kThreads / kThreadsAcross, Config::kKMajorA,
                    Config::kLoadWidthA>;
  using B = Operand<typename Config::ElementB, Config::kTileN, kThreadsAcross, Config::kKMajorB,
                    Config::kLoadWidthB>;
  using Accumulators = Accumulator[A::kOwned][B::kOwned];
  static constexpr int kStageSize = A::kStageSize + B::kStageSize;

  // A warp is 4 threads down by 8 across, and four neighbouring lanes are 2 by 2. Shared memory then serves a
  // load of 16 bytes in two passes instead of four.
  KILN_DEVICE static int thread_row() {
    const int thread = thread_index();
    return thread / (4 * kThreadsAcross) * 4 + (thread >> 3 & 2) + (thread >> 1 & 1);
  }
  KILN_DEVICE static int thread_column() {
    const int thread = thread_index();
    return thread / 32 % (kThreadsAcross / 8) * 8 + (thread >> 1 & 6) + (thread & 1);
  }

  struct Factors {
    Accumulator a[A::kOwned];
    Accumulator b[B::kOwned];

    KILN_DEVICE void load(const Accumulator* stage, int k) {
      A::load_factors(a, stage, thread_row(), k);
      B::load_factors(b, stage + A::kStageSize, thread_column(), k);
    }

    // A serpentine order lets each instruction reuse a factor that the last one read.
    template <class Inner>
    KILN_DEVICE void multiply_into(Accumulators& accumulators, const Inner& inner) const {
#pragma unroll
      for (int i = 0; i < A::kOwned; ++i) {
#pragma unroll
        for (int turn = 0; turn < B::kOwned; ++turn) {
          const int j = i % 2 == 0 ? turn : B::kOwned - 1 - turn;
          accumulators[i][j] = inner(a[i], b[j], accumulators[i][j]);
        }
      }
    }
  };

  KILN_DEVICE void run() const { compute_tile(MultiplyAdd<Accumulator>()); }

  template <class Inner>
  KILN_DEVICE void compute_tile(const Inner& inner) const {
    if (!product.has_tile()) return;
    const auto tile = product.this_tile();
    Accumulators accumulators;
#pragma unroll
    for (int i = 0; i < A::kOwned * B::kOwned; ++i) {
      accumulators[i / B::kOwned][i % B::kOwned] = inner.identity();
    }
    accumulate(tile, A(product.panel_of_a(tile)), B(product.panel_of_b(tile)), accumulators, inner);
#pragma unroll
    for (int i = 0; i < A::kOwned; ++i) {
#pragma unroll
      for (int j = 0; j < B::kOwned; j += Config::kWidth) {
        typename StridedProduct<Config>::Results results;
        memcpy(&results, &accumulators[i][j], sizeof(results));
        product.store(tile, A::owned_mn(thread_row(), i), B::owned_mn(thread_column(), j), results);
      }
    }
  }

  // For the elements of one operand in the K block that starts `k_left` before the end.
  template <bool IsOfA>
  KILN_DEVICE auto scaling(const Tile& tile, i64 k_left) const {
    return [this, &tile, k_left](Accumulator value, int mn, int k) {
      if constexpr (Config::kIsScaled) {
        const BlockScales& scales = IsOfA ? product.scales.a[0] : product.scales.b[0];
        const i64 place =
            IsOfA ? minimum(tile.row + mn, product.m - 1) : minimum(tile.column + mn, product.n - 1);
        const i64 first_k = product.first_k(tile) + product.k_count() - k_left;
        if (k < k_left) value *= scales.load(scales.offset_of(product.segment_of(tile), place), first_k + k);
      }
      return value;
    };
  }

  template <class Inner>
  KILN_DEVICE void accumulate(const Tile& tile, A a, B b, Accumulators& accumulators,
                              const Inner& inner) const {
    // With two stages, one barrier a round is enough.
    Accumulator* const stages = reinterpret_cast<Accumulator*>(dynamic_shared_memory());
    int stage = 0;
    const auto fetch = [&](i64 k_left) {
      const int k_count = int(minimum<i64>(k_left, kBlockK));
      a.fetch_next(k_count);
      b.fetch_next(k_count);
    };
    const auto publish = [&](i64 k_left) {
      a.publish(stages + stage, scaling<true>(tile, k_left));
      b.publish(stages + stage + A::kStageSize, scaling<false>(tile, k_left));
      sync_block();
    };
    pdl_wait();

    fetch(product.k_count());
    publish(product.k_count());
    Factors factors[2];
    factors[0].load(stages, 0);
#pragma unroll 1
    for (i64 k_left = product.k_count(); k_left > 0; k_left -= kBlockK) {
      fetch(k_left - kBlockK);
#pragma unroll
      for (int k = 0; k < kBlockK; ++k) {
        if (k == kBlockK - 1) {
          stage = kStageSize - stage;
          publish(k_left - kBlockK);
        }
        factors[(k + 1) % 2].load(stages + stage, (k + 1) % kBlockK);
        if (Inner::kIgnoresZeros || k < k_left) factors[k % 2].multiply_into(accumulators, inner);
      }
    }
  }
};

}  // namespace kiln
