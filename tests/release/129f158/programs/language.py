"""Uses every form, function and keyword of the program text of release 129f158. Never edit it."""

import math
import re
from typing import Any

import numpy as np

import kiln

HOST = {
    "x": np.array([[0.25, 0.5, 0.125, 0.75], [0.625, 0.375, 0.875, 0.5]]),
    "y": np.array([[1.5, 2.5, 1.25, 3.0], [2.0, 1.75, 4.0, 1.125]]),
    "i": np.array([[6, -7, 3, 0], [9, 4, -2, 5]], np.int32),
    "j": np.array([[2, 3, 1, 2], [3, 1, 2, 4]], np.int32),
    "n": np.array([1, 0, 1], np.int32),
    "o": np.array([0, 1, 1, 2], np.int32),
}
x, y, i, j, n, o = HOST.values()


def run(program: str) -> list[Any]:
    names = set(re.findall(r"\w+", program)) & set(HOST)
    outputs = kiln.eval(program, **{name: kiln.asarray(HOST[name]) for name in sorted(names)})
    return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]


def check(rows: dict[str, Any]) -> None:
    """The expressions make one program, so that they share kernels."""
    results = run("\n".join(f"r{number} = {text}" for number, text in enumerate(rows)))
    for (text, right), result in zip(rows.items(), results, strict=True):
        assert result.shape == np.shape(right), text
        assert np.allclose(result, right, 1e-5, 1e-6, equal_nan=True), (text, result, right)


def sigmoid(v: Any) -> Any:
    return 1 / (1 + np.exp(-v))


def slope(function: Any, v: Any) -> Any:
    return (function(v + 1e-6) - function(v - 1e-6)) / 2e-6


# Statements
[swapped, total] = run("""
    _a, _b = x, y; _a, _b = _b, _a  # A comment.
    swapped = _a; swapped[:, ::2] = _b[:, 1::2]
    _t = j; _t += 4; _t -= 1; _t *= 3; _t //= 2; _t %= 7; _t **= 2
    _t <<= 2; _t >>= 1; _t &= 62; _t |= 1; _t ^= 2; _t /= 2; total = _t""")
