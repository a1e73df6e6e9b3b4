// Turns codes of 2, 4 or 8 bits into weights, by the program's own formula. The host has cut that in three:
//
//   entry   what depends on a code alone, such as its value less 8, or its place in a codebook
//   shared  what a group of weights along K has in common, such as a scale and a zero
//   weight  what joins the two
//
// No format has code of its own here. The first part is worked out once for each of the 256 bytes, and the
// second once for each group. Only the third runs for each weight, and often on two halves at once.
#pragma once

#include "prelude/table.cuh"

namespace kiln {

template <class Config>
struct Decoder {
  using Half = typename Config::Half;
  using Index = typename Config::DecoderIndex;
  static constexpr int kCodesPerByte = 8 / Config::kBits;

  typename Config::EntryFormula entry_formula;
  typename Config::WeightFormula weight_formula;
  Space<Index, Config::kRowRank> rows;  // Of all the matrices.
  Space<Index, Config::kGroupRank> groups;
  Divisor group_size;
  typename Config::SharedFormula shared_formulas[Config::kMatrices];  // Two, in a product of pairs.

  using Value = typename Config::EntryValue;
  using Entry =
      typename Choose<Config::kInPairs, u32, Pair<Value, Value>>::Type;  // Of two neighbouring codes.
  using SharedInputs = typename Config::SharedFormula::template Inputs<1>;
  using Shared = decltype(shared_formulas[0].apply(SharedInputs(), 0));

  struct EntryVariables {
    typename Config::Code byte;
    int place;
  };

  struct WeightVariables {
    typename Choose<Config::kInPairs, u32, Value>::Type entry;
    Shared shared;
  };

  // The host has made sure that no index can be out of range.
  template <class Formula, class Variables>
  KILN_DEVICE static auto evaluate(const Formula& formula, const Variables& variables) {
    bool is_out_of_range = false;
    return formula.apply(variables, is_out_of_range);
  }

  // Of the code at `place` in its byte, and the next. Unless a code is a byte, both bytes are the same.
  KILN_DEVICE Entry entry_of(u8 byte, u8 next_byte, int place) const {
    using Code = typename Config::Code;
    const Value first = evaluate(entry_formula, EntryVariables{bits_as<Code>(byte), place});
    const Value second =
        evaluate(entry_formula, EntryVariables{bits_as<Code>(next_byte), (place + 1) % kCodesPerByte});
    if constexpr (Config::kInPairs) {
      return pack_halves<Half>(first, second);
    } else {
      return {first, second};
    }
  }

  // Beyond K, the last group goes on.
  KILN_DEVICE auto group_of(Index row, Index k) const {
    return join(rows.locate(row), groups.locate(minimum(group_size.divide(k), groups.size() - 1)));
  }

  KILN_DEVICE SharedInputs load_shared(int matrix, Index row, Index k) const {
    return shared_formulas[matrix].template load<1>(group_of(row, k));
  }

  KILN_DEVICE void prefetch_shared(int matrix, Index row, Index k) const {
    if constexpr (Config::kPrefetched > 0) {
      prefetch_global(shared_formulas[matrix].in0.address(group_of(row, k)));
    }
    if constexpr (Config::kPrefetched > 1) {
      prefetch_global(shared_formulas[matrix].in1.address(group_of(row, k)));
    }
  }

  KILN_DEVICE Shared shared_of(int matrix, const SharedInputs& inputs) const {
    return shared_formulas[matrix].apply(inputs, 0);
  }

  // Two halves.
  KILN_DEVICE u32 weights_of(Entry entry, const Shared& shared) const {
    if constexpr (Config::kInPairs) {
      return evaluate(weight_formula, WeightVariables{entry, shared});
    } else {
      return pack_halves<Half>(evaluate(weight_formula, WeightVariables{entry.first, shared}),
                               evaluate(weight_formula, WeightVariables{entry.second, shared}));
    }
  }
};

}  // namespace kiln
