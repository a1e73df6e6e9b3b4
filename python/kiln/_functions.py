"""The functions of the language. Each works at once on arrays, and inside a traced function.

docs/functions.md has their dtypes and corners. A test holds these declarations to the runtime's tables.
"""

from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from kiln._declare import function as _function
from kiln._declare import function_of_two_results as _pair

_Array = _Any  # Of any library, or a number.
_Axes = int | _Sequence[int] | None
_Shape = int | _Sequence[int]
_DType = _Any
_Two = _Any  # A tuple of two arrays.


# Pointwise


@_function
def add(x: _Array, y: _Array) -> _Array:
    """x + y."""


@_function
def subtract(x: _Array, y: _Array) -> _Array:
    """x - y."""


@_function
def multiply(x: _Array, y: _Array) -> _Array:
    """x * y."""


@_function
def divide(x: _Array, y: _Array) -> _Array:
    """x / y, which is true division."""


@_function
def floor_divide(x: _Array, y: _Array) -> _Array:
    """x // y. An integer divided by zero gives 0."""


@_function
def remainder(x: _Array, y: _Array) -> _Array:
    """x % y, which has the sign of y."""


@_function
def pow(x: _Array, y: _Array) -> _Array:
    """x ** y."""


@_function
def maximum(x: _Array, y: _Array) -> _Array:
    """The greater. It passes NaN on."""


@_function
def minimum(x: _Array, y: _Array) -> _Array:
    """The lesser. It passes NaN on."""


@_function
def equal(x: _Array, y: _Array) -> _Array:
    """x == y."""


@_function
def not_equal(x: _Array, y: _Array) -> _Array:
    """x != y."""


@_function
def less(x: _Array, y: _Array) -> _Array:
    """x < y."""


@_function
def less_equal(x: _Array, y: _Array) -> _Array:
    """x <= y."""


@_function
def greater(x: _Array, y: _Array) -> _Array:
    """x > y."""


@_function
def greater_equal(x: _Array, y: _Array) -> _Array:
    """x >= y."""


@_function
def logical_and(x: _Array, y: _Array) -> _Array:
    """Whether neither is 0."""


@_function
def logical_or(x: _Array, y: _Array) -> _Array:
    """Whether either is not 0."""


@_function
def logical_xor(x: _Array, y: _Array) -> _Array:
    """Whether just one is not 0."""


@_function
def bitwise_and(x: _Array, y: _Array) -> _Array:
    """x & y."""


@_function
def bitwise_or(x: _Array, y: _Array) -> _Array:
    """x | y."""


@_function
def bitwise_xor(x: _Array, y: _Array) -> _Array:
    """x ^ y."""


@_function
def bitwise_left_shift(x: _Array, y: _Array) -> _Array:
    """x << y."""


@_function
def bitwise_right_shift(x: _Array, y: _Array) -> _Array:
    """x >> y."""


@_function
def nextafter(x: _Array, y: _Array) -> _Array:
    """The value next to x in the direction of y."""


@_function
def copysign(x: _Array, y: _Array) -> _Array:
    """The magnitude of x with the sign of y."""


@_function
def hypot(x: _Array, y: _Array) -> _Array:
    """sqrt(x * x + y * y), without overflow."""


@_function
def logaddexp(x: _Array, y: _Array) -> _Array:
    """log(exp(x) + exp(y)), without overflow."""


@_function
def atan2(x: _Array, y: _Array) -> _Array:
    """The angle whose tangent is x / y."""


@_function
def negative(x: _Array) -> _Array:
    """-x."""


@_function
def positive(x: _Array) -> _Array:
    """+x."""


@_function
def square(x: _Array) -> _Array:
    """x * x."""


@_function
def reciprocal(x: _Array) -> _Array:
    """1 / x."""


@_function
def logical_not(x: _Array) -> _Array:
    """Whether it is 0."""


@_function
def bitwise_invert(x: _Array) -> _Array:
    """~x."""


@_function
def abs(x: _Array) -> _Array:
    """The magnitude."""


@_function
def sign(x: _Array) -> _Array:
    """x / abs(x), or 0."""


@_function
def signbit(x: _Array) -> _Array:
    """Whether the sign bit is set."""


@_function
def real(x: _Array) -> _Array:
    """The real part."""


