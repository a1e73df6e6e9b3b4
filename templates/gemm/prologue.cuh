// The A of a product of few rows, which a block works out in shared memory. Its formula is that of a row
// program, with any number of passes. The block holds its inputs in registers.
#pragma once

#include "prelude/block_reduce.cuh"
#include "prelude/reducers.cuh"
#include "prelude/tensor.cuh"

namespace kiln {

// A chunk of the formula's inputs, and where its results go.
template <int Rank>
struct PrologueCoord : Coord<int, Rank> {
  Word<16>* result;
};

// The formula's output.
struct Staged {
  i64 unused;

  template <int Rank, class Half>
  KILN_DEVICE void store(PrologueCoord<Rank> at, const Half (&values)[8]) const {
    *at.result = bits_as<Word<16>>(values);
  }
};

// Where a row's chunks lie in shared memory, and the halves within each.
struct NaturalOrder {
  KILN_DEVICE static u32 position(u32 chunk) { return chunk; }
  KILN_DEVICE static Word<16> arranged(Word<16> halves) { return halves; }
};

template <class Config>
struct Prologue {
  using Formula = typename Config::PrologueFormula;
  using Row = typename Formula::Row;
  static constexpr int kChunks = Config::kPrologueChunks;

  Space<int, Config::kPrologueRank> rows;
  i64 k;          // A multiple of 8.
  i64 pitch;      // In chunks. It puts neighbouring rows into different banks.
  i64 lane_bits;  // Of the threads that share a row.
  Formula formula;

  struct Held {
    typename Formula::template Inputs<8> chunks[kChunks];
  };

  struct SameRow {
    const Row& row;

    KILN_DEVICE const Row& operator[](int /*i*/) const { return row; }
  };

  // Rows beyond the last repeat it.
  KILN_DEVICE Word<16>* staged(int row, u32 position) const {
    return reinterpret_cast<Word<16>*>(dynamic_shared_memory()) + minimum(row, rows.size() - 1) * int(pitch) +
           position;
  }

  // The rest of the dynamic shared memory.
  KILN_DEVICE char* end() const { return dynamic_shared_memory() + rows.size() * int(pitch) * 16; }

  KILN_DEVICE Lanes lanes() const { return {1 << int(lane_bits)}; }
  KILN_DEVICE int own_row() const { return thread_index() >> int(lane_bits); }
  KILN_DEVICE int column_of(int u) const { return 8 * (u * lanes().count + lanes().own()); }
  KILN_DEVICE bool has(int u) const { return own_row() < rows.size() && column_of(u) < int(k); }

  KILN_DEVICE PrologueCoord<Config::kPrologueRank + 1> at(int u, Word<16>* result = nullptr) const {
    return {join(rows.locate(own_row()), Coord<int, 1>{column_of(u)}), result};
  }

  KILN_DEVICE Held load() const {
    Held held = {};
#pragma unroll
    for (int u = 0; u < kChunks; ++u) {
      if (has(u)) held.chunks[u] = formula.template load<8>(at(u));
    }
    return held;
  }

  // The whole block calls this.
  template <class Order>
  KILN_DEVICE void stage(const Held& held) const {
    Row row = {};
    reduce(Pass<0>(), held, row);
#pragma unroll
    for (int u = 0; u < kChunks; ++u) {
      if (!has(u)) continue;
      Word<16> result;
      formula.store(at(u, &result), held.chunks[u], SameRow{row});
      *staged(own_row(), Order::position(u32(column_of(u)) / 8)) = Order::arranged(result);
    }
    sync_block();
  }

  template <int Number>
  KILN_DEVICE void reduce(Pass<Number> pass, const Held& held, Row& row) const {
    if constexpr (Number < Config::kPasses) {
      const auto reducer = formula.reducer(pass);
      using State = decltype(reducer.identity());
      State total[] = {reducer.identity()};
#pragma unroll
      for (int u = 0; u < kChunks; ++u) {
        Terms<typename decltype(reducer)::Term, 1, 8, true> terms = {{}, {true}};
#pragma unroll
        for (int i = 0; i < 8; ++i) terms.values[i] = formula.term(pass, held.chunks[u], i, row);
        if (has(u)) total[0] = reducer.fold(total[0], terms);
      }
      __shared__ State exchange[Config::kThreads];
      reduce_across_lanes<Config::kThreads>(reducer, total, lanes(), exchange, lanes().count);
      formula.settle(pass, row, reducer.finalize(total[0]));
      reduce(Pass<Number + 1>(), held, row);
    }
  }
};

}  // namespace kiln
