"""What each of the language's operations should give. NumPy computes; this file only picks the dtype."""

import math
import statistics
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

import functions

STORED = {
    "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f64": np.float64,
    "i32": np.int32, "i64": np.int64, "i8": np.int8, "u8": np.uint8, "i16": np.int16,
    "u16": np.uint16, "u32": np.uint32, "bool": np.bool_, "c64": np.complex64, "c128": np.complex128,
    "f8e4m3": ml_dtypes.float8_e4m3fn, "f8e5m2": ml_dtypes.float8_e5m2, "u64": np.uint64,
}  # fmt: skip
# u64 does not combine with every dtype.
DRAWN = [dtype for dtype in STORED if dtype != "u64"]
FP8 = ("f8e4m3", "f8e5m2")
NOT_IN_NUMPY = ("bf16", *FP8)
COMPUTED = STORED | dict.fromkeys(("f16", *NOT_IN_NUMPY), np.float32)
BOOL, INTEGER, REAL, COMPLEX = range(4)


@dataclass
class Value:
    text: str
    dtype: str
    data: np.ndarray
    is_scalar: bool = False
    slack: np.ndarray | None = None  # How far Kiln may differ; None where it must give the same bits.

    @property
    def kind(self):
        return kind_of(self.dtype)


def kind_of(dtype):
    return {"b": BOOL, "i": INTEGER, "u": INTEGER, "f": REAL, "c": COMPLEX}[np.dtype(COMPUTED[dtype]).kind]


def as_computed(data, dtype):
    return np.asarray(data).astype(COMPUTED[dtype])


def as_stored(data, dtype):
    if dtype in FP8:
        largest = float(ml_dtypes.finfo(STORED[dtype]).max)
        data = np.clip(as_computed(data, dtype), -largest, largest)
    return np.asarray(data).astype(STORED[dtype])


def rounded_to(data, dtype):
    return as_computed(as_stored(data, dtype), dtype)


def widened_dtype(dtype):
    return "bf16" if dtype in FP8 else dtype


def promote(x, y):
    """PyTorch's rule."""
    x, y = (replace(value, dtype=widened_dtype(value.dtype)) for value in (x, y))
    if x.is_scalar or y.is_scalar:
        tensor, scalar = (y, x) if x.is_scalar else (x, y)
        if scalar.kind <= tensor.kind:
            return tensor.dtype
        return "c128" if tensor.dtype == "f64" else ["bool", "i64", "f32", "c64"][scalar.kind]
    low, high = sorted((x, y), key=lambda value: value.kind)
    if low.kind < high.kind:
        return "c128" if (low.dtype, high.dtype) == ("f64", "c64") else high.dtype
    if x.dtype == y.dtype:
        return x.dtype
    wide = np.promote_types(COMPUTED[x.dtype], COMPUTED[y.dtype])
    return next(name for name, stored in STORED.items() if stored == wide)


def floating(dtype):
    return widened_dtype(dtype) if kind_of(dtype) >= REAL else "f32"


def is_tame(data):
    """Whether these are so few bits wide that sums of their products are exact, in any order."""
    parts = np.stack([data.real, data.imag]).astype(np.float64)
    return bool(np.all(np.abs(parts) <= 8) and np.all(parts * 4 % 1 == 0))


