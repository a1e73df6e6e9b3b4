// How terms become a result. A reducer adds a batch of terms to a State with `fold`, merges two states with
// its call operator, to the same bits in either order, and ends with `finalize`.
#pragma once

#include "prelude/math.cuh"

namespace kiln {

// Merges value(first) to value(first + N - 1) in pairs, which keeps the chain of roundings short. `first`
// ends up a constant too, but as a template parameter it would make NVRTC instantiate each node of the tree.
template <int N, class Merge, class Value>
KILN_DEVICE auto merge_pairwise(Merge merge, Value value, int first = 0) {
  if constexpr (N == 1) {
    return value(first);
  } else {
    return merge(merge_pairwise<N / 2>(merge, value, first),
                 merge_pairwise<N - N / 2>(merge, value, first + N / 2));
  }
}

// A batch of one row's terms, as Items chunks of Width. The items that exist come first. The others repeat
// terms of the same row, which an extreme can ignore.
template <class T, int Items, int Width, bool IsInOrder>
struct Terms {
  static constexpr int kCount = Items * Width;
  static constexpr int kInOrder = IsInOrder ? kCount : Width;  // Runs this long keep the row's own order.

  T values[kCount];
  bool has_item[Items];

  KILN_DEVICE bool exists(int i) const { return has_item[i / Width]; }

  // As merge_pairwise, for those that exist. The first must.
  template <int N = kCount, class Merge>
  KILN_DEVICE T merge_existing(Merge merge, int first = 0) const {
    if constexpr (N == 1) {
      return values[first];
    } else {
      const int middle = first + N / 2;
      const T left = merge_existing<N / 2>(merge, first);
      const T right = merge_existing<N - N / 2>(merge, middle);
      return middle / Width == first / Width || exists(middle) ? merge(left, right) : left;
    }
  }
};

// Picks one of the reductions of a row program's formula.
template <int Number>
struct Pass {};

// For reducers whose state is one term.
template <class Reducer, class T, bool IgnoresRepeats>
struct Plain {  // NOLINT(bugprone-crtp-constructor-accessibility): reducers are aggregates.
  using Term = T;
  using State = T;

  template <class Terms>
  KILN_DEVICE T fold(T total, const Terms& terms) const {
    const Reducer reducer;
    if constexpr (IgnoresRepeats) {
      return reducer(total, merge_pairwise<Terms::kCount>(reducer, [&](int i) { return terms.values[i]; }));
    } else {
      const T merged = terms.merge_existing(reducer);
      return terms.exists(0) ? reducer(total, merged) : total;
    }
  }

  KILN_DEVICE T finalize(T state) const { return state; }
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

// The first place of the extreme, which is a NaN if there is one.
template <class Extreme, class Place>
struct PlaceOf {
  using Value = typename Extreme::Term;
  using Term = Pair<Value, Place>;
  using State = Term;

  KILN_DEVICE State identity() const { return {Extreme().identity(), highest<Place>()}; }

  template <class Terms>
  KILN_DEVICE State fold(State total, const Terms& terms) const {
    const auto extreme = Extreme()(
        total.first, merge_pairwise<Terms::kCount>(Extreme(), [&](int i) { return terms.values[i].first; }));
    if (is_nan(extreme)) return {extreme, first_hit(total, terms, [](Value value) { return is_nan(value); })};
    return {extreme, first_hit(total, terms, [&](Value value) { return value == extreme; })};
  }

  template <class Terms, class IsHit>
  KILN_DEVICE static Place first_hit(const State& total, const Terms& terms, IsHit is_hit) {
    const auto first_in_run = [&](int run) {
      Place first = highest<Place>();
#pragma unroll
      for (int i = (run + 1) * Terms::kInOrder - 1; i >= run * Terms::kInOrder; --i) {
        if (is_hit(terms.values[i].first)) first = terms.values[i].second;
      }
      return first;
    };
    const Place first = merge_pairwise<Terms::kCount / Terms::kInOrder>(Min<Place>(), first_in_run);
    return is_hit(total.first) ? minimum(total.second, first) : first;
  }

