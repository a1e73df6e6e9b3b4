#include "runtime/syntax/advice.hpp"

#include <algorithm>
#include <array>

#include "base/formatted.hpp"
#include "base/spelling.hpp"
#include "runtime/core/dtype.hpp"

namespace kiln {
namespace {

struct Advice {
  std::string_view typed;  // Alternatives, between spaces.
  std::string_view right;
};

constexpr auto kFunctions = std::to_array<Advice>({
    {"clamp hardtanh", "clip(x, min, max)"},
    {"clamp_min fmax", "maximum(x, y)"},
    {"clamp_max fmin", "minimum(x, y)"},
    {"amax", "max(x, axis)"},
    {"amin", "min(x, axis)"},
    {"average", "mean(x, axis)"},
    {"norm", "sqrt(sum(x * x, axis))"},
    {"power", "x ** y"},
    {"mul", "x * y"},
    {"sub", "x - y"},
    {"div true_divide", "x / y"},
    {"neg", "-x"},
    {"mod fmod", "x % y, which has the sign of y"},
    {"absolute fabs", "abs(x)"},
    {"rint around", "round(x)"},
    {"ln", "log(x)"},
    {"arcsin", "asin(x)"},
    {"arccos", "acos(x)"},
    {"arctan", "atan(x)"},
    {"arctan2", "atan2(x, y)"},
    {"arcsinh", "asinh(x)"},
    {"arccosh", "acosh(x)"},
    {"arctanh", "atanh(x)"},
    {"swish", "silu(x)"},
    {"expit logistic", "sigmoid(x)"},
    {"masked_fill", "where(mask, value, x)"},
    {"astype to type float half double bfloat16 int long bool", "cast(x, dtype), with a dtype such as f32"},
    {"dot mm bmm", "a @ b"},
    {"linear", "x @ w.T + bias"},
    {"outer", "a[:, None] * b"},
    {"transpose t moveaxis", "x.T, or permute(x, axes)"},
    {"view flatten ravel", "reshape(x, shape)"},
    {"expand expand_as", "broadcast_to(x, shape)"},
    {"unsqueeze expand_dims", "x[None], or x[:, None]"},
    {"squeeze", "x[0], or x[:, 0]"},
    {"flip", "x[::-1]"},
    {"take index_select embedding", "x[index]"},
    {"cat concatenate hstack vstack", "concat((a, b), axis)"},
    {"repeat_interleave", "repeat(x, count, axis)"},
    {"gather", "take_along_axis(x, indices, axis)"},
    {"index_add", "scatter_add(x, index, values, axis)"},
    {"ones", "full(shape, 1.0)"},
    {"rand random", "uniform(seed, shape)"},
    {"randn", "normal(seed, shape)"},
    {"multinomial categorical", "sample(logits, seed)"},
    {"nonzero", "flatnonzero(x, size)"},
    {"len size", "x.shape[0]"},
    {"range", "arange(stop)"},
    {"copy clone contiguous detach", "x itself, since an output is always a new tensor"},
});

constexpr auto kKeywords = std::to_array<Advice>({
    {"dim dims axes", "axis="},
    {"ddof unbiased", "correction="},
    {"a_min", "min="},
    {"a_max", "max="},
    {"dtype", "cast(..., dtype) around the operand or the result"},
    {"out", "the target before '='"},
});

constexpr auto kTokens = std::to_array<Advice>({
    {"and &&", "(a < b) & (c < d), or logical_and"},
    {"or ||", "(a < b) | (c < d), or logical_or"},
    {"not !", "~(a < b), or logical_not"},
    {"if ?", "where(condition, x, y)"},
    {"return", "an assignment, as in y = x + 1"},
    {"import from def for while", "only assignments, as in y = x + 1"},
    {"− – — ‐ ‑", "-"},
    {"× · ⋅ ∗", "*"},
    {"÷", "/"},
    {"≤", "<="},
    {"≥", ">="},
    {"≠", "!="},
    {"²", "** 2"},
    {"∞", "inf"},
    {"…", "..."},
    {"“ ” ‘ ’", "a straight quote"},
    {"\u00a0 \u2009 \u202f \u3000 \u200b", "a plain space"},
});

constexpr auto kAttributes = std::to_array<Advice>({
    {"newaxis", "None"},
    {"real", "real(x)"},
    {"imag", "imag(x)"},
    {"e", "exp(1)"},
    {"dtype", "the dtype itself, such as f16"},
    {"ndim", "the rank itself"},
    {"size", "the product of x.shape[0], x.shape[1] and so on"},
});

bool is_among(std::string_view word, std::string_view words) {
  return !word.empty() && formatted(" {} ", words).find(formatted(" {} ", word)) != std::string::npos;
}

std::string write(std::string_view right) { return formatted("; write {}", right); }

std::string look_up(std::span<const Advice> table, std::string_view typed) {
  const auto found =
      std::ranges::find_if(table, [&](const Advice& row) { return is_among(typed, row.typed); });
  return found != table.end() ? write(found->right) : "";
}

}  // namespace

std::string advice_on_function(std::string_view name) { return look_up(kFunctions, name); }
std::string advice_on_keyword(std::string_view keyword) { return look_up(kKeywords, keyword); }
std::string advice_on_token(std::string_view token) { return look_up(kTokens, token); }

bool is_module(std::string_view name) {
  return is_among(name, "np numpy torch F nn jax jnp lax cp cupy math kiln scipy");
}

std::string advice_on_method(std::string_view owner, std::string_view name) {
  constexpr std::size_t kLongestOwner = 40;
  std::string advice = advice_on_function(name);
  if (!advice.empty()) return advice;
  return write(formatted("{}({}...)", name, is_module(owner) ? "" : shortened(owner, kLongestOwner) + ", "));
}

std::string advice_on_attribute(std::string_view name) {
  const bool is_constant = name == "inf" || name == "nan" || name == "pi" || find_dtype_as_typed(name);
  return is_constant ? write(name) : look_up(kAttributes, name);
}

}  // namespace kiln
