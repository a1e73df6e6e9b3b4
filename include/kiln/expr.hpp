#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "kiln/scalar.hpp"
#include "kiln/tensor.hpp"

namespace kiln {

namespace detail {
struct ExprNode;
}

/// Work not yet done. Runtime::eval and Runtime::assign write it out as a program, so it means what that
/// text means and runs the same kernels. Numbers become scalar arguments.
class KILN_API Expr {
 public:
  Expr(const Tensor& tensor);
  Expr(Scalar scalar);

  template <class Number>
    requires std::convertible_to<Number, Scalar>
  Expr(Number number) : Expr(Scalar(number)) {}

  // Moving copies, so that no expression is ever without a value.
  Expr(const Expr&) = default;
  Expr& operator=(const Expr&) = default;
  ~Expr() = default;

 private:
  friend struct detail::ExprNode;
  explicit Expr(std::shared_ptr<const detail::ExprNode> node) : node_(std::move(node)) {}

  std::shared_ptr<const detail::ExprNode> node_;
};

namespace detail {

KILN_API Expr function_call(std::string_view name, std::vector<Expr> operands);
KILN_API Expr reduction(std::string_view name, const Expr& x, const Dims& axes, bool keepdims);

template <class T>
concept TensorOrExpr = std::same_as<T, Tensor> || std::same_as<T, Expr>;

/// Numbers convert to Expr too, and an operator must not capture a pair of those.
template <class X, class Y>
concept Operands =
    (TensorOrExpr<X> || TensorOrExpr<Y>) && std::convertible_to<X, Expr> && std::convertible_to<Y, Expr>;

}  // namespace detail

#define KILN_UNARY(name) \
  inline Expr name(const Expr& x) { return detail::function_call(#name, {x}); }

#define KILN_BINARY(name) \
  inline Expr name(const Expr& x, const Expr& y) { return detail::function_call(#name, {x, y}); }

#define KILN_OPERATOR(symbol, name)              \
  KILN_BINARY(name)                              \
  template <class X, class Y>                    \
    requires detail::Operands<X, Y>              \
  Expr operator symbol(const X& x, const Y& y) { \
    return name(x, y);                           \
  }

// Without axes, these reduce the whole tensor.
#define KILN_REDUCTION(name)                                                 \
  KILN_UNARY(name)                                                           \
  inline Expr name(const Expr& x, const Dims& axes, bool keepdims = false) { \
    return detail::reduction(#name, x, axes, keepdims);                      \
  }

// clang-format off
KILN_OPERATOR(+, add) KILN_OPERATOR(-, subtract) KILN_OPERATOR(*, multiply) KILN_OPERATOR(/, divide)
KILN_OPERATOR(%, remainder) KILN_OPERATOR(&, bitwise_and) KILN_OPERATOR(|, bitwise_or)
KILN_OPERATOR(^, bitwise_xor) KILN_OPERATOR(<<, bitwise_left_shift) KILN_OPERATOR(>>, bitwise_right_shift)
KILN_OPERATOR(==, equal) KILN_OPERATOR(!=, not_equal) KILN_OPERATOR(<, less) KILN_OPERATOR(<=, less_equal)
KILN_OPERATOR(>, greater) KILN_OPERATOR(>=, greater_equal)

KILN_UNARY(abs) KILN_UNARY(acos) KILN_UNARY(acosh) KILN_UNARY(asin) KILN_UNARY(asinh) KILN_UNARY(atan)
KILN_UNARY(atanh) KILN_UNARY(bitwise_invert) KILN_UNARY(ceil) KILN_UNARY(conj) KILN_UNARY(cos)
KILN_UNARY(cosh) KILN_UNARY(erf) KILN_UNARY(exp) KILN_UNARY(expm1) KILN_UNARY(floor) KILN_UNARY(imag)
KILN_UNARY(isfinite) KILN_UNARY(isinf) KILN_UNARY(isnan) KILN_UNARY(log) KILN_UNARY(log10) KILN_UNARY(log1p)
KILN_UNARY(log2) KILN_UNARY(logical_not) KILN_UNARY(negative) KILN_UNARY(positive) KILN_UNARY(real)
KILN_UNARY(reciprocal) KILN_UNARY(round) KILN_UNARY(rsqrt) KILN_UNARY(sigmoid) KILN_UNARY(sign)
KILN_UNARY(signbit) KILN_UNARY(sin) KILN_UNARY(sinh) KILN_UNARY(sqrt) KILN_UNARY(square) KILN_UNARY(tan)
KILN_UNARY(tanh) KILN_UNARY(trunc)
KILN_UNARY(erfc) KILN_UNARY(erfinv) KILN_UNARY(exp2) KILN_UNARY(lgamma)

KILN_UNARY(gelu) KILN_UNARY(gelu_grad) KILN_UNARY(gelu_tanh) KILN_UNARY(gelu_tanh_grad) KILN_UNARY(qgelu)
KILN_UNARY(qgelu_grad) KILN_UNARY(silu) KILN_UNARY(silu_grad) KILN_UNARY(relu) KILN_UNARY(relu_grad)
KILN_UNARY(srelu) KILN_UNARY(srelu_grad) KILN_UNARY(geglu) KILN_UNARY(qgeglu) KILN_UNARY(swiglu)
KILN_UNARY(reglu) KILN_UNARY(sreglu)

KILN_BINARY(atan2) KILN_BINARY(copysign) KILN_BINARY(floor_divide) KILN_BINARY(hypot) KILN_BINARY(logaddexp)
KILN_BINARY(logical_and) KILN_BINARY(logical_or) KILN_BINARY(logical_xor) KILN_BINARY(maximum)
KILN_BINARY(minimum) KILN_BINARY(nextafter) KILN_BINARY(pow)

KILN_REDUCTION(sum) KILN_REDUCTION(prod) KILN_REDUCTION(mean) KILN_REDUCTION(max) KILN_REDUCTION(min)
KILN_REDUCTION(argmax) KILN_REDUCTION(argmin) KILN_REDUCTION(any) KILN_REDUCTION(all) KILN_REDUCTION(var)
KILN_REDUCTION(std) KILN_REDUCTION(logsumexp)

#undef KILN_UNARY
#undef KILN_BINARY
#undef KILN_OPERATOR
#undef KILN_REDUCTION

inline Expr operator-(const Expr& x) { return negative(x); }
// clang-format on
inline Expr operator~(const Expr& x) { return bitwise_invert(x); }

KILN_API Expr cast(const Expr& x, DType dtype);
KILN_API Expr where(const Expr& condition, const Expr& x, const Expr& y);

/// An argument that is left out, or is `{}`, has the language's default.
using OptionalExpr = std::optional<Expr>;

KILN_API Expr clip(const Expr& x, const OptionalExpr& min = {}, const OptionalExpr& max = {});
KILN_API Expr softmax(const Expr& x, std::int64_t axis = -1);
KILN_API Expr log_softmax(const Expr& x, std::int64_t axis = -1);
KILN_API Expr rms_norm(const Expr& x, const OptionalExpr& weight = {}, const OptionalExpr& eps = {});
KILN_API Expr layer_norm(const Expr& x, const OptionalExpr& weight = {}, const OptionalExpr& bias = {},
                         const OptionalExpr& eps = {});
KILN_API Expr clamped_swiglu(const Expr& x, const OptionalExpr& limit = {}, const OptionalExpr& alpha = {},
                             const OptionalExpr& offset = {});

KILN_API Expr matmul(const Expr& a, const Expr& b, Precision precision = Precision::exact);

/// In `dtype`, as i32 for operands of i8.
KILN_API Expr matmul(const Expr& a, const Expr& b, DType dtype);

/// A function that Runtime::define was given.
KILN_API Expr call(std::string_view name, std::vector<Expr> operands);

/// `x[index]` along `axis`.
KILN_API Expr take(const Expr& x, const Expr& index, std::int64_t axis = 0);

/// The lengths of segments, or else `Lengths::from_offsets(offsets)`.
class Lengths {
 public:
  Lengths(const Expr& lengths) : vector_(lengths) {}
  Lengths(const Tensor& lengths) : vector_(lengths) {}

  static Lengths from_offsets(const Expr& offsets) {
    Lengths lengths(offsets);
    lengths.are_offsets_ = true;
    return lengths;
  }

 private:
  friend struct detail::ExprNode;
  Expr vector_;
  bool are_offsets_ = false;
};

KILN_API Expr pack_segments(const Expr& x, const Lengths& lengths, std::int64_t max_length,
                            const OptionalExpr& pad = {}, bool exact = false);
KILN_API Expr unpack_segments(const Expr& p, const Lengths& lengths, std::int64_t rows);
KILN_API Expr segment_mask(const Lengths& lengths, std::int64_t max_length);
KILN_API Expr segment_repeat(const Expr& v, const Lengths& lengths, std::int64_t rows);
KILN_API Expr segment_sum(const Expr& x, const Lengths& lengths);
KILN_API Expr segment_mean(const Expr& x, const Lengths& lengths);
KILN_API Expr segment_max(const Expr& x, const Lengths& lengths);
KILN_API Expr segment_matmul(const Expr& x, const Expr& w, const Lengths& lengths,
                             Precision precision = Precision::exact);

KILN_API Expr bitcast(const Expr& x, DType dtype);
KILN_API Expr unpack_bits(const Expr& q, std::int64_t bits);
KILN_API Expr pack_bits(const Expr& x, std::int64_t bits);

/// Where there is none, a function takes all the elements in row-major order.
using OptionalAxis = std::optional<std::int64_t>;

KILN_API Expr concat(std::vector<Expr> tensors, std::int64_t axis = 0);
KILN_API Expr stack(std::vector<Expr> tensors, std::int64_t axis = 0);
KILN_API Expr roll(const Expr& x, std::int64_t shift, OptionalAxis axis = {});
KILN_API Expr repeat(const Expr& x, std::int64_t count, OptionalAxis axis = {});
KILN_API Expr swapaxes(const Expr& x, std::int64_t axis1, std::int64_t axis2);
KILN_API Expr full(const Dims& shape, const Expr& value, DType dtype);
inline Expr zeros(const Dims& shape, DType dtype = f32) { return full(shape, false, dtype); }
KILN_API Expr take_along_axis(const Expr& x, const Expr& indices, std::int64_t axis = -1);

/// `widths` has what goes before and after each axis, or one pair for all.
KILN_API Expr pad(const Expr& x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths,
                  const OptionalExpr& value = {});

using OptionalLengths = std::optional<Lengths>;

KILN_API Expr cumsum(const Expr& x, OptionalAxis axis = {}, bool reverse = false,
                     const OptionalLengths& lengths = {});
KILN_API Expr cumprod(const Expr& x, OptionalAxis axis = {}, bool reverse = false,
                      const OptionalLengths& lengths = {});
KILN_API Expr cummax(const Expr& x, OptionalAxis axis = {}, bool reverse = false,
                     const OptionalLengths& lengths = {});
KILN_API Expr cummin(const Expr& x, OptionalAxis axis = {}, bool reverse = false,
                     const OptionalLengths& lengths = {});
KILN_API Expr logcumsumexp(const Expr& x, OptionalAxis axis = {}, bool reverse = false,
                           const OptionalLengths& lengths = {});
KILN_API Expr linear_scan(const Expr& a, const Expr& b, std::int64_t axis, bool reverse = false,
                          const OptionalLengths& lengths = {});

KILN_API Expr sort(const Expr& x, std::int64_t axis = -1, bool descending = false);
KILN_API Expr argsort(const Expr& x, std::int64_t axis = -1, bool descending = false);

/// The values, and their indices.
KILN_API std::pair<Expr, Expr> topk(const Expr& x, std::int64_t k, std::int64_t axis = -1,
                                    bool largest = true);

enum class Side : bool { left, right };
KILN_API Expr searchsorted(const Expr& a, const Expr& v, Side side = Side::left);
KILN_API Expr flatnonzero(const Expr& x, std::int64_t size, std::int64_t fill = -1);

KILN_API Expr scatter_add(const Expr& x, const Expr& index, const Expr& values, std::int64_t axis = 0);
KILN_API Expr scatter_max(const Expr& x, const Expr& index, const Expr& values, std::int64_t axis = 0);
KILN_API Expr scatter_min(const Expr& x, const Expr& index, const Expr& values, std::int64_t axis = 0);
KILN_API Expr bincount(const Expr& x, std::int64_t length, const OptionalExpr& weights = {});

KILN_API Expr random_bits(const Expr& seed, const Dims& shape, const OptionalExpr& offset = {});
KILN_API Expr uniform(const Expr& seed, const Dims& shape, const OptionalExpr& offset = {});
KILN_API Expr normal(const Expr& seed, const Dims& shape, const OptionalExpr& offset = {});

/// The keywords of the language's `sample`.
struct SampleOptions {
  OptionalExpr offset = {};
  OptionalExpr temperature = {};
  OptionalExpr top_k = {};
  OptionalExpr top_p = {};
};

KILN_API Expr sample(const Expr& logits, const Expr& seed, const SampleOptions& options = {});

/// The keywords of the language's `attention`.
struct AttentionOptions {
  bool causal = false;
  OptionalExpr scale = {};
  std::optional<std::int64_t> window = {};

  /// Each is called once. It picks an element of a tensor with `take`, one axis at a time.
  std::function<Expr(Expr s, Expr b, Expr h, Expr i, Expr j)> score = {};
  std::function<Expr(Expr b, Expr h, Expr i, Expr j)> mask = {};

  OptionalExpr sinks = {};
  std::optional<Lengths> lengths = {};
  OptionalExpr pages = {};
  std::optional<Lengths> query_lengths = {};
};

KILN_API Expr attention(const Expr& q, const Expr& k, const Expr& v, const AttentionOptions& options = {});

KILN_API Expr dequantize(const Expr& q, const Expr& scales, const OptionalExpr& zeros = {},
                         std::int64_t bits = 4);
KILN_API Expr scaled_matmul(const Expr& a, const Expr& b, const Expr& a_scales, const Expr& b_scales);
KILN_API Expr segment_matmul(const Expr& x, const Expr& w, const Lengths& lengths, const Expr& x_scales,
                             const Expr& w_scales);
KILN_API Expr dequantize_mx(const Expr& q, const Expr& s, std::int64_t axis = -1);

}  // namespace kiln
