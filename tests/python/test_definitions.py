"""The functions that are defined in the language itself."""

import numpy as np
import pytest

import functions
import kiln
from closeness import check_close
from oracle import STORED
from support import IS_FULL, raises

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RANDOM = np.random.default_rng(0)
DTYPES = ["bf16", "f16", "f32", "f64"] if IS_FULL else ["bf16", "f32"]


def drawn(dtype, *shape, scale=3):
    """A tensor, and its values."""
    values = RANDOM.normal(0, scale, shape).astype(STORED[dtype])
    return kiln.asarray(values), values.astype(np.float64)


def check(tensor, precise, dtype):
    assert tensor.dtype == dtype
    check_close(tensor.numpy(), precise, dtype, 64, 1e-13 if dtype == "f64" else 1e-5)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def standardised(x, eps):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + eps)


@pytest.mark.parametrize("dtype", DTYPES)
def test_softmax(dtype):
    x, values = drawn(dtype, 5, 72)
    check(kiln.eval("y = softmax(x)", x=x), softmax(values, -1), dtype)
    check(kiln.eval("y = log_softmax(x, axis=0)", x=x), np.log(softmax(values, 0)), dtype)


def test_softmax_of_awkward_rows():
    rows = np.array(
        [[1e30, -np.inf, 1e30], [-1e30, -1e30, -np.inf], [-np.inf] * 3, [0, np.nan, 1]], np.float32
    )
    expected = [[0.5, 0, 0.5], [0.5, 0.5, 0], [np.nan] * 3, [np.nan] * 3]
    np.testing.assert_array_equal(kiln.eval("y = softmax(x)", x=kiln.asarray(rows)), expected)
    check(
        kiln.eval("y = softmax(x)", x=kiln.asarray([1, 2, 4], "u8")), softmax(np.array([1, 2, 4]), 0), "f32"
    )
    for name in ("softmax", "log_softmax", "rms_norm", "layer_norm", "swiglu"):
        assert kiln.eval(f"y = {name}(x)", x=kiln.empty((3, 0))).shape == (3, 0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_norms(dtype):
    (x, values), (w, weight), (b, bias) = drawn(dtype, 5, 72), drawn(dtype, 72), drawn(dtype, 72)
    check(
        kiln.eval("y = layer_norm(x, w, b)", x=x, w=w, b=b), standardised(values, 1e-5) * weight + bias, dtype
    )
    squares = (values**2).mean(-1, keepdims=True)
    check(
        kiln.eval("y = rms_norm(x, w, eps=e)", x=x, w=w, e=0.5),
        values / np.sqrt(squares + 0.5) * weight,
        dtype,
    )


def test_defaults_of_the_norms():
    (x, values), (b, bias) = drawn("f32", 5, 72, scale=1e-4), drawn("f32", 72)
    check(kiln.eval("y = layer_norm(x, None, b)", x=x, b=b), standardised(values, 1e-5) + bias, "f32")
    squares = (values**2).mean(-1, keepdims=True)
    check(kiln.eval("y = rms_norm(x)", x=x), values / np.sqrt(squares + 2**-23), "f32")
    far = np.array([1e6, 1e6 + 1, 1e6 + 2])
    check(kiln.eval("y = layer_norm(x, eps=0)", x=kiln.asarray(far, "f32")), standardised(far, 0), "f32")


def test_the_callers_names_do_not_reach_a_definition():
    (x, values), (w, weight) = drawn("f32", 5, 72), drawn("f32", 72)
    y = kiln.eval("y = layer_norm(mean, x, eps=rsqrt + d)", mean=x, x=w, rsqrt=1, d=1)
    check(y, standardised(values, 2) * weight, "f32")


def gated(name):
    return lambda a, b: functions.ACTIVATIONS[name][0](a) * b


def clamped(limit, alpha, offset):
    def function(a, b):
        a = np.minimum(a, limit)
        return a * functions.sigmoid(alpha * a) * (np.clip(b, -limit, limit) + offset)

    return function


@pytest.mark.parametrize(
    ("name", "constants", "function"),
    [
        ("geglu", "", gated("gelu_tanh")),
        ("qgeglu", "", gated("qgelu")),
        ("swiglu", "", gated("silu")),
        ("reglu", "", gated("relu")),
        ("sreglu", "", gated("srelu")),
        ("clamped_swiglu", "", clamped(7, 1.702, 1)),
        ("clamped_swiglu", "2, offset=-0.5, alpha=3", clamped(2, 3, -0.5)),
    ],
)
def test_gated_forms_and_their_gradients(name, constants, function):
    (x, values), (dy, gradient) = drawn("f64", 6, 48, scale=5), drawn("f64", 6, 24)
    a, b = np.split(values.astype(np.longdouble), 2, -1)
    check(kiln.eval(f"y = {name}(x, {constants})", x=x), function(a, b), "f64")

    kiln.eval(f"x[:, :24], x[:, 24:] = {name}_backward(x, dy, {constants})", x=x, dy=dy)
    step = 1e-6
    slopes = [function(a + step, b) - function(a - step, b), function(a, b + step) - function(a, b - step)]
    np.testing.assert_allclose(x, np.hstack([gradient * slope / (2 * step) for slope in slopes]), 1e-7, 1e-7)


@pytest.mark.parametrize(
    ("call", "code", "message"),
    [
        ("swiglu(x)", "shape", r"must be even \('x' is f32\[2,3\]\)"),
        ("swiglu(x[0, 0])", "shape", "must be even"),
        ("softmax(x, 2)", "shape", "softmax: axis 2"),
        ("softmax(x[:0], 2)", "shape", "softmax: axis 2"),
        ("softmax(x, 0.5)", "dtype", "'axis' must be an integer"),
        ("layer_norm(x, x.T)", "shape", "do not broadcast"),
        ("layer_norm(x * 1j)", "dtype", "complex"),
        ("rms_norm(x, gain=x)", "argument", r"rms_norm\(x, weight, eps\) has no parameter 'gain'"),
        ("clip(None, 0, 1)", "dtype", "not a tensor"),
        ("_halves(x)", "name", "unknown function"),
    ],
)
def test_an_error_marks_the_call(call, code, message):
    with raises(code, message) as caught:
        kiln.eval(f"_t = x\ny = 1 + {call}", x=kiln.empty((2, 3)))
    assert str(caught.value).startswith("line 2, column 9: ")
    assert str(caught.value).endswith(" " + "^" * len(call))
