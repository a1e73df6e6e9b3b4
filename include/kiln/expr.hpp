#pragma once

#include <concepts>
#include <memory>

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

KILN_API Expr operator+(const Expr& x, const Expr& y);
KILN_API Expr operator-(const Expr& x, const Expr& y);
KILN_API Expr operator*(const Expr& x, const Expr& y);
KILN_API Expr operator/(const Expr& x, const Expr& y);
KILN_API Expr operator-(const Expr& x);

KILN_API Expr maximum(const Expr& x, const Expr& y);
KILN_API Expr minimum(const Expr& x, const Expr& y);
KILN_API Expr exp(const Expr& x);
KILN_API Expr log(const Expr& x);
KILN_API Expr sqrt(const Expr& x);
KILN_API Expr tanh(const Expr& x);
KILN_API Expr relu(const Expr& x);
KILN_API Expr gelu(const Expr& x);
KILN_API Expr silu(const Expr& x);
KILN_API Expr cast(const Expr& x, DType dtype);

/// Without axes, these reduce the whole tensor.
KILN_API Expr sum(const Expr& x);
KILN_API Expr mean(const Expr& x);
KILN_API Expr max(const Expr& x);
KILN_API Expr min(const Expr& x);
KILN_API Expr sum(const Expr& x, const Dims& axes, bool keepdims = false);
KILN_API Expr mean(const Expr& x, const Dims& axes, bool keepdims = false);
KILN_API Expr max(const Expr& x, const Dims& axes, bool keepdims = false);
KILN_API Expr min(const Expr& x, const Dims& axes, bool keepdims = false);

enum class Precision {
  exact,  ///< f32 operands keep all their bits.
  tf32,   ///< f32 operands are rounded to 10 bits of fraction and use the tensor cores.
};

KILN_API Expr matmul(const Expr& a, const Expr& b, Precision precision = Precision::exact);

KILN_API Expr pack_segments(const Expr& x, const Expr& lengths, std::int64_t max_length);
KILN_API Expr pack_segments(const Expr& x, const Expr& lengths, std::int64_t max_length, const Expr& pad);

}  // namespace kiln
