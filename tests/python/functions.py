"""Every pointwise function as NumPy computes it, with the error in ulps that Kiln is allowed.

The bounds for reals are CUDA's, for whichever of f32 and f64 has the larger.
"""

import ctypes
import math

import numpy as np

erf = np.vectorize(math.erf, otypes="d")
erfc = np.vectorize(math.erfc, otypes="d")
# The C library's, since math.lgamma is off by thousands of ulps near 1 and 2.
lgamma = np.vectorize(
    ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(("lgamma", ctypes.CDLL("libm.so.6"))), otypes="d"
)


def erfinv(x):
    """By bisection on a logarithmic scale."""
    size = np.abs(x).astype("d")
    low, high = np.log(size / 2), np.full(size.shape, np.log(7))
    for _ in range(70):
        middle = (low + high) / 2
        is_short = np.where(size < 0.5, erf(np.exp(middle)) < size, erfc(np.exp(middle)) > 1 - size)
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    root = np.exp(high)
    root += (
        np.where(size < 0.5, size - erf(root), erfc(root) - (1 - size))
        * np.exp(root**2)
        * math.sqrt(math.pi)
        / 2
    )
    return np.copysign(
        np.select(
            [size < 1e-9, size < 1, size == 1], [np.abs(x) * math.sqrt(math.pi) / 2, root, np.inf], np.nan
        ),
        x,
    )


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gated(x, gate):
    """NumPy's own product would be NaN at minus infinity."""
    return np.where(gate == 0, 0, x * gate)


def normal_cdf(x):
    return erfc((-x / np.sqrt(np.longdouble(2))).astype("d")) / 2


def gelu(x):
    return gated(x, normal_cdf(x))


def half_power(x):
    """As C's pow, which unlike a root gives 0 and inf for -0 and -inf."""
    return np.sqrt(np.where((x == 0) | np.isinf(x), np.abs(x), x))


def silu(x):
    return gated(x, sigmoid(x))


def gelu_argument(x):
    return 2 * np.sqrt(2 / np.arccos(np.longdouble(-1))) * (x + 0.044715 * x**3)


# (the function, the exponent of its tail). Rounding that exponent costs ulps in proportion to it.
ACTIVATIONS = {
    "gelu": (gelu, lambda x: x * x / 2),
    "gelu_tanh": (lambda x: gated(x, sigmoid(gelu_argument(x))), gelu_argument),
    "qgelu": (lambda x: gated(x, sigmoid(1.702 * x)), lambda x: 1.702 * x),
    "silu": (silu, np.zeros_like),
    "relu": (lambda x: np.maximum(x, 0), np.zeros_like),
    "srelu": (lambda x: np.maximum(x, 0) ** 2, np.zeros_like),
}

# Of every kind of number
COMMON = {
    "x + y": np.add, "x - y": np.subtract, "-x": np.negative, "positive(x)": np.positive,
    "x == y": np.equal, "x != y": np.not_equal, "real(x)": np.real, "imag(x)": np.imag, "conj(x)": np.conj,
    "logical_and(x, y)": np.logical_and, "logical_or(x, y)": np.logical_or,
    "logical_xor(x, y)": np.logical_xor, "logical_not(x)": np.logical_not, "round(x)": np.round,
    "isnan(x)": np.isnan, "isinf(x)": np.isinf, "isfinite(x)": np.isfinite,
    "where(y, x, y)": lambda x, y: np.where(y, x, y),
}  # fmt: skip

# Of integers and reals
ORDERED = {
    "x * y": np.multiply, "square(x)": np.square, "x ** 2": np.square, "abs(x)": np.abs, "sign(x)": np.sign,
    "x < y": np.less, "x <= y": np.less_equal, "x > y": np.greater, "x >= y": np.greater_equal,
    "ceil(x)": np.ceil, "floor(x)": np.floor, "trunc(x)": np.trunc, "signbit(x)": np.signbit,
    "maximum(x, y)": np.maximum, "minimum(x, y)": np.minimum,
    "clip(x, y, 5)": lambda x, y: np.clip(x, y, 5), "clip(x, None, y)": np.minimum, "clip(x, y)": np.maximum,
    "clip(x)": np.positive, "x ** 1": np.positive,
}  # fmt: skip


def integer_power(x, y):
    return np.where(y >= 0, x ** np.maximum(y, 0), np.where((x == 1) | (x == -1), x ** (y & 1), 0))


