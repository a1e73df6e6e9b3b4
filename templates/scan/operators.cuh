// The operators that only scans have. Unlike reducers, they do not commute.
#pragma once

#include "prelude/reducers.cuh"

namespace kiln {

// Composes the steps h -> factor h + addend.
template <class T>
struct Linear {
  struct State {
    T factor, addend;
  };

  KILN_DEVICE State identity() const { return {T{1}, T{}}; }

  // A state of 0 stays 0 where the product of many factors has overflowed.
  KILN_DEVICE State operator()(State x, State y) const {
    return {multiply(x.factor, y.factor),
            x.addend == T{} && !is_nan(y.factor) ? y.addend : multiply_add(y.factor, x.addend, y.addend)};
  }

  KILN_DEVICE T finalize(State state) const { return state.addend; }
};

// Starts again at each term that opens a segment.
template <class Operator>
struct Segmented {
  struct State {
    typename Operator::State inner;
    bool opens;
  };

  KILN_DEVICE State identity() const { return {Operator().identity(), false}; }
  KILN_DEVICE State operator()(State x, State y) const {
    return y.opens ? y : State{Operator()(x.inner, y.inner), x.opens};
  }
  KILN_DEVICE auto finalize(State state) const { return Operator().finalize(state.inner); }
};

}  // namespace kiln