  KILN_DEVICE State operator()(State x, State y) const {
    const auto extreme = Extreme()(x.first, y.first);
    const auto place_of = [&](State z) {
      return z.first == extreme || is_nan(z.first) ? z.second : highest<Place>();
    };
    return {extreme, minimum(place_of(x), place_of(y))};
  }

  KILN_DEVICE Place finalize(State state) const { return state.second; }
};

template <class T, class Place>
using ArgMax = PlaceOf<Max<T>, Place>;
template <class T, class Place>
using ArgMin = PlaceOf<Min<T>, Place>;

// The online softmax: it sums e^(term - max), which cannot overflow, and rescales the sum when the maximum
// rises.
template <class T, bool IsOfHalves>
struct OnlineSoftmax {
  using Term = T;
  struct State {
    T max, sum;
  };

  // Subtracting an infinite maximum would turn its own term into NaN.
  KILN_DEVICE static T shift_for(T max) { return fabs(max) < highest<T>() ? max : T(0); }

  KILN_DEVICE State identity() const { return {lowest<T>(), 0}; }

  KILN_DEVICE static T rescaled(State part, T max) {
    return part.sum == 0 ? T(0) : part.sum * exp(part.max - shift_for(max));
  }

  template <class Terms>
  KILN_DEVICE State fold(State total, Terms terms) const {
    const T max = Max<T>().fold(total.max, terms);
#pragma unroll
    for (T& value : terms.values) {
      value = IsOfHalves ? T(half_exp(f32(value - shift_for(max)))) : exp(value - shift_for(max));
    }
    return {max, Sum<T>().fold(rescaled(total, max), terms)};
  }

  KILN_DEVICE State operator()(State x, State y) const {
    const T max = maximum(x.max, y.max);
    return {max, rescaled(x, max) + rescaled(y, max)};
  }

  // As written, the sum would have subtracted an infinite maximum from itself.
  KILN_DEVICE State finalize(State state) const { return {state.max, state.sum + (state.max - state.max)}; }
};

template <class T>
struct LogSumExp : OnlineSoftmax<T, false> {
  KILN_DEVICE T finalize(typename LogSumExp::State state) const { return state.max + log(state.sum); }
};

// The variance, from Welford states that are merged by Chan's formula. The mean is kept as its distance from
// one of the terms, so that terms which lie far from 0 but close together lose no bits.
//
// The sum of squares would overflow long before their mean. So it is kept over `unit(count)`, and a batch's
// terms are scaled down first. Both are powers of two, which change no rounding.
template <class T>
struct Variance {
  using Term = T;

  struct State {
    T count, origin, mean, squares;
  };

  enum : int { kTermScale = 8 };

  KILN_DEVICE State identity() const { return {}; }

  // Of a count, and finite for 0. A division would take longer than all the rest of a merge.
  KILN_DEVICE static T inverse(T count) {
    count = fmax(count, T(1));
    T inverse = quick_reciprocal(f32(count));
#pragma unroll
    for (int round = 0; round < (sizeof(T) == 8 ? 2 : 0); ++round) {
      inverse = fma(inverse, fma(-count, inverse, T(1)), inverse);
    }
    return inverse;
  }

  // The count rounded down to a power of two, and the reciprocal of that.
  KILN_DEVICE static f32 unit(T count) { return bits_as<f32>(bits_as<u32>(f32(count)) & 0x7f800000U); }
  KILN_DEVICE static T per_unit(T count) { return bits_as<f32>(0x7f000000U - bits_as<u32>(unit(count))); }