assert np.array_equal(swapped, np.where([1, 0, 1, 0], np.roll(x, -1, 1), y))
assert np.array_equal(total, (((((j + 3) * 3 // 2 % 7) ** 2 << 2 >> 1) & 62 | 1) ^ 2) / 2)
assert np.array_equal(run("_m = x[:, :2]; _m @= x[:, :2]; r = _m")[0], x[:, :2] @ x[:, :2])

# Operators, which mean what they mean in NumPy
OPERATORS = ["x + y", "x - y", "x * y", "x / y", "y // x", "y % x", "x ** y", "-x", "+x", "x == y", "x != y"]
OPERATORS += ["x < y", "x <= y", "x > y", "x >= y", "i & j", "i | j", "i ^ j", "~i", "i << j", "i >> j"]
OPERATORS += ["x * 1j + 2e-1", "x * True + False", "x + x.shape[1]", "x.T.T[None, ..., ::-1][0]"]
check({text: eval(text) for text in OPERATORS} | {"x < inf": x < np.inf, "x + nan": x + np.nan})

# Pointwise functions
OF_ONE = "negative positive square reciprocal abs real imag conj sign ceil floor trunc round isnan isinf"
OF_ONE += " isfinite signbit sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh"
OF_ONE += " asinh atanh logical_not"
OF_TWO = "add subtract multiply divide floor_divide remainder pow equal not_equal less less_equal greater"
OF_TWO += " greater_equal logical_and logical_or logical_xor maximum minimum atan2 hypot logaddexp copysign"
OF_TWO += " nextafter"
OF_BITS = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
erf = np.vectorize(math.erf)
check({f"{name}(x=x)": getattr(np, name)(x) for name in OF_ONE.split()})
check(
    {f"{name}(x=x, y=y)": getattr(np, name)(x, y) for name in OF_TWO.split()}
    | {"acosh(x + y)": np.acosh(x + y), "rsqrt(x)": x**-0.5, "erf(x)": erf(x), "sigmoid(x)": sigmoid(x)}
    | {"where(condition=x > 0.5, x=x, y=y)": np.where(x > 0.5, x, y), "_abs(-x)": x}
    | {"clip(x=x, min=0.3, max=0.6)": np.clip(x, 0.3, 0.6)}
    | {f"{name}(x=i, y=j)": getattr(np, name)(i, j) for name in OF_BITS.split()}
    | {"bitwise_invert(i)": ~i}
)
DTYPES = ["bool", "i8", "u8", "i16", "i32", "i64", "f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64"]
check({f"cast(x=j, dtype={name})": j != 0 if name == "bool" else j for name in [*DTYPES, "c64", "c128"]})

# Activations, with the names of their gated forms
ACTIVATIONS = {
    ("gelu", None): lambda v: v * (1 + erf(v / math.sqrt(2))) / 2,
    ("gelu_tanh", "geglu"): lambda v: v * sigmoid(2 * math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)),
    ("qgelu", "qgeglu"): lambda v: v * sigmoid(1.702 * v),
    ("silu", "swiglu"): lambda v: v * sigmoid(v),
    ("relu", "reglu"): lambda v: np.maximum(v, 0),
    ("srelu", "sreglu"): lambda v: np.maximum(v, 0) ** 2,
}
check(
    {f"{name}(x=x)": f(x) for (name, _), f in ACTIVATIONS.items()}
    | {f"{name}_grad(x=x)": slope(f, x) for (name, _), f in ACTIVATIONS.items()}
)
GATED = {gated: f for (_, gated), f in ACTIVATIONS.items() if gated} | {
    "clamped_swiglu": lambda v: v * sigmoid(v)
}
a, b, dy = x[:, :2], x[:, 2:], y[:, :2]
statements, right = [], []
for name, f in GATED.items():
    more = ", limit=7.0, alpha=1.0, offset=0.0" * (name == "clamped_swiglu")
    statements.append(f"{name}_y = {name}(x=x{more})")
    statements.append(f"{name}_a, {name}_b = {name}_backward(x=x, dy=y[:, :2]{more})")
    right += [f(a) * b, dy * slope(f, a) * b, dy * f(a)]
assert np.allclose(run("\n".join(statements)), right)

# Reductions and normalisations
REDUCTIONS = ["sum", "prod", "mean", "max", "min", "argmax", "argmin", "any", "all"]
check(
    {f"{name}(x=x, axis=1, keepdims=True)": getattr(np, name)(x, 1, keepdims=True) for name in REDUCTIONS}
    | {"var(x=x, axis=(1,), keepdims=False, correction=1)": np.var(x, 1, ddof=1)}
    | {"std(x=x, axis=1, keepdims=False, correction=0)": np.std(x, 1)}
    | {"logsumexp(x=x, axis=None, keepdims=False)": np.log(np.exp(x).sum())}
)
weights = np.exp(x) / np.exp(x).sum(1, keepdims=True)
centred = x - x.mean(1, keepdims=True)
check(
    {
        "softmax(x=x, axis=-1)": weights,
        "log_softmax(x=x, axis=-1)": np.log(weights),
        "rms_norm(x=x, weight=y, eps=1)": x / np.sqrt((x * x).mean(1, keepdims=True) + 1) * y,
        "layer_norm(x=x, weight=y, bias=x, eps=1)": centred / np.sqrt(x.var(1, keepdims=True) + 1) * y + x,
    }
)

# Views, gathers, scatters and products
check(
    {
        "permute(x=x, axes=(1, 0)) + reshape(x=x, shape=(-1, 2))": x.T + x.reshape(-1, 2),
        "broadcast_to(x=arange(4), shape=x.shape) + arange(start=2, stop=10, step=2)": [[2, 5, 8, 11]] * 2,
        "x[:, o]": x[:, o],
        "x @ y.T": x @ y.T,
        'matmul(a=x, b=y.T, precision="exact")': x @ y.T,
        "matmul(x, y.T, precision='tf32')": x @ y.T,
        'matmul(x, y.T, precision="split")': x @ y.T,
    }
)
assert np.array_equal(run("r = x; r[n[:2]] = y")[0], y[::-1])

# Segments, of which the second is empty
packed = np.array([x[0], [0] * 4, x[1]])
w = "broadcast_to(y.T, (3, 4, 2))"
check(
    {
        "pack_segments(x=x, lengths=n, max_length=1, pad=0, exact=True)": packed[:, None],
        "unpack_segments(p=broadcast_to(x, (3, 2, 4)), lengths=n, rows=2)": x[[0, 0]],
        "segment_mask(lengths=n, max_length=1)": n[:, None],
        "segment_repeat(v=o[:3], lengths=n, rows=2)": [0, 1],
        "segment_sum(x=x, lengths=n)": packed,
        "segment_mean(x=x, offsets=o)": np.where(n[:, None], packed, np.nan),
        "segment_max(x=x, lengths=n)": np.where(n[:, None], packed, -np.inf),
        f'segment_matmul(x=x, w={w}, lengths=n, precision="exact")': x @ y.T,
    }
)

# MX formats. These values have few enough bits to come back exactly.
restored = run("q, s = quantize_mx(x=x, dtype=f8e4m3, axis=-1); r = dequantize_mx(q=q, s=s, axis=-1)")[-1]
assert np.array_equal(restored, x)
print("passed")
