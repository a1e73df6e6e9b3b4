// How a reduction, a product or an operation on segments writes its results: through the pointwise work that
// follows it.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

template <class Config>
struct Epilogue {
  typename Config::EpilogueFormula formula;

  template <class At, class T, int N>
  KILN_DEVICE void store(At at, const T (&results)[N]) const {
    formula.store(at, formula.template load<N>(at), results);
  }
};

}  // namespace kiln