# (NumPy's function, the lowest kind that it takes, the highest)
UNARY = {
    "-({})": (np.negative, INTEGER, COMPLEX),
    "relu({})": (lambda x: np.maximum(x, 0), INTEGER, REAL),
    "~({})": (np.invert, BOOL, INTEGER),
    "abs({})": (np.abs, BOOL, REAL),
    "sign({})": (np.sign, INTEGER, REAL),
    "round({})": (np.round, INTEGER, COMPLEX),
    "conj({})": (np.conj, INTEGER, COMPLEX),
    "({}) ** 2": (np.square, INTEGER, REAL),
}
COMPARISONS = {
    "({} == {})": (np.equal, BOOL, COMPLEX),
    "({} != {})": (np.not_equal, BOOL, COMPLEX),
    "({} < {})": (np.less, BOOL, REAL),
    "({} <= {})": (np.less_equal, BOOL, REAL),
    "({} > {})": (np.greater, BOOL, REAL),
    "({} >= {})": (np.greater_equal, BOOL, REAL),
}
BINARY = {
    "({} + {})": (np.add, BOOL, COMPLEX),
    "({} - {})": (np.subtract, INTEGER, COMPLEX),
    "({} * {})": (np.multiply, BOOL, COMPLEX),
    "({} / {})": (np.divide, BOOL, REAL),
    "({} // {})": (np.floor_divide, INTEGER, REAL),
    "({} % {})": (np.remainder, INTEGER, REAL),
    "maximum({}, {})": (np.maximum, BOOL, REAL),
    "minimum({}, {})": (np.minimum, BOOL, REAL),
    "({} & {})": (np.bitwise_and, BOOL, INTEGER),
    "({} | {})": (np.bitwise_or, BOOL, INTEGER),
    "({} ^ {})": (np.bitwise_xor, BOOL, INTEGER),
    "({} << {})": (np.left_shift, INTEGER, INTEGER),
    "({} >> {})": (np.right_shift, INTEGER, INTEGER),
    **COMPARISONS,
}
# (NumPy's function, the highest kind that it takes)
ROUNDED = {
    "exp": (np.exp, COMPLEX),
    "log": (np.log, REAL),
    "sqrt": (np.sqrt, REAL),
    "tanh": (np.tanh, REAL),
    "sin": (np.sin, COMPLEX),
    "silu": (functions.silu, REAL),
    "gelu": (functions.gelu, REAL),
    "exp2": (np.exp2, REAL),
    "erfc": (functions.erfc, REAL),
    "erfinv": (functions.erfinv, REAL),
    "lgamma": (functions.lgamma, REAL),
}


def unary(form, x):
    dtype = widened_dtype(x.dtype)
    return Value(f"({form.format(x.text)})", dtype, as_computed(UNARY[form][0](x.data), dtype))


def binary(form, x, y):
    dtype = floating(promote(x, y)) if " / " in form else promote(x, y)
    inner = "i64" if kind_of(dtype) == INTEGER and dtype != "u64" and (x.is_scalar or y.is_scalar) else dtype
    if form in COMPARISONS:
        is_mixed = x.is_scalar != y.is_scalar and (y if x.is_scalar else x).kind <= INTEGER
        inner, dtype = "f64" if is_mixed and dtype == "f32" else inner, "bool"
    data = BINARY[form][0](as_computed(x.data, inner), as_computed(y.data, inner))
    if form.startswith(("maximum", "minimum")) and kind_of(dtype) == INTEGER:
        data = np.clip(data, np.iinfo(STORED[dtype]).min, np.iinfo(STORED[dtype]).max)
    return Value(form.format(x.text, y.text), dtype, as_computed(data, dtype))


def where(condition, x, y):
    dtype = promote(x, y)
    data = np.where(condition.data, as_computed(x.data, dtype), as_computed(y.data, dtype))
    return Value(f"where({condition.text}, {x.text}, {y.text})", dtype, data)


def cast(x, dtype):
    if dtype in NOT_IN_NUMPY and COMPUTED[x.dtype] != np.float32:
        x = cast(x, "f32")  # ml_dtypes rounds twice, so the program does.
    data = x.data.real if kind_of(dtype) in (INTEGER, REAL) else x.data
    if x.kind >= REAL and kind_of(dtype) == INTEGER:
        limits = np.iinfo(STORED[dtype])
        data = np.clip(np.nan_to_num(data.astype(np.longdouble)), limits.min, limits.max)
    return Value(f"cast({x.text}, {dtype})", dtype, rounded_to(data, dtype))


def approximate(text, dtype, precise, magnitude):
    slack = 32 * np.finfo(COMPUTED[dtype]).eps * np.abs(as_computed(magnitude, dtype))
    return Value(text, dtype, as_computed(precise, dtype), slack=slack)


