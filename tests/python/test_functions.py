"""The value of every pointwise function, on awkward and random operands."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest

import functions
import kiln
from closeness import check_close, evaluate_each, find_misses
from oracle import FP8, STORED, as_stored
from support import ROOT
from whole_programs import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REALS = ["f32", "f64", "f16", "bf16"]
INTEGERS = ["i8", "u8", "i16", "i32", "i64", "u32", "u64"]


def awkward_reals(dtype):
    limits = ml_dtypes.finfo(STORED[dtype])
    ends = [float(end) for end in (limits.smallest_subnormal, limits.smallest_normal, limits.max)]
    sizes = [
        0,
        1e-20,
        1e-5,
        0.1,
        0.5,
        1,
        1 + float(limits.eps),
        1.5,
        2,
        2.5,
        3,
        10,
        30,
        89.3,
        1e4,
        1e12,
        np.inf,
    ]
    return [*(sign * size for size in sizes + ends for sign in (1.0, -1.0)), np.nan]


def random_reals(seed, count=1000):
    random = np.random.default_rng(seed)
    return random.normal(size=count) * 10 ** random.uniform(-2, 1.3, count)


def real_pairs(dtype):
    pairs = np.array(list(itertools.product(awkward_reals(dtype), repeat=2)))
    return [np.append(pairs[:, i], random_reals(i)).astype(STORED[dtype]) for i in range(2)]


def as_complex(real, imaginary, dtype):
    numbers = real.astype(STORED[dtype])
    numbers.imag = imaginary
    return numbers


def widened(x):
    return x.astype(np.clongdouble) if np.iscomplexobj(x) else x.astype(np.float64).astype(np.longdouble)


def reference(expression, function, x, y):
    return function(x, y) if re.search(r"\by\b", expression) else function(x)


def exact(table):
    return {expression: (function, 0) for expression, function in table.items()}


def check_table(table, dtype, x, y, absolute=0):
    faults = []
    for (expression, (function, ulps)), actual in zip(
        table.items(), evaluate_each(list(table), x=x, y=y), strict=True
    ):
        precise = reference(expression, function, widened(x), widened(y))
        # The reference rounds twice.
        misses = find_misses(actual, precise, dtype, ulps or (dtype in ("f64", "c128")), absolute)
        faults += [
            f"{expression} of {x[i]}, {y[i]}: {actual[i]}, not {precise[i]}"
            for i in np.flatnonzero(misses)[:4]
        ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("dtype", REALS)
def test_reals(dtype):
    check_table(exact(functions.COMMON | functions.ORDERED) | functions.REAL, dtype, *real_pairs(dtype))


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_the_cheaper_forms_on_every_half(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(STORED[dtype])
    table = {f"{name}(x)": (functions.ACTIVATIONS[name][0], 1) for name in ("silu", "qgelu", "gelu_tanh")}
    check_table(table | {name: functions.REAL[name] for name in ("exp(x)", "sigmoid(x)")}, dtype, x, x)


@pytest.mark.parametrize("dtype", ["c64", "c128"])
def test_complex_numbers(dtype):
    x = as_complex(*real_pairs({"c64": "f32", "c128": "f64"}[dtype]), dtype)
    check_table(exact(functions.COMMON) | functions.COMPLEX, dtype, x, np.where(x.real > 1, x, x[::-1]))
    x, y = (as_complex(*np.random.default_rng(seed).normal(size=(2, 500)), dtype) for seed in range(2))
    check_table(functions.COMPLEX_ARITHMETIC, dtype, x, y)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype):
    limits = np.iinfo(STORED[dtype])
    sizes = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 100, limits.max, limits.max // 3]
    signed = [*sizes, *(-size for size in sizes), limits.min]
    values = np.array([value % 2**64 for value in signed], np.uint64).astype(STORED[dtype])
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    table = functions.COMMON | functions.ORDERED | functions.INTEGER
    for (expression, function), actual in zip(
        table.items(), evaluate_each(list(table), x=x, y=y), strict=True
    ):
        np.testing.assert_array_equal(actual, reference(expression, function, x, y), expression)


def test_truths():
    x, y = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    expressions = ["x & y", "x | y", "x ^ y", "~x", "x < y", "x == y", "abs(x)", "x + y", "x * y"]
    for expression, actual in zip(expressions, evaluate_each(expressions, x=x, y=y), strict=True):
        np.testing.assert_array_equal(actual, eval(expression), expression, strict=True)


@pytest.mark.parametrize("dtype", REALS)
def test_nextafter_steps_in_the_operands_dtype(dtype):
    x, y = real_pairs(dtype)
    (actual,) = evaluate_each(["nextafter(x, y)"], x=x, y=y)
    check_close(actual, widened(np.nextafter(x, y)), dtype, 0)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_logaddexp(dtype):
    x, y = real_pairs(dtype)
    (actual,) = evaluate_each(["logaddexp(x, y)"], x=x, y=y)
    # The two terms may cancel.
    check_close(actual, np.logaddexp(widened(x), widened(y)), dtype, 2, 4 * np.finfo(x.dtype).eps)


def test_signs_of_zero():
    x, y = np.array([[0.0, -0.0, 0.0, -0.0], [0.0, 0.0, -0.0, -0.0]], np.float32)
    odd = ["sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "expm1", "log1p", "erf", "sqrt"]
    kept = [*odd, "ceil", "floor", "trunc", "round", "silu", "gelu", "gelu_tanh", "qgelu"]
    expected = {f"{name}(x)": np.signbit(x) for name in kept} | {
        "maximum(x, y)": [0, 0, 0, 1],
        "minimum(x, y)": [0, 1, 1, 1],
        "abs(x)": [0, 0, 0, 0],
        "relu(x)": [0, 0, 0, 0],
    }
    for (expression, signs), actual in zip(
        expected.items(), evaluate_each(list(expected), x=x, y=y), strict=True
    ):
        np.testing.assert_array_equal(np.signbit(actual), signs, expression)


@pytest.mark.parametrize("dtype", REALS)
def test_activations_and_their_derivatives(dtype):
    x = np.concatenate([awkward_reals(dtype), random_reals(0), np.linspace(-15, 15, 3000)]).astype(
        STORED[dtype]
    )
    names = list(functions.ACTIVATIONS)
    rows = evaluate_each([f"{name}{suffix}(x)" for name in names for suffix in ("", "_grad")], x=x)
    wide = widened(x)
    computed = np.finfo(np.float64 if dtype == "f64" else np.float32)
    is_smooth = (np.abs(wide) > 1e-3) & (np.abs(wide) < 100)
    is_far = np.abs(wide) >= 1e4
    for name, values, slopes in zip(names, rows[::2], rows[1::2], strict=True):
        function, exponent = functions.ACTIVATIONS[name]
        ulps = 10 + 4 * np.where(wide < 0, np.minimum(np.abs(exponent(wide)), 1000), 0)
        check_close(values, function(wide), dtype, ulps, 100 * computed.smallest_normal)

        # Central differences of fourth order
        step, at = np.longdouble(2**-12), wide[is_smooth]
        near, far = (function(at + n * step) - function(at - n * step) for n in (1, 2))
        check_close(slopes[is_smooth], (8 * near - far) / (12 * step), dtype, 2, max(8 * computed.eps, 1e-10))

        limits = np.where(wide > 0, 2 * wide if name == "srelu" else 1, 0)
        check_close(slopes[is_far], limits[is_far], dtype, 0)
        assert np.all(slopes[wide == 0] == (0 if "relu" in name else 0.5))
        assert np.all(np.isnan(slopes) == np.isnan(wide))


def test_a_scalar_beyond_a_narrow_integer():
    x = np.array([0, 44, 255], np.uint8)
    expected = {
        "x < 300": [1, 1, 1], "x == s": [0, 0, 0], "x > -1": [1, 1, 1], "x < 44.000000001": [1, 1, 0],
        "minimum(x, s)": x, "maximum(x, -1)": x, "clip(x, -5, 300)": x,
        "maximum(x, 300)": [255, 255, 255], "minimum(-s, x)": [0, 0, 0],
        "x << 256": [0, 0, 0], "x >> -256": [0, 0, 0], "x ** 256": [0, 0, 1],
    }  # fmt: skip
    for (expression, values), actual in zip(
        expected.items(), evaluate_each(list(expected), x=x, s=300), strict=True
    ):
        np.testing.assert_array_equal(actual, np.array(values, np.uint8), expression, strict=True)


def test_a_half_meets_a_scalar_in_f32():
    x = np.array([0.1, 65504, 0], np.float16)
    rows = evaluate_each(["x == 0.1", "x == cast(0.1, f16)", "x < 65505", "x < 1e-10", "x + 0.1 > 0.1"], x=x)
    np.testing.assert_array_equal(rows, [[0, 0, 0], [1, 0, 0], [1, 1, 1], [0, 0, 1], [1, 1, 0]])


def test_operators_bind_as_in_python():
    x, y = np.array([[3, 5, 12], [2, 1, 3]])
    expressions = [
        "-x ** 2", "2 ** y ** 2", "x * y ** 2 * 3", "~x ** y", "x ** +y + 1", "x << y + 1", "x >> 1 << y",
        "x | y ^ x & 6", "x & 7 << y", "x ^ y | 8", "x & y == 1", "x + 1 > y << 1", "(x < 9) == (y < 2)",
    ]  # fmt: skip
    for expression, actual in zip(expressions, evaluate_each(expressions, x=x, y=y), strict=True):
        np.testing.assert_array_equal(actual, eval(expression), expression)
    assert kiln.eval("y = 2 ** -3 ** 2 * 10 ** -s", s=0).item() == 2**-9

    updates = "_t = x + 0; _t **= y; _t <<= y; _t |= x; _t ^= 21; _t >>= 1; _t &= 1022"
    exec(updates, names := {"x": x, "y": y})
    actual = kiln.eval(f"{updates}; z = _t", x=kiln.asarray(x), y=kiln.asarray(y))
    np.testing.assert_array_equal(actual, names["_t"])


@pytest.mark.parametrize("dtype", FP8)
def test_fp8_widens_exactly_and_rounds_once(dtype):
    every = np.arange(256, dtype=np.uint8).view(STORED[dtype])
    tensor = kiln.asarray(every)
    assert tensor.dtype == dtype
    np.testing.assert_array_equal(tensor.numpy(), every.astype(np.float32), strict=True)
    np.testing.assert_array_equal(kiln.asarray(tensor, "f32"), every.astype(np.float32))

    # Each tie, and the f64 on either side of it, which an f32 cannot tell from it
    steps = np.unique(every.astype(np.float64)[np.isfinite(every)])
    ties = (steps[:-1] + steps[1:]) / 2
    beyond = np.array([steps[-1] * 1.2, 1e300, np.inf])
    x = np.concatenate(
        [steps, ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf), beyond, -beyond, [np.nan]]
    )
    rounded = [
        steps,
        as_stored(ties, dtype).astype("d"),
        steps[:-1],
        steps[1:],
        [steps[-1]] * 3,
        [steps[0]] * 3,
        [np.nan],
    ]
    np.testing.assert_array_equal(kiln.asarray(x, dtype).numpy(), np.concatenate(rounded))


@pytest.mark.parametrize("candidate", [0, 99])
def test_an_infinity_of_fp8_survives_a_move_and_saturates_once_computed(candidate):
    x = np.float32([[np.inf, 1], [2, -np.inf]])
    expected = {
        "x": x,
        "x.T": x.T,
        "x[i]": x[::-1],
        "concat((x, x))": np.concatenate((x, x)),
        "sort(x)": np.sort(x),
        "cast(x, f8e5m2)": x,
        "cast(max(x, 1), f32)": [np.inf, 2],
        "max(x, 1)": [57344, 2],
        "cummin(x, 1)": [[57344, 1], [2, -57344]],
        "cast(x * 1, f8e5m2)": [[57344, 1], [2, -57344]],
    }
    program = "; ".join(f"y{number} = {text}" for number, text in enumerate(expected))
    results = evaluate(program, candidate, x=x.astype(STORED["f8e5m2"]), i=np.int64([1, 0]))
    for (text, wanted), result in zip(expected.items(), results, strict=True):
        np.testing.assert_array_equal(result, wanted, text)


def test_every_function_is_tested():
    table = (ROOT / "runtime/ir/functions.cpp").read_text()
    names = set(re.findall(r'^ +\{"(\w+)", \d', table, re.MULTILINE))
    assert len(names) > 80

    operators = "add subtract multiply divide floor_divide remainder negative pow equal not_equal"
    by_own_test = {*operators.split(), "nextafter", "logaddexp"}
    tables = functions.COMMON | functions.ORDERED | functions.REAL
    covered = by_own_test | set(re.findall(r"(\w+)\(", " ".join(tables))) | set(functions.ACTIVATIONS)
    untested = {name.removesuffix("_grad") for name in names} - covered
    assert not {name for name in untested if not name.startswith(("bitwise", "less", "greater"))}
