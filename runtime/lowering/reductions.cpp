// Says for each reduction what is folded, in which type, and what is done with the result.
#include "runtime/lowering/reductions.hpp"

#include <limits>

#include "base/fail.hpp"
#include "runtime/lowering/anchors.hpp"
#include "runtime/lowering/pointwise.hpp"

namespace kiln {
namespace {

bool is_integral(const Array& x) { return kind_of(x.dtype) <= Kind::integer; }

// One operand's reductions over one set of axes.
class Reducing {
 public:
  Reducing(Program& program, const Array& input, const ReducedAxes& over)
      : program_(program), text_(over.text), x_(as_tensor(input)), reduced_(x_.shape.size(), !over.axes) {
    for (const Int axis : over.axes.value_or(Dims{})) {
      const int at = checked_axis(axis, static_cast<int>(x_.shape.size()));
      if (reduced_[at]) fail(ErrorCode::shape, "axis {} is named twice", at);
      reduced_[at] = true;
    }
    for (std::size_t i = 0; i < x_.shape.size(); ++i) {
      if (reduced_[i]) count_ *= x_.shape[i];
      if (!reduced_[i]) kept_.push_back(x_.shape[i]);
      if (!reduced_[i] || over.keepdims) shape_.push_back(reduced_[i] ? 1 : x_.shape[i]);
    }
  }

  Array accumulated(std::string_view reducer) { return fold(reducer, x_, sum_dtype(x_.dtype)); }

  Array mean() {
    if (!is_integral(x_)) return divided(accumulated("Sum"), launch_scalar(count_));
    // A sum of i64 wraps, which would make its mean meaningless.
    const Array total = cast(fold("Sum", x_, size_of(x_.dtype) == 8 ? f64 : i64), f64);
    return cast(divided(total, launch_scalar(count_)), f32);
  }

  Array extreme(std::string_view reducer) {
    check_extreme();
    return fold(reducer, x_, x_.dtype);
  }

  Array place_of_extreme(std::string_view reducer) {
    check_extreme();
    const DType type = compute_dtype(x_.dtype);
    const NodePtr place = places();
    const Fold placed = {reducer,
                         formatted("{}, {}", name_of(type), name_of(place->type)),
                         2 * std::max(size_of(type), size_of(place->type)),
                         {convert_node(x_.node, type), place},
                         "pair_of({}, {})"};
    return cast(add_step(placed, place->type, place->type), i64);
  }

  Array truth(std::string_view reducer) { return fold(reducer, cast(x_, boolean), boolean); }

  Array log_sum_exp() {
    if (kind_of(x_.dtype) == Kind::complex) fail(ErrorCode::dtype, "logsumexp does not take complex numbers");
    return fold("LogSumExp", x_, is_integral(x_) ? f32 : promote(x_.dtype, x_.dtype), 2);
  }

  Array variance(const Array& correction) {
    if (!correction.is_scalar || kind_of(correction.dtype) == Kind::complex) {
      fail(ErrorCode::dtype, "correction must be a real number");
    }
    Array result = uncorrected_variance();
    if (literal_of(correction) != 0) {
      const Array count = launch_scalar(count_);
      const Array freedom =
          apply(program_, "maximum", {apply(program_, "subtract", {count, correction}), constant(0)});
      // Not in f64, which is slow on most cards.
      const DType type = compute_dtype(result.dtype);
      Array factor = divided(cast(count, type), cast(freedom, type));
      factor.is_scalar = true;
      result = apply(program_, "multiply", {result, factor});
    }
    return is_integral(x_) ? cast(result, f32) : result;
  }

 private:
  Array uncorrected_variance() {
    constexpr int kFields = 4;
    if (kind_of(x_.dtype) == Kind::complex) {
      const auto of_part = [&](std::string_view name) {
        const Array part = apply(program_, name, {x_});
        return fold("Variance", part, part.dtype, kFields);
      };
      return apply(program_, "add", {of_part("real"), of_part("imag")});
    }
    // f32 does not hold every i32.
    const DType holder = size_of(x_.dtype) > 2 ? f64 : f32;
    return fold("Variance", x_, is_integral(x_) ? holder : promote(x_.dtype, x_.dtype), kFields);
  }

  Array divided(const Array& x, const Array& y) { return apply(program_, "divide", {x, y}); }

  void check_extreme() const {
    if (count_ == 0) fail(ErrorCode::shape, "an empty axis has no largest or smallest element");
    check_ordered(x_);
  }

  // Each element's position, in row-major order, among those that it is reduced with.
  NodePtr places() const {
    Dims extents = x_.shape;
    for (std::size_t i = 0; i < extents.size(); ++i) extents[i] = reduced_[i] ? extents[i] : 1;
    return load_node(
        {kPositions, count_ < std::numeric_limits<int>::max() ? i32 : i64, contiguous_layout(extents)});
  }

  // The reducer's state is `fields` values of the type that `dtype` is computed in.
  Array fold(std::string_view reducer, const Array& terms, DType dtype, int fields = 1) {
    const DType type = compute_dtype(dtype);
    return add_step(Fold::of(reducer, convert_node(terms.node, type), fields), type, dtype);
  }

  Array add_step(const Fold& fold, DType type, DType dtype) {
    const Reduction reduction = {fold, x_.shape, reduced_};
    return reshaped(program_, add_anchor(program_, reduction, {type, dtype, kept_}, text_), shape_);
  }

  Program& program_;
  std::string_view text_;
  Array x_;
  std::vector<bool> reduced_;
  Dims kept_;
  Dims shape_;
  Int count_ = 1;
};

}  // namespace

Array reduce(Program& program, Reducer reducer, const Array& input, const ReducedAxes& over) {
  Reducing x(program, input, over);
  switch (reducer) {
    case Reducer::sum: return x.accumulated("Sum");
    case Reducer::prod: return x.accumulated("Prod");
    case Reducer::mean: return x.mean();
    case Reducer::max: return x.extreme("Max");
    case Reducer::min: return x.extreme("Min");
    case Reducer::argmax: return x.place_of_extreme("ArgMax");
    case Reducer::argmin: return x.place_of_extreme("ArgMin");
    case Reducer::any: return x.truth("Max");
    case Reducer::all: return x.truth("Min");
    case Reducer::logsumexp: break;
  }
  return x.log_sum_exp();
}

Array variance(Program& program, const Array& input, const ReducedAxes& over, const Array& correction) {
  return Reducing(program, input, over).variance(correction);
}

}  // namespace kiln