def widened(x, dtype):
    return as_computed(as_computed(x.data, dtype), "c128" if kind_of(dtype) == COMPLEX else "f64")


def rounded(name, x):
    dtype = floating(x.dtype)
    precise = ROUNDED[name][0](widened(x, dtype))
    return approximate(f"{name}({x.text})", dtype, precise, np.abs(precise) + 1e-4)


def reduction(name, x, axes, keepdims):
    text = f"{name}({x.text}, {axes}, keepdims={keepdims})"
    if name == "mean" or (name == "sum" and x.kind >= REAL and not is_tame(x.data)):
        dtype = floating(x.dtype)
        terms = as_computed(x.data, "c128" if x.kind == COMPLEX else "f64")
        precise = terms.sum(axes, keepdims=keepdims)
        magnitude = as_computed(np.abs(terms).sum(axes, keepdims=keepdims), dtype)
        if name == "mean":
            count = math.prod(x.data.shape[axis] for axis in axes)
            precise, magnitude = precise / count, magnitude / count
        return approximate(text, dtype, precise, magnitude)
    dtype = x.dtype if name != "sum" else "i64" if x.kind <= INTEGER else widened_dtype(x.dtype)
    return Value(
        text,
        dtype,
        as_computed(getattr(np, name)(as_computed(x.data, dtype), axes, keepdims=keepdims), dtype),
    )


def place_or_truth(name, x, axes, keepdims):
    """argmax, argmin, any or all. A place counts over all the reduced axes, in row-major order."""
    kept = [axis for axis in range(x.data.ndim) if axis not in axes]
    extents = [x.data.shape[axis] for axis in kept]
    rows = x.data.transpose([*kept, *axes]).reshape(
        [*extents, math.prod(x.data.shape[axis] for axis in axes)]
    )
    data = np.asarray(getattr(np, name)(rows, -1))
    text = f"{name}({x.text}, {axes}, keepdims={keepdims})"
    return Value(text, "i64" if "arg" in name else "bool", np.expand_dims(data, axes) if keepdims else data)


def product(a, b):
    """Of tame operands, or of integers."""
    dtype = promote(a, b)
    return Value(
        f"({a.text} @ {b.text})", dtype, np.asarray(as_computed(a.data, dtype) @ as_computed(b.data, dtype))
    )


def philox(seed, shape, offset=0):
    """The words of Philox4x32-10, in arithmetic that wraps at 64 bits."""
    places = np.arange(np.prod(shape, dtype=int), dtype=np.uint64) + np.uint64(offset % 2**64)
    low = 2**32 - 1
    words = [places >> 2 & low, places >> 34, places * 0, places * 0]
    for step in range(10):
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        keys = (seed + step * 0x9E3779B9) & low, ((seed >> 32) + step * 0xBB67AE85) & low
        words = [
            second >> 32 ^ words[1] ^ keys[0],
            second & low,
            first >> 32 ^ words[3] ^ keys[1],
            first & low,
        ]
    return np.choose((places % 4).astype(int), words).astype(np.uint32).reshape(shape)


def uniform(bits):
    return np.asarray((bits >> 8).astype(np.float32) / 2**24)


def normal(bits):
    """The top bit is the sign, and the others pick a quantile of the lower half."""
    quantile = np.vectorize(statistics.NormalDist().inv_cdf, otypes="d")
    return quantile(((bits & 0x7FFFFFFF) + 0.5) / 2**32) * np.where(bits >> 31, 1, -1)


def rearranged(form, x, constants):
    """NumPy runs the very text that Kiln does."""
    names = vars(np) | {"x": x.data, "permute": np.transpose}
    return Value(form.format(x.text), x.dtype, np.array(eval(form.format("x"), names, constants)))


def pad(x, widths, value):
    return Value(f"pad({x.text}, {widths}, {value})", x.dtype, np.pad(x.data, widths, constant_values=value))


