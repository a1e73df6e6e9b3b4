// How a reduction, a product or a pack writes its result: through the pointwise work that follows it.
//
// A formula is generated from the program. `load<N>(at)` starts the loads of a chunk of each of its
// tensors, and `apply(inputs, i)` computes element i. An epilogue's `apply` also takes the kernel's result.
#pragma once

#include "prelude/tensor.cuh"

namespace kiln {

template <class Config>
struct Epilogue {
  using Element = typename Config::Output::Element;

  typename Config::Finish formula;
  typename Config::Output output;

  template <class At, class T, int N>
  KILN_DEVICE void store(At at, const T (&results)[N]) const {
    const auto inputs = formula.template load<N>(at);
    Element values[N];
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = convert<Element>(formula.apply(inputs, i, results[i]));
    output.store(at, values);
  }
};

}  // namespace kiln