INTEGER = {
    "x & y": np.bitwise_and, "x | y": np.bitwise_or, "x ^ y": np.bitwise_xor, "~x": np.invert,
    "x << y": np.left_shift, "x >> y": np.right_shift, "x // y": np.floor_divide, "x % y": np.remainder,
    "x ** y": integer_power, "x ** 3": lambda x: x**3, "relu(x)": ACTIVATIONS["relu"][0],
    "srelu(x)": ACTIVATIONS["srelu"][0], "relu_grad(x)": lambda x: x > 0,
    "srelu_grad(x)": lambda x: 2 * np.maximum(x, 0),
}  # fmt: skip

REAL = {
    "x / y": (np.divide, 0), "reciprocal(x)": (np.reciprocal, 0), "x ** -1": (np.reciprocal, 0),
    "copysign(x, y)": (np.copysign, 0), "sqrt(x)": (np.sqrt, 0), "x ** 0.5": (half_power, 0),
    "rsqrt(x)": (lambda x: 1 / np.sqrt(x), 2), "x ** -0.5": (lambda x: 1 / half_power(x), 2),
    "x ** 3": (lambda x: x**3, 2), "x ** y": (np.power, 4), "hypot(x, y)": (np.hypot, 3),
    "exp(x)": (np.exp, 2), "expm1(x)": (np.expm1, 1), "log(x)": (np.log, 1), "log1p(x)": (np.log1p, 1),
    "log2(x)": (np.log2, 1), "log10(x)": (np.log10, 2), "erf(x)": (lambda x: erf(x.astype("d")), 3),
    "sin(x)": (np.sin, 2), "cos(x)": (np.cos, 2), "tan(x)": (np.tan, 4), "atan2(x, y)": (np.arctan2, 3),
    "asin(x)": (np.arcsin, 2), "acos(x)": (np.arccos, 2), "atan(x)": (np.arctan, 2),
    "sinh(x)": (np.sinh, 3), "cosh(x)": (np.cosh, 2), "tanh(x)": (np.tanh, 2),
    "asinh(x)": (np.arcsinh, 3), "acosh(x)": (np.arccosh, 4), "atanh(x)": (np.arctanh, 3),
    "sigmoid(x)": (sigmoid, 8), "erfc(x)": (lambda x: erfc(x.astype("d")), 6), "exp2(x)": (np.exp2, 2),
    "erfinv(x)": (erfinv, 5),
    "lgamma(abs(x))": (lambda x: lgamma(np.abs(x).astype("d")), 6),
}  # fmt: skip


def near_zero(series, otherwise):
    """NumPy's complex expm1 and log1p cancel there."""
    return lambda x: np.where(np.abs(x) < 0.05, sum(series(n) * x**n for n in range(1, 16)), otherwise(x))


def scaled(x, divisor):
    result = np.array(x)
    result.real /= divisor
    result.imag /= divisor
    return result


ONE = np.longdouble(1)

# The bound is on the distance in the complex plane. These have C's special values.
COMPLEX = {
    "abs(x)": (np.abs, 3), "sign(x)": (np.sign, 6), "sqrt(x)": (np.sqrt, 4),
    "exp(x)": (np.exp, 12), "log(x)": (np.log, 8),
    "log2(x)": (lambda x: scaled(np.log(x), np.log(2 * ONE)), 12),
    "log10(x)": (lambda x: scaled(np.log(x), np.log(10 * ONE)), 12),
    "expm1(x)": (near_zero(lambda n: ONE / math.factorial(n), lambda x: np.exp(x) - 1), 16),
    "log1p(x)": (near_zero(lambda n: -((-ONE) ** n) / n, lambda x: np.log(x - np.clongdouble(-1))), 8),
    "sin(x)": (np.sin, 12), "cos(x)": (np.cos, 12), "tan(x)": (np.tan, 24),
    "sinh(x)": (np.sinh, 12), "cosh(x)": (np.cosh, 12), "tanh(x)": (np.tanh, 24),
    "asin(x)": (np.arcsin, 16), "acos(x)": (np.arccos, 16), "atan(x)": (np.arctan, 16),
    "asinh(x)": (np.arcsinh, 16), "acosh(x)": (np.arccosh, 16), "atanh(x)": (np.arctanh, 16),
}  # fmt: skip

# Of finite operands of moderate size
COMPLEX_ARITHMETIC = {
    "x * y": (np.multiply, 2), "x / y": (np.divide, 5), "reciprocal(x)": (np.reciprocal, 5),
    "square(x)": (np.square, 2), "x ** 3": (lambda x: x**3, 5), "x ** -4": (lambda x: x**-4, 12),
    "x ** 0": (np.ones_like, 0), "x ** y": (np.power, 100), "(x - x) ** 1.5": (np.zeros_like, 0),
}  # fmt: skip
