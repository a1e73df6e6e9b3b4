// A reduction whose terms come from two tensors that broadcast against each other, as distances between
// points do. That is a matrix product with another inner operation, and it gets the same register and
// shared-memory tiles.
#pragma once

#include "gemm/gemm_fma.cuh"
#include "prelude/reducers.cuh"

namespace kiln {

template <class Config>
struct GemmFold : GemmFma<Config> {
  using T = typename Config::Accumulator;
  using Reducer = typename Config::Reducer;

  typename Config::Term term;

  struct Inner {
    static constexpr bool kIgnoresZeros = false;

    const typename Config::Term& term;

    KILN_DEVICE T identity() const { return Reducer().identity(); }
    KILN_DEVICE T operator()(T a, T b, T total) const { return Reducer()(total, term.apply(a, b)); }
  };

  KILN_DEVICE void run() const { this->compute_tile(Inner{term}); }
};

}  // namespace kiln