@_function
def imag(x: _Array) -> _Array:
    """The imaginary part."""


@_function
def conj(x: _Array) -> _Array:
    """The complex conjugate."""


@_function
def ceil(x: _Array) -> _Array:
    """Rounds up, and keeps the dtype."""


@_function
def floor(x: _Array) -> _Array:
    """Rounds down, and keeps the dtype."""


@_function
def trunc(x: _Array) -> _Array:
    """Rounds towards 0, and keeps the dtype."""


@_function
def round(x: _Array) -> _Array:
    """Rounds to the nearest integer, and a tie to the even one."""


@_function
def isnan(x: _Array) -> _Array:
    """Whether it is NaN."""


@_function
def isinf(x: _Array) -> _Array:
    """Whether it is infinite."""


@_function
def isfinite(x: _Array) -> _Array:
    """Whether it is neither infinite nor NaN."""


@_function
def sqrt(x: _Array) -> _Array:
    """The square root."""


@_function
def rsqrt(x: _Array) -> _Array:
    """1 / sqrt(x)."""


@_function
def exp(x: _Array) -> _Array:
    """e ** x."""


@_function
def exp2(x: _Array) -> _Array:
    """2 ** x."""


@_function
def expm1(x: _Array) -> _Array:
    """exp(x) - 1, which is accurate near 0."""


@_function
def log(x: _Array) -> _Array:
    """The natural logarithm."""


@_function
def log1p(x: _Array) -> _Array:
    """log(1 + x), which is accurate near 0."""


@_function
def log2(x: _Array) -> _Array:
    """The logarithm to base 2."""


@_function
def log10(x: _Array) -> _Array:
    """The logarithm to base 10."""


@_function
def erf(x: _Array) -> _Array:
    """The error function."""


@_function
def erfc(x: _Array) -> _Array:
    """1 - erf(x), which is accurate for a large x."""


@_function
def erfinv(x: _Array) -> _Array:
    """The inverse of erf."""


@_function
def lgamma(x: _Array) -> _Array:
    """The logarithm of the gamma function's magnitude."""


@_function
def sin(x: _Array) -> _Array:
    """The sine."""


@_function
def cos(x: _Array) -> _Array:
    """The cosine."""


@_function
def tan(x: _Array) -> _Array:
    """The tangent."""


@_function
def asin(x: _Array) -> _Array:
    """The inverse of sin."""


@_function
def acos(x: _Array) -> _Array:
    """The inverse of cos."""


@_function
def atan(x: _Array) -> _Array:
    """The inverse of tan."""


@_function
def sinh(x: _Array) -> _Array:
    """The hyperbolic sine."""


@_function
def cosh(x: _Array) -> _Array:
    """The hyperbolic cosine."""


@_function
def tanh(x: _Array) -> _Array:
    """The hyperbolic tangent."""


@_function
def asinh(x: _Array) -> _Array:
    """The inverse of sinh."""


@_function
def acosh(x: _Array) -> _Array:
    """The inverse of cosh."""


@_function
def atanh(x: _Array) -> _Array:
    """The inverse of tanh."""


@_function
def where(condition: _Array, x: _Array, y: _Array) -> _Array:
    """x where the condition holds, and y elsewhere. Both are computed."""


@_function
def clip(x: _Array, min: _Array = None, max: _Array = None) -> _Array:
    """x, held between the bounds that are given."""


@_function
def cast(x: _Array, dtype: _DType) -> _Array:
    """Converts and rounds. To an integer it truncates and saturates."""


# Activations


@_function
def sigmoid(x: _Array) -> _Array:
    """1 / (1 + exp(-x))."""


@_function
def gelu(x: _Array) -> _Array:
    """x times the normal distribution function of x."""


@_function
def gelu_tanh(x: _Array) -> _Array:
    """The approximation of gelu by tanh."""


@_function
def qgelu(x: _Array) -> _Array:
    """x * sigmoid(1.702 * x)."""


@_function
def silu(x: _Array) -> _Array:
    """x * sigmoid(x)."""


@_function
def relu(x: _Array) -> _Array:
    """maximum(x, 0)."""


@_function
def srelu(x: _Array) -> _Array:
    """relu(x) ** 2."""


@_function
def gelu_grad(x: _Array) -> _Array:
    """The derivative of gelu."""


