// A matrix product on the ordinary cores, for any dtype and any strides. f32 keeps all its bits here.
// The block is 16x16 threads, and each owns patches of 4x4 results, 64 apart.
#pragma once

#include "prelude/product.cuh"

namespace kiln {

template <class Config>
struct GemmFma {
  using Element = typename Config::Element;
  using Sum = typename Config::Sum;
  static constexpr int kThreads = Config::kThreads;
  static constexpr int kDepth = 8;
  static constexpr int kPatch = 4;
  static constexpr int kPatchPitch = 16 * kPatch;

  Product<Config> product;

  // Carries kDepth values of k from global memory through registers into shared memory.
  template <int Lines, bool KMajor>
  struct Operand {
    static constexpr int kPerThread = Lines * kDepth / kThreads;
    static constexpr int kOwned = Lines / 16;

    // The padding spreads a K-major operand's transposing stores over the banks.
    struct alignas(16) Stage {
      Sum values[kDepth][Lines + kPatch];
    };

    const Panel<Element> panel;
    Word<sizeof(Element)> fetched[kPerThread];

    // Neighbouring threads take neighbours in memory.
    KILN_DEVICE static int line_of(int i) {
      return KMajor ? thread_index() / kDepth + i * (kThreads / kDepth) : thread_index() % Lines;
    }
    KILN_DEVICE static int k_of(int i) {
      return KMajor ? thread_index() % kDepth : thread_index() / Lines + i * (kThreads / Lines);
    }

    KILN_DEVICE void fetch(i64 first_k) {
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        const i64 k = first_k + k_of(i);
        fetched[i] = {};
        if (line_of(i) < panel.lines && k < panel.depth) {
          fetched[i] =
              load_global<sizeof(Element)>(panel.data + line_of(i) * panel.line_stride + k * panel.k_stride);
        }
      }
    }

    KILN_DEVICE void publish(Stage& stage) const {
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        stage.values[k_of(i)][line_of(i)] = convert<Sum>(bits_as<Element>(fetched, i));
      }
    }
  };

  using A = Operand<Config::kTileM, Config::kKMajorA>;
  using B = Operand<Config::kTileN, Config::kKMajorB>;

  KILN_DEVICE static int row_of(int i) {
    return i / kPatch * kPatchPitch + thread_index() / 16 * kPatch + i % kPatch;
  }
  KILN_DEVICE static int column_of(int j) {
    return j / kPatch * kPatchPitch + thread_index() % 16 * kPatch + j % kPatch;
  }

  KILN_DEVICE void run() const {
    // With two stages, one barrier a round is enough.
    __shared__ typename A::Stage stages_a[2];
    __shared__ typename B::Stage stages_b[2];
    const auto tile = product.this_tile();
    A a = {product.panel_of_a(tile)};
    B b = {product.panel_of_b(tile)};
    Sum sums[A::kOwned][B::kOwned] = {};
    wait_for_previous_kernel();

    a.fetch(0);
    b.fetch(0);
    int stage = 0;
#pragma unroll 1
    for (i64 first_k = 0; first_k < product.k; first_k += kDepth, stage ^= 1) {
      a.publish(stages_a[stage]);
      b.publish(stages_b[stage]);
      sync_block();
      a.fetch(first_k + kDepth);
      b.fetch(first_k + kDepth);
#pragma unroll
      for (int k = 0; k < kDepth; ++k) {
        add_outer_product(sums, stages_a[stage].values[k], stages_b[stage].values[k]);
      }
    }

#pragma unroll
    for (int i = 0; i < A::kOwned; ++i) {
#pragma unroll
      for (int j = 0; j < B::kOwned; j += Config::kWidth) {
        Sum results[Config::kWidth];
        memcpy(results, &sums[i][j], sizeof(results));
        product.store(tile, row_of(i), column_of(j), results);
      }
    }
  }

  KILN_DEVICE static void add_outer_product(Sum (&sums)[A::kOwned][B::kOwned], const Sum* a, const Sum* b) {
#pragma unroll
    for (int i = 0; i < A::kOwned; ++i) {
#pragma unroll
      for (int j = 0; j < B::kOwned; ++j) {
        sums[i][j] = multiply_add(a[row_of(i)], b[column_of(j)], sums[i][j]);
      }
    }
  }
};

}  // namespace kiln
