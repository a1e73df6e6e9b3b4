// How terms become a result. A reducer sums up a batch of terms as a State with `of`, merges two states with
// its call operator, to the same bits in either order, and ends with `finish`.
//
// Where `exists` is false, the term repeats another of the same row, which an extreme can ignore.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

// Merges value(First) to value(First + N - 1) in pairs, which keeps the chain of roundings short.
template <int N, int First = 0, class Merge, class Value>
KILN_DEVICE auto merge_pairwise(Merge merge, Value value) {
  if constexpr (N == 1) {
    return value(First);
  } else {
    return merge(merge_pairwise<N / 2, First>(merge, value),
                 merge_pairwise<N - N / 2, First + N / 2>(merge, value));
  }
}

// For reducers whose state is one term.
template <class Reducer, class T, bool IgnoresRepeats>
struct Plain {
  using Term = T;
  using State = T;

  template <int N>
  KILN_DEVICE T of(const T (&terms)[N], const bool (&exists)[N]) const {
    return merge_pairwise<N>(
        Reducer(), [&](int i) { return IgnoresRepeats || exists[i] ? terms[i] : Reducer().identity(); });
  }
  KILN_DEVICE T finish(T state) const { return state; }
};

template <class T>
struct Sum : Plain<Sum<T>, T, false> {
  KILN_DEVICE T identity() const { return T{}; }
  KILN_DEVICE T operator()(T x, T y) const { return add(x, y); }
};

template <class T>
struct Prod : Plain<Prod<T>, T, false> {
  KILN_DEVICE T identity() const { return T{1}; }
  KILN_DEVICE T operator()(T x, T y) const { return multiply(x, y); }
};

template <class T>
struct Max : Plain<Max<T>, T, true> {
  KILN_DEVICE T identity() const { return lowest<T>(); }
  KILN_DEVICE T operator()(T x, T y) const { return maximum(x, y); }
};

template <class T>
struct Min : Plain<Min<T>, T, true> {
  KILN_DEVICE T identity() const { return highest<T>(); }
  KILN_DEVICE T operator()(T x, T y) const { return minimum(x, y); }
};

template <class T, class Place>
struct Placed {
  T value;
  Place place;
};

template <class T, class Place>
KILN_DEVICE Placed<T, Place> placed(T value, Place place) {
  return {value, place};
}

// The first place of the extreme, which is a NaN if there is one.
template <class Extreme, class Place>
struct PlaceOf {
  using Term = Placed<typename Extreme::Term, Place>;
  using State = Term;

  KILN_DEVICE State identity() const { return {Extreme().identity(), highest<Place>()}; }

  template <int N>
  KILN_DEVICE State of(const Term (&terms)[N], const bool (& /*exists*/)[N]) const {
    const auto extreme = merge_pairwise<N>(Extreme(), [&](int i) { return terms[i].value; });
    const auto first_where = [&](auto is_hit) {
      return merge_pairwise<N>(
          Min<Place>(), [&](int i) { return is_hit(terms[i].value) ? terms[i].place : highest<Place>(); });
    };
    if (is_nan(extreme)) return {extreme, first_where([](auto value) { return is_nan(value); })};
    return {extreme, first_where([&](auto value) { return value == extreme; })};
  }

  KILN_DEVICE State operator()(State x, State y) const { return of<2>({x, y}, {true, true}); }
  KILN_DEVICE Place finish(State state) const { return state.place; }
};

template <class T, class Place>
using ArgMax = PlaceOf<Max<T>, Place>;
template <class T, class Place>
using ArgMin = PlaceOf<Min<T>, Place>;

// Sums e^(term - peak), which cannot overflow.
template <class T>
struct LogSumExp {
  using Term = T;
  struct State {
    T peak, sum;
  };

  // Subtracting an infinite peak would turn its own term into NaN.
  KILN_DEVICE static T shift_for(T peak) { return fabs(peak) < highest<T>() ? peak : T(0); }

  KILN_DEVICE State identity() const { return {lowest<T>(), 0}; }

  template <int N>
  KILN_DEVICE State of(const T (&terms)[N], const bool (&exists)[N]) const {
    const T peak = Max<T>().of(terms, exists);
    T powers[N];
#pragma unroll
    for (int i = 0; i < N; ++i) powers[i] = exp(terms[i] - shift_for(peak));
    return {peak, Sum<T>().of(powers, exists)};
  }

  KILN_DEVICE State operator()(State x, State y) const {
    const T peak = maximum(x.peak, y.peak);
    const auto rescaled = [&](State part) {
      return part.sum == 0 ? T(0) : part.sum * exp(part.peak - shift_for(peak));
    };
    return {peak, rescaled(x) + rescaled(y)};
  }

  KILN_DEVICE T finish(State state) const { return state.peak + log(state.sum); }
};

// The sum of squared distances from the mean, merged by Chan's formula. The mean is kept as its distance
// from one of the terms, so that terms which lie far from 0 but close together lose no bits.
template <class T>
struct Spread {
  using Term = T;
  struct State {
    T count, origin, mean, squares;
  };

  KILN_DEVICE State identity() const { return {}; }

  template <int N>
  KILN_DEVICE State of(const T (&terms)[N], const bool (&exists)[N]) const {
    const auto total = [&](auto value) {
      return merge_pairwise<N>(Sum<T>(),
                               [&](int i) { return exists[i] ? value(terms[i] - terms[0]) : T(0); });
    };
    const T count = total([](T) { return T(1); });
    const T mean = total([](T distance) { return distance; }) / fmax(count, T(1));
    return {count, terms[0], mean, total([&](T distance) { return (distance - mean) * (distance - mean); })};
  }

  KILN_DEVICE State operator()(State x, State y) const {
    if (x.count == 0 || y.count == 0) return x.count == 0 ? y : x;
    const T count = x.count + y.count;
    const T origin = fmin(x.origin, y.origin);
    const T x_mean = (x.origin - origin) + x.mean;
    const T y_mean = (y.origin - origin) + y.mean;
    const T share = 1 / count;
    return {count, origin, x_mean * (x.count * share) + y_mean * (y.count * share),
            (x.squares + y.squares) + (x_mean - y_mean) * (x_mean - y_mean) * (x.count * y.count * share)};
  }

  KILN_DEVICE T finish(State state) const { return state.squares; }
};

}  // namespace kiln