@_function
def gelu_tanh_grad(x: _Array) -> _Array:
    """The derivative of gelu_tanh."""


@_function
def qgelu_grad(x: _Array) -> _Array:
    """The derivative of qgelu."""


@_function
def silu_grad(x: _Array) -> _Array:
    """The derivative of silu."""


@_function
def relu_grad(x: _Array) -> _Array:
    """The derivative of relu."""


@_function
def srelu_grad(x: _Array) -> _Array:
    """The derivative of srelu."""


@_function
def geglu(x: _Array) -> _Array:
    """gelu_tanh(a) * b, for the halves a and b of the last axis."""


@_function
def qgeglu(x: _Array) -> _Array:
    """qgelu(a) * b, for the halves a and b of the last axis."""


@_function
def swiglu(x: _Array) -> _Array:
    """silu(a) * b, for the halves a and b of the last axis."""


@_function
def reglu(x: _Array) -> _Array:
    """relu(a) * b, for the halves a and b of the last axis."""


@_function
def sreglu(x: _Array) -> _Array:
    """srelu(a) * b, for the halves a and b of the last axis."""


@_pair
def geglu_backward(x: _Array, dy: _Array) -> _Two:
    """The gradients of geglu for the two halves of x."""


@_pair
def qgeglu_backward(x: _Array, dy: _Array) -> _Two:
    """The gradients of qgeglu for the two halves of x."""


@_pair
def swiglu_backward(x: _Array, dy: _Array) -> _Two:
    """The gradients of swiglu for the two halves of x."""


@_pair
def reglu_backward(x: _Array, dy: _Array) -> _Two:
    """The gradients of reglu for the two halves of x."""


@_pair
def sreglu_backward(x: _Array, dy: _Array) -> _Two:
    """The gradients of sreglu for the two halves of x."""


@_function
def clamped_swiglu(x: _Array, limit: float = 7.0, alpha: float = 1.702, offset: float = 1.0) -> _Array:
    """c * sigmoid(alpha * c) * (clip(b, -limit, limit) + offset), where c is minimum(a, limit)."""


@_pair
def clamped_swiglu_backward(
    x: _Array, dy: _Array, limit: float = 7.0, alpha: float = 1.702, offset: float = 1.0
) -> _Two:
    """The gradients of clamped_swiglu for the two halves of x."""


# Reductions and normalisations