def bitcast(x, dtype):
    data = np.array(as_stored(x.data, x.dtype), order="C").view(STORED[dtype])
    return Value(f"bitcast({x.text}, {dtype})", dtype, as_computed(data, dtype))


def unpack_bits(q, bits):
    codes = q.data[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & 2**bits - 1
    shape = (*q.data.shape[:-1], q.data.shape[-1] * 8 // bits)
    return Value(f"unpack_bits({q.text}, {bits})", "u8", codes.reshape(shape))


def pack_bits(x, bits):
    codes = x.data.reshape(*x.data.shape[:-1], x.data.shape[-1] * bits // 8, 8 // bits) & 2**bits - 1
    data = (codes.astype(np.int64) << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)
    return Value(f"pack_bits({x.text}, {bits})", "u8", data)


def concat(pieces, axis):
    dtype = pieces[0].dtype
    for piece in pieces:
        dtype = dtype if piece.dtype == dtype else promote(replace(piece, dtype=dtype), piece)
    data = np.concatenate([as_computed(piece.data, dtype) for piece in pieces], axis)
    return Value(f"concat([{', '.join(piece.text for piece in pieces)}], {axis})", dtype, data)


def _scanned(accumulate, terms, axis, reverse, bounds):
    """`accumulate` scans the first axis of each of `terms`. With `bounds`, spare rows give 0."""
    result = np.zeros_like(terms[0])
    tensors = [np.moveaxis(tensor, axis, 0) for tensor in (result, *terms)]
    runs = zip(*(split(tensor, bounds) for tensor in tensors), strict=True) if bounds else [tensors]
    for run in runs:
        target, *operands = (tensor[::-1] if reverse else tensor for tensor in run)
        target[...] = accumulate(*operands)
    return result


def scan(name, x, axis, reverse, bounds=None):
    """The terms of a cumsum or a cumprod must give exact results in any order."""
    combine = {"cumsum": np.add, "cumprod": np.multiply, "cummax": np.maximum, "cummin": np.minimum}[name]
    dtype = x.dtype if "cumm" in name else "i64" if x.kind <= INTEGER else widened_dtype(x.dtype)
    data = _scanned(combine.accumulate, [as_computed(x.data, dtype)], axis, reverse, bounds)
    return Value(f"{name}({x.text}, {axis}, {reverse}{f', {bounds.text}' if bounds else ''})", dtype, data)


def linear_scan(a, b, axis, reverse, bounds):
    """Of integers."""

    def recur(factors, terms):
        states = terms.copy()
        for t in range(1, len(states)):
            states[t] += factors[t] * states[t - 1]
        return states

    terms = [np.broadcast_to(as_computed(x.data, "i64"), b.data.shape) for x in (a, b)]
    text = f"linear_scan({a.text}, {b.text}, {axis}, {reverse}{f', {bounds.text}' if bounds else ''})"
    return Value(text, "i64", _scanned(recur, terms, axis, reverse, bounds))


def logcumsumexp(x, axis, reverse):
    dtype = floating(x.dtype)
    precise = _scanned(np.logaddexp.accumulate, [widened(x, dtype)], axis, reverse, None)
    return approximate(f"logcumsumexp({x.text}, {axis}, {reverse})", dtype, precise, np.abs(precise) + 1)


def _first_in_order(x, count, axis, descending, of_values, of_indices):
    ranks = np.unique(x.data, return_inverse=True)[1].reshape(x.data.shape)
    order = np.argsort(-ranks if descending else ranks, axis, kind="stable").astype(np.int64)
    order = np.take(order, np.arange(count), axis)
    return Value(of_values, x.dtype, np.take_along_axis(x.data, order, axis)), Value(of_indices, "i64", order)


def topk(x, k, axis, largest):
    """Its values and its indices."""
    text = f"topk({x.text}, {k}, {axis}, {largest})"
    return _first_in_order(x, k, axis, largest, f"{text}[0]", f"{text}[1]")


def sort(x, axis, descending):
    """The results of sort and of argsort."""
    text = f"sort({x.text}, {axis}, {descending})"
    return _first_in_order(x, x.data.shape[axis], axis, descending, text, f"arg{text}")


def searchsorted(a, v, side):
    dtype = promote(a, v)
    places = np.searchsorted(as_computed(a.data, dtype), as_computed(v.data, dtype), side)
    return Value(f"searchsorted({a.text}, {v.text}, {side!r})", "i64", np.asarray(places, np.int64))


def flatnonzero(x, size, fill):
    places = np.concatenate([np.flatnonzero(x.data), np.full(size, fill)])[:size]
    return Value(f"flatnonzero({x.text}, {size}, {fill})", "i64", places)


def bincount(x, length, weights):
    """The weights, if any, are tame or integers."""
    dtype = widened_dtype(weights.dtype) if weights and weights.kind > INTEGER else "i64"
    totals = np.zeros(length, COMPUTED[dtype])
    np.add.at(totals, x.data, as_computed(weights.data, dtype) if weights else 1)
    text = f"bincount({x.text}, {length}{f', {weights.text}' if weights else ''})"
    return Value(text, dtype, rounded_to(totals, dtype))


def scatter(name, x, index, values, axis):
    """`values` has the dtype of x. Where they are added, both are tame."""
    data = x.data.copy()
    combine = {"add": np.add, "max": np.maximum, "min": np.minimum}[name]
    combine.at(np.moveaxis(data, axis, 0), index.data, np.moveaxis(values.data, axis, 0))
    text = f"scatter_{name}({x.text}, {index.text}, {values.text}, {axis})"
    return Value(text, x.dtype, rounded_to(data, x.dtype))


# In these, `bounds` has the lengths as its data, and as its text a keyword that may pass offsets.


def split(rows, bounds):
    """Views, without the spare rows."""
    return np.split(rows, np.cumsum(bounds.data))[:-1]


def pack(x, bounds, max_length):
    packed = np.zeros((len(bounds.data), max_length, *x.data.shape[1:]), x.data.dtype)
    for slot, segment in zip(packed, split(x.data, bounds), strict=True):
        slot[: len(segment)] = segment[:max_length]
    return Value(f"pack_segments({x.text}, {bounds.text}, max_length={max_length})", x.dtype, packed)


def unpack(p, bounds, rows):
    unpacked = np.zeros((rows, *p.data.shape[2:]), p.data.dtype)
    for slot, segment in zip(p.data, split(unpacked, bounds), strict=True):
        segment[: len(slot)] = slot[: len(segment)]
    return Value(f"unpack_segments({p.text}, {bounds.text}, rows={rows})", p.dtype, unpacked)


def segment_repeat(v, bounds, rows):
    repeated = np.zeros((rows, *v.data.shape[1:]), v.data.dtype)
    repeated[: bounds.data.sum()] = np.repeat(v.data, bounds.data, 0)
    return Value(f"segment_repeat({v.text}, {bounds.text}, rows={rows})", v.dtype, repeated)


def segment_sum(x, bounds):
    """Of tame terms, or of integers."""
    dtype = "i64" if x.kind <= INTEGER else widened_dtype(x.dtype)
    sums = [segment.sum(0) for segment in split(as_computed(x.data, dtype), bounds)]
    data = as_computed(sums, dtype).reshape(len(bounds.data), *x.data.shape[1:])
    return Value(f"segment_sum({x.text}, {bounds.text})", dtype, data)


def segment_matmul(x, w, bounds):
    dtype = promote(x, w)
    result = np.zeros((len(x.data), w.data.shape[2]), COMPUTED[dtype])
    for target, segment, matrix in zip(split(result, bounds), split(x.data, bounds), w.data, strict=True):
        target[...] = as_computed(segment, dtype) @ as_computed(matrix, dtype)
    return Value(f"segment_matmul({x.text}, {w.text}, {bounds.text})", dtype, result)
