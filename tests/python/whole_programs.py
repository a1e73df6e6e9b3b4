"""Runs a program on drawn arguments, and the same text in NumPy."""

import functools
import re

import numpy as np

import kiln

DTYPES = {
    "f16": np.float16,
    "bf16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "u8": np.uint8,
    "i32": np.int32,
    "i64": np.int64,
}


def reducer(function):
    return lambda x, axis=None, keepdims=False: function(x, axis, keepdims=keepdims)


NUMPY = {
    **{
        name: reducer(getattr(np, name))
        for name in ("sum", "prod", "mean", "max", "min", "var", "argmax", "any")
    },
    **{
        name: getattr(np, name)
        for name in ("tanh", "sqrt", "exp", "maximum", "where", "arange", "reshape", "repeat")
    },
    "logsumexp": reducer(np.logaddexp.reduce),
    "permute": np.transpose,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * np.exp(-np.logaddexp(0, -x)),
    "cast": lambda x, dtype: x,
    "rms_norm": lambda x, weight: x / np.sqrt(np.mean(x * x, -1, keepdims=True)) * weight,
    "layer_norm": lambda x, weight: (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True) * weight,
    **dict.fromkeys(DTYPES),
}


def evaluate(program, candidate=0, **arguments):
    """From NumPy's arrays to NumPy's. Arguments that the program does not name are left out."""
    values = {
        name: kiln.asarray(value) if isinstance(value, np.ndarray) else value
        for name, value in arguments.items()
        if re.search(rf"\b{name}\b", program)
    }
    result = kiln.eval(program, kiln.Options(candidate=candidate), **values)
    return result.numpy() if isinstance(result, kiln.Tensor) else [tensor.numpy() for tensor in result]


def check(program, arguments, candidates=(0, 1, 99)):
    """The reference is the same text in f64."""
    names = {
        name: value.astype(np.float64)
        if np.asarray(value).dtype.kind in "fu" and np.ndim(value)
        else np.copy(value)
        for name, value in arguments.items()
    }
    exec(program, dict(NUMPY), names)
    outputs = [name for name in names if name not in arguments and not name.startswith("_")]
    for candidate in candidates:
        values = {name: kiln.asarray(value) if np.ndim(value) else value for name, value in arguments.items()}
        result = kiln.eval(program, kiln.Options(candidate=candidate), **values)
        values |= zip(outputs, [result] if isinstance(result, kiln.Tensor) else result or [], strict=True)
        for name, value in values.items():
            if not isinstance(value, kiln.Tensor):
                continue
            expected = np.asarray(names[name], np.float64)
            if value.dtype == "f16":
                # From 65,520 up, an f16 rounds to infinity.
                expected = np.where(np.abs(expected) >= 65520, np.copysign(np.inf, expected), expected)
            tolerance = {"f16": 2e-3, "bf16": 1e-2, "f32": 1e-4}.get(value.dtype, 1e-12)
            scale = np.sqrt(np.mean(np.square(expected[np.isfinite(expected)])))
            np.testing.assert_allclose(
                value.numpy(), expected, tolerance, tolerance * max(scale, 1), err_msg=f"{name} of {program}"
            )


def draw(dtype, shape, generator):
    if dtype in ("u8", "i32", "i64"):
        return generator.integers(0, 100 if dtype != "i64" else 2, shape).astype(DTYPES[dtype])
    return generator.standard_normal(shape).astype(DTYPES[dtype])


@functools.cache
def drawn(text):
    dtype, _, shape = text.rstrip("]").partition("[")
    return draw(dtype, tuple(map(int, shape.split(","))), np.random.default_rng(list(text.encode())))


def arguments_of(line):
    return {name: drawn(text) for name, text in (item.split("=") for item in line.split())}


def report_of(disk, program, arguments, arch="sm_80", flags=()):
    return disk.json("inspect", program, *arguments.split(), "--arch", arch, *flags)