  template <class Terms>
  KILN_DEVICE State fold(State total, Terms terms) const {
    const T origin = total.count == 0 ? terms.values[0] * (T(1) / kTermScale) : total.origin;
#pragma unroll
    for (T& value : terms.values) value = fma(value, T(1) / kTermScale, -origin);
    const T added = T(merge_pairwise<Terms::kCount>(Sum<int>(), [&](int i) { return int(terms.exists(i)); }));
    const T mean = Sum<T>().fold(T(0), terms) * inverse(added);
    T squares = 0;
#pragma unroll
    for (int i = 0; i < Terms::kCount; ++i) {
      if (terms.exists(i)) squares = fma(terms.values[i] - mean, terms.values[i] - mean, squares);
    }
    const T count = total.count + added;
    const T share = added * inverse(count);
    const T gap = mean - total.mean;
    const T scale = per_unit(count);
    return {count, origin, fma(gap, share, total.mean),
            fma(gap * (total.count * share * scale), gap,
                fma(total.squares, unit(total.count) * scale, squares * scale))};
  }

  KILN_DEVICE State operator()(State x, State y) const {
    if (x.count == 0) x.origin = y.origin;
    if (y.count == 0) y.origin = x.origin;
    const T count = x.count + y.count;
    const T origin = fmin(x.origin, y.origin);
    const T x_mean = (x.origin - origin) + x.mean;
    const T y_mean = (y.origin - origin) + y.mean;
    const T share = inverse(count);
    const T scale = per_unit(count);
    const T within = x.squares * (unit(x.count) * scale) + y.squares * (unit(y.count) * scale);
    return {count, origin, x_mean * (x.count * share) + y_mean * (y.count * share),
            within + (x_mean - y_mean) * (x.count * y.count * share * scale) * (x_mean - y_mean)};
  }

  KILN_DEVICE T finalize(State state) const {
    return state.squares / (state.count * per_unit(state.count)) * (kTermScale * kTermScale);
  }
};

// Finishes a reduction whose terms another kernel has folded into states.
template <class Reducer>
struct Merged : Reducer {
  using State = typename Reducer::State;
  using Term = State;

  template <class Terms>
  KILN_DEVICE State fold(State total, const Terms& terms) const {
    return terms.exists(0) ? Reducer()(total, terms.merge_existing(Reducer())) : total;
  }
};

// A whole reduction in one thread, over a short axis that is unrolled.
template <class Reducer, class... Values>
KILN_DEVICE auto reduce_all(Values... values) {
  const Reducer reducer;
  const Terms<typename Reducer::Term, 1, sizeof...(Values), true> terms = {{values...}, {true}};
  return reducer.finalize(reducer.fold(reducer.identity(), terms));
}

// Two reductions over the same axes, in one reading of their inputs.
template <class First, class Second>
struct Both {
  using Term = Pair<typename First::Term, typename Second::Term>;
  using State = Pair<typename First::State, typename Second::State>;

  KILN_DEVICE State identity() const { return {First().identity(), Second().identity()}; }

  template <int Items, int Width, bool IsInOrder>
  KILN_DEVICE State fold(State total, const Terms<Term, Items, Width, IsInOrder>& terms) const {
    Terms<typename First::Term, Items, Width, IsInOrder> firsts;
    Terms<typename Second::Term, Items, Width, IsInOrder> seconds;
#pragma unroll
    for (int i = 0; i < Items * Width; ++i) {
      firsts.values[i] = terms.values[i].first;
      seconds.values[i] = terms.values[i].second;
      firsts.has_item[i / Width] = seconds.has_item[i / Width] = terms.exists(i);
    }
    return {First().fold(total.first, firsts), Second().fold(total.second, seconds)};
  }

  KILN_DEVICE State operator()(State x, State y) const {
    return {First()(x.first, y.first), Second()(x.second, y.second)};
  }

  KILN_DEVICE auto finalize(State state) const {
    return pair_of(First().finalize(state.first), Second().finalize(state.second));
  }
};

}  // namespace kiln
