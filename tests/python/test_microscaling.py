"""quantize_mx and dequantize_mx."""

import ml_dtypes
import numpy as np
import pytest

import kiln
from oracle import STORED, as_stored

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def scales_of(x, element, axis):
    peaks = np.maximum.reduceat(np.abs(x), np.arange(0, x.shape[axis], 32), axis)
    ceilings = float(ml_dtypes.finfo(element).max) * np.exp2(np.arange(-127.0, 127))
    return np.where(np.isnan(peaks), 255, np.searchsorted(ceilings, peaks)).astype(np.uint8)


def factors_of(scales, shape, axis):
    factors = np.where(scales == 255, np.nan, np.exp2(scales - 127.0))
    return np.take(factors, np.arange(shape[axis]) // 32, axis)


def check(program, x, dtype, axis, precise=None):
    precise = x.astype(np.float64) if precise is None else precise
    q, s = kiln.eval(program, x=kiln.asarray(x))
    scales = scales_of(precise, STORED[dtype], axis)
    np.testing.assert_array_equal(s.numpy(), scales, strict=True)
    factors = factors_of(scales, precise.shape, axis)
    values = as_stored(precise / factors, dtype).astype(np.float64)
    assert q.dtype == dtype
    np.testing.assert_array_equal(q.numpy(), values)
    restored = kiln.eval(f"y = dequantize_mx(q, s, {axis})", q=q, s=s)
    np.testing.assert_array_equal(restored.numpy(), (values * factors).astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("shape", "axis", "source", "dtype"),
    [
        ((70, 96), 1, "bf16", "f8e4m3"),
        ((64, 40), 0, "f16", "f8e5m2"),
        ((3, 77), -1, "f32", "f8e5m2"),
        ((2, 45, 8), 1, "bf16", "f8e4m3"),
        ((5,), 0, "f32", "f8e4m3"),
    ],
)
def test_along_any_axis_after_an_activation(shape, axis, source, dtype):
    random = np.random.default_rng(0)
    x = (random.normal(0, 1, shape) * np.exp2(random.integers(-9, 9, shape[:-1]))[..., None]).astype(
        STORED[source]
    )
    precise = np.square(np.maximum(x.astype(np.float32), 0)).astype(np.float64)
    check(f"q, s = quantize_mx(srelu(x), {dtype}, {axis})", x, dtype, axis, precise)


@pytest.mark.parametrize(("source", "dtype"), [("f32", "f8e4m3"), ("f32", "f8e5m2"), ("f64", "f8e4m3")])
def test_scales_at_their_borders_and_at_the_ends(source, dtype):
    limits = np.finfo(STORED[source])
    borders = (float(ml_dtypes.finfo(STORED[dtype]).max) * np.exp2([-128, -127, -126, -9, 0, 100])).astype(
        limits.dtype
    )
    peaks = [
        *borders,
        *np.nextafter(borders, np.inf),
        0,
        limits.smallest_subnormal,
        limits.max,
        np.inf,
        np.nan,
    ]
    x = np.zeros((len(peaks), 32), limits.dtype)
    x[:, 17] = np.negative(peaks)
    x[:, 2] = np.where(np.isfinite(peaks), np.divide(peaks, 4), 1e38)
    check(f"q, s = quantize_mx(x, {dtype})", x, dtype, -1)


@pytest.mark.parametrize(("shape", "axis"), [((9, 70), 1), ((45, 6), 0)])
def test_fp4_rounds_to_even_and_is_packed_along_the_last_axis(shape, axis):
    random = np.random.default_rng(2)
    # Quarters fall on every code, and halfway between any two.
    x = np.float32(random.integers(-24, 25, shape) / 4 * np.exp2(random.integers(-2, 2, shape)))
    q, s = kiln.eval(f"q, s = quantize_mx(x, f4e2m1, {axis})", x=kiln.asarray(x))
    scales = scales_of(x, ml_dtypes.float4_e2m1fn, axis)
    factors = factors_of(scales, shape, axis)
    values = (x / factors).astype(ml_dtypes.float4_e2m1fn)
    codes = values.view(np.uint8)
    assert len(np.unique(codes)) == 16
    np.testing.assert_array_equal(s.numpy(), scales, strict=True)
    np.testing.assert_array_equal(q.numpy(), codes[:, ::2] | codes[:, 1::2] << 4, strict=True)
    restored = kiln.eval(f"y = dequantize_mx(q, s, {axis})", q=q, s=s)
    np.testing.assert_array_equal(restored.numpy(), values.astype(np.float64) * factors)


def test_the_bytes_that_the_format_names():
    x = np.repeat([[0], [448], [449], [np.inf], [np.nan]], 32, 1).astype(np.float32)
    assert kiln.eval("q, s = quantize_mx(x, f8e4m3)", x=kiln.asarray(x))[1].numpy().ravel().tolist() == [
        0,
        127,
        128,
        254,
        255,
    ]
    q, s = kiln.eval("q, s = quantize_mx(x, f8e4m3)", x=kiln.empty((3, 0)))
    assert q.shape == s.shape == (3, 0)


def test_the_target_may_be_the_input():
    x = np.random.default_rng(1).normal(0, 9, 77).astype(STORED["f8e4m3"])
    tensor = kiln.asarray(x)
    scales = kiln.eval("x, s = quantize_mx(x[::-1], f8e4m3)", x=tensor).numpy()
    np.testing.assert_array_equal(tensor.numpy() * factors_of(scales, x.shape, 0), x[::-1].astype(np.float64))


def test_values_that_pass_through_another_temporary():
    x = np.full((2, 45), 448, np.float32)
    q = kiln.eval(
        "_q, s = quantize_mx(x, f8e4m3); _t = dequantize_mx(_q, s); _t[0, 0] = 1; y = _t", x=kiln.asarray(x)
    )[1]
    x[0, 0] = 1
    np.testing.assert_array_equal(q, x)