@_function
def sum(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """The sum. Integers give i64."""


@_function
def prod(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """The product. Integers give i64."""


@_function
def mean(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """The mean."""


@_function
def max(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """The greatest element. It passes NaN on."""


@_function
def min(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """The least element. It passes NaN on."""


@_function
def argmax(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """The place of the first greatest element, as i64."""


@_function
def argmin(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """The place of the first least element, as i64."""


@_function
def any(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """Whether any element is not 0."""


@_function
def all(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """Whether no element is 0."""


@_function
def logsumexp(x: _Array, axis: _Axes = None, keepdims: bool = False) -> _Array:
    """log(sum(exp(x))), without overflow."""


@_function
def var(x: _Array, axis: _Axes = None, keepdims: bool = False, correction: float = 0) -> _Array:
    """The variance, which divides by the count less the correction."""


@_function
def std(x: _Array, axis: _Axes = None, keepdims: bool = False, correction: float = 0) -> _Array:
    """The square root of var."""


@_function
def softmax(x: _Array, axis: _Axes = -1) -> _Array:
    """exp(x) over its sum."""


@_function
def log_softmax(x: _Array, axis: _Axes = -1) -> _Array:
    """The logarithm of softmax."""


@_function
def rms_norm(x: _Array, weight: _Array = None, eps: float | None = None) -> _Array:
    """x over its root mean square along the last axis. eps defaults to 2^-23, or 2^-52 for f64."""


@_function
def layer_norm(x: _Array, weight: _Array = None, bias: _Array = None, eps: float = 1e-5) -> _Array:
    """x less its mean, over its deviation, along the last axis."""


# Shapes and bits


@_function
def reshape(x: _Array, shape: _Shape) -> _Array:
    """The same elements in another shape, of which one extent may be -1."""


@_function
def permute(x: _Array, axes: _Sequence[int]) -> _Array:
    """With its axes in this order."""


@_function
def swapaxes(x: _Array, axis1: int, axis2: int) -> _Array:
    """With two axes exchanged."""


@_function
def broadcast_to(x: _Array, shape: _Shape) -> _Array:
    """Repeated to this shape."""


@_function
def concat(tensors: _Sequence[_Array], axis: int | None = 0) -> _Array:
    """Joins them along an axis."""


@_function
def stack(tensors: _Sequence[_Array], axis: int = 0) -> _Array:
    """Joins them along a new axis."""


@_function
def roll(x: _Array, shift: _Shape, axis: _Axes = None) -> _Array:
    """Shifts the elements round."""


@_function
def pad(x: _Array, widths: _Any, value: _Array = 0) -> _Array:
    """With `value` before and after. `widths` is a number, a pair, or a pair for each axis."""


@_function
def repeat(x: _Array, count: int, axis: int | None = None) -> _Array:
    """Each element `count` times."""


@_function
def take_along_axis(x: _Array, indices: _Array, axis: int | None = -1) -> _Array:
    """The elements at these places of one axis."""


@_function
def zeros(shape: _Shape, dtype: _DType = "f32") -> _Array:
    """A tensor of zeros."""


@_function
def full(shape: _Shape, value: _Array, dtype: _DType = None) -> _Array:
    """A tensor of one value."""


@_function
def arange(start: int, stop: int | None = None, step: int = 1) -> _Array:
    """The integers of Python's range, as i64."""


@_function
def bitcast(x: _Array, dtype: _DType) -> _Array:
    """The same bits as another dtype. Another width rescales the last axis."""


@_function
def unpack_bits(q: _Array, bits: int) -> _Array:
    """Each u8 as fields of 1, 2 or 4 bits along the last axis, the lowest first."""


@_function
def pack_bits(x: _Array, bits: int) -> _Array:
    """The inverse of unpack_bits."""


# Products and attention


@_function
def matmul(a: _Array, b: _Array, precision: str = "exact", dtype: _DType = None) -> _Array:
    """a @ b. `precision` may be "tf32" or "split" for f32, and `dtype` casts the operands first."""


@_function
def scaled_matmul(a: _Array, b: _Array, a_scales: _Array, b_scales: _Array) -> _Array:
    """a @ b of fp8, as f32. The scales tile their operands in blocks."""


@_function
def dequantize(q: _Array, scales: _Array, zeros: _Array = None, bits: int = 4) -> _Array:
    """(code - zero) * scale, with a scale and a zero for each group along the last axis."""


@_pair
def quantize_mx(x: _Array, dtype: _DType, axis: int = -1) -> _Two:
    """The values and the scales of an MX format: "f8e4m3", "f8e5m2" or "f4e2m1"."""


@_function
def dequantize_mx(q: _Array, s: _Array, axis: int = -1) -> _Array:
    """The inverse of quantize_mx, as f32."""


@_function
def attention(
    q: _Array,
    k: _Array,
    v: _Array,
    causal: bool = False,
    scale: _Array = None,
    window: int | None = None,
    score: _Callable[..., _Array] | None = None,
    mask: _Callable[..., _Array] | None = None,
    sinks: _Array = None,
    lengths: _Array = None,
    pages: _Array = None,
    query_lengths: _Array = None,
    query_offsets: _Array = None,
    return_lse: bool = False,
    *,
    offsets: _Array = None,
) -> _Array:
    """softmax(scale * q @ k.mT) @ v. `score` takes (s, b, h, i, j), and `mask` takes (b, h, i, j)."""


# Segments, which lie back to back along axis 0. `offsets` may stand for `lengths`.


@_function
def pack_segments(
    x: _Array,
    lengths: _Array = None,
    max_length: int | None = None,
    pad: _Array = 0,
    exact: bool = False,
    *,
    offsets: _Array = None,
) -> _Array:
    """The segments as a padded batch."""


@_function
def unpack_segments(
    p: _Array, lengths: _Array = None, rows: int | None = None, *, offsets: _Array = None
) -> _Array:
    """The inverse of pack_segments."""


@_function
def segment_mask(lengths: _Array = None, max_length: int | None = None, *, offsets: _Array = None) -> _Array:
    """Whether each position of a padded batch is below its length."""


@_function
def segment_repeat(
    v: _Array, lengths: _Array = None, rows: int | None = None, *, offsets: _Array = None
) -> _Array:
    """For each row, its segment's element of v."""


@_function
def segment_sum(x: _Array, lengths: _Array = None, *, offsets: _Array = None) -> _Array:
    """Each segment's sum."""


@_function
def segment_mean(x: _Array, lengths: _Array = None, *, offsets: _Array = None) -> _Array:
    """Each segment's mean."""


@_function
def segment_max(x: _Array, lengths: _Array = None, *, offsets: _Array = None) -> _Array:
    """Each segment's greatest element."""


@_function
def segment_matmul(
    x: _Array,
    w: _Array,
    lengths: _Array = None,
    precision: str = "exact",
    dtype: _DType = None,
    x_scales: _Array = None,
    w_scales: _Array = None,
    *,
    offsets: _Array = None,
) -> _Array:
    """Segment g of x times w[g]."""


# Scans, order and scatters


@_function
def cumsum(
    x: _Array,
    axis: int | None = None,
    reverse: bool = False,
    lengths: _Array = None,
    *,
    offsets: _Array = None,
) -> _Array:
    """The running sum."""


@_function
def cumprod(
    x: _Array,
    axis: int | None = None,
    reverse: bool = False,
    lengths: _Array = None,
    *,
    offsets: _Array = None,
) -> _Array:
    """The running product."""


@_function
def cummax(
    x: _Array,
    axis: int | None = None,
    reverse: bool = False,
    lengths: _Array = None,
    *,
    offsets: _Array = None,
) -> _Array:
    """The running maximum."""


@_function
def cummin(
    x: _Array,
    axis: int | None = None,
    reverse: bool = False,
    lengths: _Array = None,
    *,
    offsets: _Array = None,
) -> _Array:
    """The running minimum."""


@_function
def logcumsumexp(
    x: _Array,
    axis: int | None = None,
    reverse: bool = False,
    lengths: _Array = None,
    *,
    offsets: _Array = None,
) -> _Array:
    """The running logsumexp."""


@_function
def linear_scan(
    a: _Array, b: _Array, axis: int, reverse: bool = False, lengths: _Array = None, *, offsets: _Array = None
) -> _Array:
    """h[t] = a[t] * h[t - 1] + b[t], from h = 0."""


@_function
def sort(x: _Array, axis: int | None = -1, descending: bool = False) -> _Array:
    """A stable sort."""


@_function
def argsort(x: _Array, axis: int | None = -1, descending: bool = False) -> _Array:
    """The places that a stable sort takes its elements from."""


@_pair
def topk(x: _Array, k: int, axis: int | None = -1, largest: bool = True) -> _Two:
    """The k greatest elements in order, and their places."""


@_function
def searchsorted(a: _Array, v: _Array, side: str = "left") -> _Array:
    """Where each of v would go in the sorted vector a."""


@_function
def flatnonzero(x: _Array, size: int, fill: int = -1) -> _Array:
    """The first `size` places at which x is not 0, followed by `fill`."""


@_function
def scatter_add(x: _Array, index: _Array, values: _Array, axis: int = 0) -> _Array:
    """x, with each slice of values added at its index."""


@_function
def scatter_max(x: _Array, index: _Array, values: _Array, axis: int = 0) -> _Array:
    """x, raised to each slice of values at its index."""


@_function
def scatter_min(x: _Array, index: _Array, values: _Array, axis: int = 0) -> _Array:
    """x, lowered to each slice of values at its index."""


@_function
def bincount(x: _Array, length: int, weights: _Array = None) -> _Array:
    """How often each of 0 to length - 1 occurs, or the sums of their weights."""


# Random numbers


@_function
def random_bits(seed: _Array, shape: _Shape, offset: _Array = 0) -> _Array:
    """The words of Philox4x32-10, as u32."""


@_function
def uniform(seed: _Array, shape: _Shape, offset: _Array = 0) -> _Array:
    """f32 from 0 to just below 1."""


@_function
def normal(seed: _Array, shape: _Shape, offset: _Array = 0) -> _Array:
    """f32 with a mean of 0 and a variance of 1."""


@_function
def sample(
    logits: _Array,
    seed: _Array,
    offset: _Array = 0,
    temperature: _Array = 1,
    top_k: _Array = 0,
    top_p: _Array = 1,
) -> _Array:
    """Draws a place along the last axis of each row, as i64."""
