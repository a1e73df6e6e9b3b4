// The A of a product of few rows, which a block works out in shared memory. Its formula is that of a row
// program, with any number of passes. A is small, so each pass reads its inputs again from the caches.
#pragma once

#include "prelude/block_reduce.cuh"
#include "prelude/reducers.cuh"
#include "prelude/tensor.cuh"

namespace kiln {

// A chunk of the formula's inputs, and the place of its results in shared memory.
template <int Rank>
struct PrologueCoord : Coord<int, Rank> {
  Word<16>* staged;
};

// The formula's output.
struct Staged {
  i64 unused;

  template <int Rank, class Half>
  KILN_DEVICE void store(PrologueCoord<Rank> at, const Half (&values)[8]) const {
    *at.staged = bits_as<Word<16>>(values);
  }
};

template <class Config>
struct Prologue {
  using Formula = typename Config::PrologueFormula;
  using Row = typename Formula::Row;
  using Inputs = typename Formula::template Inputs<8>;

  Space<int, Config::kPrologueRank> rows;
  i64 k;          // A multiple of 8.
  i64 pitch;      // In chunks. It puts neighbouring rows into different banks.
  i64 lane_bits;  // Of the threads that share a row.
  Formula formula;

  struct SameRow {
    const Row& row;

    KILN_DEVICE const Row& operator[](int /*i*/) const { return row; }
  };

  KILN_DEVICE Word<16>* staged(int row, int column) const {
    return reinterpret_cast<Word<16>*>(dynamic_shared_memory()) + row * int(pitch) + u32(column) / 8;
  }

  // Zeros beyond K. Rows beyond the last repeat it.
  KILN_DEVICE Word<16> chunk(int row, int column) const {
    return column < int(k) ? *staged(minimum(row, rows.size() - 1), column) : Word<16>{};
  }

  KILN_DEVICE Lanes lanes() const { return {1 << int(lane_bits)}; }
  KILN_DEVICE int own_row() const { return thread_index() >> int(lane_bits); }
  KILN_DEVICE int first_column() const { return own_row() < rows.size() ? 8 * lanes().own() : int(k); }

  KILN_DEVICE PrologueCoord<Config::kPrologueRank + 1> at(int column) const {
    return {join(rows.locate(own_row()), Coord<int, 1>{column}), staged(own_row(), column)};
  }

  // These would otherwise queue behind the loads of B.
  KILN_DEVICE Inputs load_first() const {
    return first_column() < int(k) ? formula.template load<8>(at(first_column())) : Inputs{};
  }

  // The whole block calls this.
  KILN_DEVICE void run(const Inputs& first) const {
    Row row = {};
    reduce(Pass<0>(), first, row);
    for_each_chunk(
        first, [&](int column, const Inputs& inputs) { formula.store(at(column), inputs, SameRow{row}); });
    sync_block();
  }

  template <class Visit>
  KILN_DEVICE void for_each_chunk(Inputs inputs, Visit visit) const {
#pragma unroll 1
    for (int column = first_column(); column < int(k);) {
      const int next = column + 8 * lanes().count;
      const Inputs ahead = formula.template load<8>(at(next < int(k) ? next : column));
      visit(column, inputs);
      column = next;
      inputs = ahead;
    }
  }

  template <int Number>
  KILN_DEVICE void reduce(Pass<Number> pass, const Inputs& first, Row& row) const {
    if constexpr (Number < Config::kPasses) {
      const auto reducer = formula.reducer(pass);
      using State = decltype(reducer.identity());
      State total[] = {reducer.identity()};
      for_each_chunk(first, [&](int /*column*/, const Inputs& inputs) {
        Terms<typename decltype(reducer)::Term, 1, 8, true> terms = {{}, {true}};
#pragma unroll
        for (int i = 0; i < 8; ++i) terms.values[i] = formula.term(pass, inputs, i, row);
        total[0] = reducer.fold(total[0], terms);
      });
      __shared__ State exchange[Config::kThreads];
      reduce_across_lanes<Config::kThreads>(reducer, total, lanes(), exchange, lanes().count);
      formula.settle(pass, row, reducer.finalize(total[0]));
      reduce(Pass<Number + 1>(), first, row);
    }
  }
};

}  // namespace kiln
