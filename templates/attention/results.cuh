// How attention finishes a row: its sink, its log-sum-exp, and the epilogue of its output.
#pragma once

#include "attention/sequences.cuh"
#include "prelude/reducers.cuh"

namespace kiln {

constexpr f32 kLog2E = 1.44269504089f;

// The denominator of a softmax over some keys, as `sum` times exp(`max`).
template <class Real>
using Denominator = typename OnlineSoftmax<Real, false>::State;

// What turns weights that are relative to the maximum of `part` into ones relative to that of `whole`.
template <class State>
KILN_DEVICE auto rescaling(State part, State whole) {
  using Real = decltype(part.sum);
  return OnlineSoftmax<Real, false>::rescaled({part.max, Real(part.sum != 0)}, whole.max);
}

template <class Config>
struct Results {
  using Real = typename Config::Real;

  typename Config::Sinks sinks;
  typename Config::OutputFormula output;
  typename Config::LseFormula lse;

  // Returns the factor that turns the row's weighted sum of values into its output.
  KILN_DEVICE Real normalise(const QueryTile& tile, const Row& row, Denominator<Real> of_keys,
                             bool writes_lse) const {
    Denominator<Real> whole = of_keys;
    if constexpr (is_given<typename Config::Sinks>) {
      const Real sink = convert<Real>(sinks.template load<1>(Coord<i64, 1>{row.head})[0]);
      whole = OnlineSoftmax<Real, false>()(whole, {sink, 1});
    }
    if constexpr (is_given<typename Config::LseFormula>) {
      const GuardedCoord<i64, 3> at = {{tile.sequence, row.head, row.query}, row.exists && writes_lse};
      const Real values[] = {whole.max + log(whole.sum)};
      lse.store(at, lse.template load<1>(at), values);
    }
    return whole.sum == 0 ? 0 : rescaling(of_keys, whole) / whole.sum;
  }

  template <int N>
  KILN_DEVICE void store(const QueryTile& tile, const Row& row, i64 column, bool is_wanted,
                         const Real (&sums)[N], Real factor) const {
    if constexpr (is_given<typename Config::OutputFormula>) {
      const GuardedCoord<i64, 4> at = {{tile.sequence, row.head, row.query, column}, row.exists && is_wanted};
      Real values[N];
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = sums[i] * factor;
      output.store(at, output.template load<N>(at), values);
    }
  }
};

}  // namespace kiln
