// The operators that only scans have. Unlike reducers, they need not commute.
#pragma once

#include "prelude/reducers.cuh"

namespace kiln {

// A loop's product stays 0 once it has met a 0. In a tree the terms after that may overflow on their own, so
// 0 times infinity is NaN only if a term was infinite.
template <class T>
struct RunningProd {
  struct State {
    T product;
    bool are_terms_finite;
  };

  KILN_DEVICE static State state_of(T term) { return {term, is_finite(term)}; }
  KILN_DEVICE State identity() const { return {T{1}, true}; }

  KILN_DEVICE State operator()(State x, State y) const {
    const T product = multiply(x.product, y.product);
    const bool are_terms_finite = x.are_terms_finite && y.are_terms_finite;
    const T zero = copysign(T{}, x.product) * copysign(T{1}, y.product);
    return {are_terms_finite && is_nan(product) ? zero : product, are_terms_finite};
  }

  KILN_DEVICE T finalize(State state) const { return state.product; }
};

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
