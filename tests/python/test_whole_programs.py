"""Programs whose steps share kernels or tiles give NumPy's results, with each of their candidates."""

import functools

import numpy as np
import pytest

import kiln
from bench import program_sweep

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
    **{name: getattr(np, name) for name in ("tanh", "sqrt", "exp", "maximum", "where", "arange", "reshape")},
    "logsumexp": reducer(np.logaddexp.reduce),
    "permute": np.transpose,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * np.exp(-np.logaddexp(0, -x)),
    "cast": lambda x, dtype: x,
    **dict.fromkeys(DTYPES),
}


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


DISTANCES = "_d = a[:, None, :] - b[None, :, :]; "
ROPE = (
    "{0}[..., ::2], {0}[..., 1::2] = x[..., ::2] * c - x[..., 1::2] * s, x[..., 1::2] * c + x[..., ::2] * s"
)

# A word from the last step's reason, operations or kernel, which shows the path that it takes.
CASES = [
    ("short axis", DISTANCES + "y = sum(_d * _d, -1)", "a=f32[33,3] b=f32[64,3]"),
    ("short axis", "y = p @ m.T + t", "p=f32[1001,3] m=f32[3,3] t=f32[3]"),
    ("short axis", "y = p @ m", "p=f16[1003,4] m=f16[4,2]"),
    (
        "short axis",
        "y = cast(permute(x, (0, 3, 1, 2)) / 255 - m[:, None, None], f16)",
        "x=u8[2,16,24,3] m=f32[3]",
    ),
    ("short axis", "y = permute(x, (0, 2, 1))", "x=f64[3,130,3]"),
    ("short axis", ROPE.format("y"), "x=f16[9,4,32] c=f16[9,1,16] s=f16[9,1,16] y=f16[9,4,32]"),
    ("short axis", "y = x[::2] * x[1::2]", "x=i32[2006]"),
    ("short axis", "y = x[:, 0] * x[:, 1] + x[:, 2] * x[i, 0]", "x=f32[77,3] i=i64[77]"),
    ("as in a product", "y = min(a[:, :, None] + b[None, :, :], 1)", "a=f32[70,37] b=f32[37,65]"),
    ("as in a product", DISTANCES + "y = sqrt(sum(_d * _d, -1)) + v", "a=f16[40,16] b=f16[68,16] v=f16[68]"),
    ("as in a product", "y = max(a[:, :, None] * 3 - b[:, None], -1)", "a=i32[3,30,9] b=i32[3,25,9]"),
    ("as in a product", "y = sum(exp(a[:, None] - b[:, :, None]), 0)", "a=f64[19,24] b=f64[19,66]"),
    ("as in a product", "y = sum(cast(cast(a, f16)[:, None] > b, f32), -1)", "a=f16[24,11] b=f16[25,11]"),
    ("both", "a = min(x); b = max(x); c = mean(x); d = var(x); e = b - a", "x=f32[70001]"),
    ("both", "a = argmax(x, 0); b = logsumexp(x, 0); c = any(x > 3, 0)", "x=f16[3000,12]"),
    ("both", "a = sum(x, 1); b = max(x, 0); c = prod(1 + x / 999, 1)", "x=f64[5,4099]"),
    (
        "both",
        "y = logsumexp(x, 1) - sum(where(arange(5000) == t[:, None], x, 0), 1)",
        "x=f32[3,5000] t=i64[3]",
    ),
    ("sum", DISTANCES + "y = min(sum(_d * _d, -1), 1)", "a=f32[99,3] b=f32[70,3]"),
    ("variance", "y = var(x - max(x, 1, keepdims=True), 0)", "x=f32[3001,2]"),
    ("logsumexp", "_t = logsumexp(x, (0, 3)); y = _t[1:, ::-1] - _t[:-1]", "x=f32[2,9,70,3]"),
    ("variance", "y = max(reshape(var(x, 2), (6, 35)).T, 1)", "x=f32[21,10,5]"),
]


@pytest.mark.parametrize(("word", "program", "arguments"), CASES)
def test_a_program_takes_its_path_and_is_right(disk, word, program, arguments):
    report = disk.json("inspect", program, *arguments.split(), "--arch", "sm_80")
    step = report["steps"][-1]
    assert len(report["steps"]) == 1 + ("b = max(x, 0)" in program), program
    assert word in " ".join(
        [step["reason"], *step["fused"], *(kernel["name"] for kernel in report["kernels"])]
    )
    check(program, arguments_of(arguments))


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("r = mean(x, 1); c = max(x * x, 0)", "x=f32[1030,2052]"),
        ("c = sum(x, (0, 1)); r = min(x, 2) + 1", "x=i32[7,149,2051]"),
        ("y = sum(x * z.T) / 9", "x=f16[1500,1400] z=f16[1400,1500]"),
        ("y = any(x > z.T + 5, 1)", "x=f32[1501,1401] z=f32[1401,1501]"),
    ],
)
def test_tiles_serve_rows_and_columns_in_one_reading(disk, program, arguments):
    report = disk.json("inspect", program, *arguments.split(), "--arch", "sm_80")
    assert report["kernels"][0]["template"] == "reduce_tiles"
    assert ["x" in step["reads"] for step in report["steps"]].count(True) == 1
    check(program, arguments_of(arguments), candidates=[0, 99])


def test_writes_between_two_steps_keep_them_apart():
    x = drawn("f32[300,3]")
    check("x[:, 0] += x[:, 1]; x[:, 2] = x[:, 0]", {"x": x})
    check("_t = sum(x, 1); x[:] = 0; y = max(_t)", {"x": x})
    check("_t = sum(x, 1); _t[:5] = 99; y = max(_t)", {"x": x})
    check("_t = sum(x, 1); x[1:, 0] = _t[:-1]", {"x": x})
    check("a = sum(v); v[:] = v + a; b = max(v)", {"v": drawn("f32[5000]")})
    check("r = sum(x, 1); x[0] = 9; c = sum(x, 0)", {"x": drawn("f32[1030,2052]")}, candidates=[0])
    check("v[:1] = sum(v); b = max(v)", {"v": np.abs(drawn("f32[5000]"))})


def test_what_is_not_finite_passes_through_tiles_and_unrolled_axes():
    a, b = drawn("f32[40,9]").copy(), drawn("f32[30,9]")
    a[0, 8], a[1, 0], a[2] = np.nan, -np.inf, np.inf
    with np.errstate(invalid="ignore"):
        check("y = min(a[:, None] + b, 2)", {"a": a, "b": b})
        check("y = min(a[:, None, :3] + b[:, :3], 2)", {"a": a, "b": b})


@pytest.mark.parametrize("part", range(2))
def test_the_benchmarks_programs_at_a_small_size(part, monkeypatch):
    for name, value in {"LEAST_BYTES": 4e3, "MOST_BYTES": 6e4, "FEWEST_ELEMENTS": 60, "CASES": 30}.items():
        monkeypatch.setattr(program_sweep, name, value)
    generator = np.random.default_rng(part)
    for row in program_sweep.program_sweep_rows(seed=part):
        tensors = {name: draw(dtype, shape, generator) for name, (dtype, shape) in row.tensors.items()}
        check(row.program, tensors | row.scalars, candidates=[0])
