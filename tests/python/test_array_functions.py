"""Bits, shapes, indices, scans, order and scatters, against NumPy."""

import math
import re

import ml_dtypes
import numpy as np
import pytest

import kiln
from oracle import STORED
from support import raises
from whole_programs import arguments_of, evaluate, report_of

NAN, INF = np.nan, np.inf


def check_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_the_bits_of_a_tensor_are_read_in_other_ways():
    x = np.random.default_rng(0).integers(0, 256, (3, 48), np.uint8)
    program = (
        "a = bitcast(x, u32); b = bitcast(a, u16); c = bitcast(bitcast(x, c128), i64); d = bitcast(1.0, u32)"
    )
    for actual, expected in zip(
        evaluate(program, x=x), [x.view("u4"), x.view("u2"), x.view("i8"), np.uint32(0x3F800000)], strict=True
    ):
        check_same(actual, expected)
    check_same(evaluate("y = unpack_bits(q, 4)", q=np.uint8([0x21, 0xF3])), np.uint8([1, 2, 3, 15]))
    bits, again, low = evaluate(
        "y = unpack_bits(x, 1); z = pack_bits(y, 1); w = unpack_bits(pack_bits(x, 2), 2)", x=x
    )
    check_same(bits, np.unpackbits(x, -1, bitorder="little"))
    check_same(again, x)
    check_same(low, x & 3)


def test_unsigned_dtypes_promote_and_compare_as_in_numpy():
    x = np.uint64([0, 5, 2**63 + 1, 2**64 - 1])
    program = "a = x > -1; b = x == 2**64 - 1; c = maximum(x, n); d = x // 2;"
    program += "e = sum(x); f = cast(x, f32); g = mean(x)"
    expected = [x >= 0, x == 2**64 - 1, x, x // 2, x.sum(), x.astype("f4"), np.float32(2**63 * 0.75)]
    for actual, wanted in zip(evaluate(program, x=x, n=-3), expected, strict=True):
        check_same(actual, wanted)
    large = np.uint32([2**32 - 1, 7])
    check_same(evaluate("y = x + arange(2) > 2**31", x=large), np.array([True, False]))
    check_same(evaluate("y = x + z", x=np.uint16([65535]), z=np.int8([1])), np.int32([65536]))
    with raises("dtype", "both u64 and i8"):
        evaluate("y = x + z", x=x, z=np.int8([1]))
    with raises("device_fault", "out of range"):
        evaluate("y = t[x]", t=large, x=x[3:])


NUMPY = {
    name: getattr(np, name)
    for name in ("arange", "stack", "roll", "repeat", "swapaxes", "take_along_axis", "full")
} | {
    "concat": np.concatenate,
    "pad": lambda x, widths, value=0: np.pad(x, widths, constant_values=value),
    "sum": np.sum,
}


@pytest.mark.parametrize(
    ("text", "launches"),
    [
        ("x * concat((-x[..., 8:], x[..., :8]), -1)", 1),
        ("sum(concat((x[:, :0], x[:, ::-1] * 2, z[:, None]), 1), 1)", 1),
        ("concat((z, z, x[:, 0], z, x[:, 1] + 1, z[i[:2]]))", 5),
        ("stack((z, x[:, 2]), -1)[::2] + 1", 1),
        ("roll(x, (1, -21), (0, 2))", 1),
        ("roll(x[1:], 50) + full(16, 2)", 1),
        ("pad(x, ((0, 0), (1, 1), (2, 3)), 9) * 2", 1),
        ("pad(x[i], 1)", 3),
        ("repeat(z, 3, 1) + arange(48)", 1),
        ("swapaxes(x, 0, -1).mT", 1),
        ("take_along_axis(x, j[None], 1)", 1),
        ("z[arange(5), i]", 1),
        ("x[i, :, j[:, :1]]", 2),
        ("x[::-1, :, ::-2][i[:, None], j[0], 1]", 2),
    ],
)
def test_shapes_and_indices_mean_what_they_do_in_numpy(disk, text, launches):
    declared = "x=i32[5,7,16] z=i32[5,16] i=i64[5] j=i32[3,16]"
    arguments = arguments_of(declared) | {"i": np.int64([4, -1, 0, 2, -5])}
    arguments["j"] = arguments["j"] % 14 - 7
    used = " ".join(each for each in declared.split() if re.search(rf"\b{each[0]}\b", text))
    expected = eval(text, NUMPY | arguments)
    for candidate in (0, 99):
        np.testing.assert_array_equal(evaluate(f"y = {text}", candidate, **arguments), expected)
    assert len(report_of(disk, f"y = {text}", used)["kernels"]) == launches


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("y = full(3, BIT, bool)", lambda bit: [bit] * 3),
        ("y = pad(m, 1, BIT)", lambda bit: [bit, 0, 1, 0, bit]),
        ("y = pack_segments(m, i, 2, BIT)", lambda bit: [[0, bit], [1, 0]]),
        ("m[1:] = BIT; y = m", lambda bit: [0, bit, bit]),
        ("m[i] = BIT; y = m", lambda bit: [0, bit, bit]),
        ("y = scatter_add(m, i, BIT)", lambda bit: [0, 1, bit]),
        ("y = scatter_max(m, i, BIT)", lambda bit: [0, 1, bit]),
        ("y = scatter_min(m, i, BIT)", lambda bit: [0, bit, 0]),
    ],
)
def test_a_mask_takes_a_literal_0_or_1_and_no_other_integer(program, expected):
    arguments = {"m": np.array([False, True, False]), "i": np.int32([1, 2]), "n": 1}
    for bit in (0, 1):
        check_same(evaluate(program.replace("BIT", str(bit)), **arguments), np.array(expected(bit), bool))
    for other in ("2", "n"):
        with raises("dtype", "cannot store i64 in bool"):
            evaluate(program.replace("BIT", other), **arguments)


def test_several_index_tensors_may_be_a_target():
    cache, values, places = (
        np.zeros((2, 3, 9, 4), "f4"),
        np.arange(24, dtype="f4").reshape(2, 3, 4),
        np.int32([8, -3]),
    )
    for rows in ("arange(2)", "r"):
        check_same(
            evaluate(f"k[{rows}, :, p] = v; y = k", k=cache, v=values, p=places, r=np.arange(2)),
            np.eye(9, dtype="f4")[places][:, None, :, None] * values[:, :, None],
        )
    with raises("device_fault", "out of range"):
        evaluate("y = k[r, r]", k=cache[:, :, 0], r=np.int32([0, 2]))


def linear_scan(a, b):
    states = np.zeros((len(a) + 1, *b.shape[1:]))
    for t in range(len(a)):
        states[t + 1] = a[t] * states[t] + b[t]
    return states[1:]


@pytest.mark.parametrize(
    ("call", "reference"),
    [
        ("cumprod(a", lambda a, b: np.cumprod(a, 0)),
        ("cummin(b", lambda a, b: np.minimum.accumulate(b)),
        ("logcumsumexp(b * 50", lambda a, b: np.logaddexp.accumulate(b * 50)),
        ("linear_scan(a, b", linear_scan),
    ],
)
def test_each_scan_runs_both_ways_and_starts_again_with_each_segment(call, reference):
    generator = np.random.default_rng(0)
    a, b = generator.uniform(0.98, 1.02, (700, 6)), generator.standard_normal((700, 6))
    offsets = np.int32([3, 3, 4, 600, 690])
    whole, by_segments = evaluate(f"y = {call}, 0); z = {call}, 0, True, offsets=o)", a=a, b=b, o=offsets)
    np.testing.assert_allclose(whole, reference(a, b), 1e-9, 1e-9)
    expected = np.zeros_like(a)
    for rows in map(slice, offsets[:-1], offsets[1:]):
        expected[rows] = reference(a[rows][::-1], b[rows][::-1])[::-1]
    np.testing.assert_allclose(by_segments, expected, 1e-9, 1e-9)


def test_the_corners_of_scans():
    program = "m = cummax(x); h = linear_scan(a, b, 0); s = cumsum(x, lengths=n);"
    program += "z = linear_scan(a * 1e30 + 1e30, 0, 0)"
    results = evaluate(
        program,
        x=np.float32([1, NAN, 3]),
        a=np.float32([9, 0.5, 0]),
        b=np.float32([2, 1, 7]),
        n=np.int32([2, 1]),
    )
    check_same(np.array(results), np.float32([[1, NAN, NAN], [2, 2, 7], [1, NAN, 3], [0, 0, 0]]))


def test_a_running_product_stays_zero_though_its_later_terms_overflow():
    x = np.float32([np.arange(300), np.arange(300) % 99 * -2, np.r_[0, np.full(298, 9), INF]])
    with np.errstate(invalid="ignore"):
        expected = np.cumprod(x, 1)
    actual, by_segments = evaluate("y = cumprod(x, 1); z = cumprod(x.T, lengths=n)", x=x, n=np.int32([300]))
    check_same(np.array([actual, by_segments.T]), np.array([expected, expected]))
    check_same(np.signbit(actual[:2]), np.signbit(expected[:2]))


def test_an_axis_of_none_flattens():
    x, i = np.float32([[3, 1], [2, 0]]), np.int64([3, 0])
    program = "a = argsort(x, None); b = concat((x, x.T), axis=None); c = take_along_axis(x, i, None);"
    program += "d = topk(x, 2, None)[1]"
    expected = [[3, 1, 2, 0], [3, 1, 2, 0, 3, 2, 1, 0], [0, 3], [0, 2]]
    assert [each.tolist() for each in evaluate(program, x=x, i=i)] == expected


def test_an_integer_beyond_a_dtype_does_not_wrap_before_it_is_compared():
    program = "a = scatter_max(x, i, 300); b = scatter_min(x, i, -i - 1); c = scatter_min(w, i, n);"
    program += "d = scatter_min(cast(x, i8), i, -200); e = searchsorted(w, n); f = searchsorted(w, 2**63)"
    results = evaluate(program, x=np.uint8([100, 7]), w=np.uint64([1, 2**63 + 1]), i=np.int32([0]), n=-1)
    assert [each.tolist() for each in results] == [[255, 7], [0, 7], [0, 2**63 + 1], [-128, 7], 0, 1]


def test_a_zero_that_is_scattered_into_a_row_makes_it_positive():
    y = evaluate("y = scatter_add(x, i, 0)", x=np.full((2, 8), -0.0, "f4"), i=np.int32([1]))
    assert np.signbit(y).tolist() == [[True] * 8, [False] * 8]


@pytest.mark.parametrize("target", "xy")
@pytest.mark.parametrize("width", [1, 8])
def test_a_scatter_leaves_the_bits_of_what_it_does_not_name(target, width):
    bits = np.uint16([[0x8000] * width, [0xFE01] * width, [0x3C00] * width])  # -0, a NaN and 1
    program = f"{target} = scatter_add(x, i, 1)" + "; y = bitcast(x, u16)" * (target == "x")
    y = evaluate(program, x=bits.view(np.float16), i=np.int32([2]))
    check_same(y.view(np.uint16), np.uint16([*bits[:2], [0x4000] * width]))


@pytest.mark.parametrize("dtype", ["f32", "f16", "f8e4m3", "f8e5m2", "i8", "u16", "i64", "u64", "bool"])
def test_every_value_of_a_dtype_has_its_place_in_the_order(dtype):
    stored = np.dtype(STORED[dtype])
    x = (
        np.random.default_rng(0)
        .integers(0, 2 if dtype == "bool" else 256, 600 * stored.itemsize, np.uint8)
        .view(stored)
    )
    if dtype[0] == "f":
        x[:6] = np.float32([-0.0, 0, -0.0, NAN, -NAN, -ml_dtypes.finfo(stored).max])
    order = np.argsort(x.astype("f8") if dtype[0] == "f" else x, kind="stable")
    bits, indices = evaluate("y = bitcast(sort(x), u8); i = argsort(x)", x=x)
    check_same(indices, order)
    check_same(bits, x[order].view(np.uint8))


def test_the_corners_of_order():
    x = np.float32([3, NAN, 1, 3, -INF])
    program = "a = argsort(x); b = argsort(x, descending=True);"
    program += "_v, c = topk(x, 5, largest=False); _v, d = topk(x, 0)"
    assert [list(each) for each in evaluate(program, x=x)] == [
        [4, 2, 0, 3, 1],
        [1, 0, 3, 2, 4],
        [4, 2, 0, 3, 1],
        [],
    ]
    program = (
        "_s = sort(x); a = searchsorted(_s, x); b = searchsorted(_s, x, 'right'); c = flatnonzero(x > 2, 3)"
    )
    assert [list(each) for each in evaluate(program, x=x)] == [[2, 4, 1, 2, 0], [4, 5, 2, 4, 1], [0, 3, -1]]
    # The second sort is not the first again.
    assert list(evaluate("_a = sort(x); x[0] = 9; y = _a + sort(x)", x=np.int32([2, 1]))) == [2, 11]
    matrix = arguments_of("x=i32[40,3,2]")["x"]
    check_same(evaluate("x = sort(x * 2, 0); y = x", x=matrix), np.sort(matrix * 2, 0))
    assert evaluate("y = searchsorted(a, 300)", a=np.uint8([1, 100])) == 2


def test_a_long_radix_sort_scans_its_counts():
    x = np.random.default_rng(0).integers(-128, 128, 140_000, np.int8)
    check_same(evaluate("y = argsort(x)", x=x), np.argsort(x, kind="stable"))


def test_the_corners_of_scatters():
    x, index, values = np.float32([0, 0, 0]), np.int32([2, 0, 2, -1]), np.float32([1, 2, 3, 4])
    program = "a = scatter_add(x, i, v); b = scatter_min(x + 3, i, v);"
    program += "c = bincount(i % 3, 3, v); d = scatter_add(x, i[:0], 1)"
    check_same(
        np.array(evaluate(program, x=x, i=index, v=values)),
        np.float32([[2, 0, 8], [2, 3, 1], [2, 0, 8], [0, 0, 0]]),
    )
    table, picks = arguments_of("t=i32[3,50,2] i=u8[4,5]").values()
    expected = table.copy()
    np.maximum.at(expected, np.s_[:, picks // 2], picks[:, :, None])
    check_same(evaluate("t = scatter_max(t, i // 2, i[:, :, None], 1); y = t", t=table, i=picks), expected)
    check_same(
        evaluate("y = bincount(cast(i, i32) * 200, 20000)", i=picks),
        np.bincount(picks.ravel().astype(int) * 200, minlength=20000),
    )


@pytest.mark.parametrize("width", [1, 2])  # Single values are added with atomics, and rows are sorted.
def test_halves_that_are_scattered_add_up_in_f32(is_emulated, width):
    count = 4096 if is_emulated else 10**6
    total = evaluate(
        "x = scatter_add(x, zeros(n, i32), cast(2**-10, f16)); y = x", x=np.zeros((2, width), "f2"), n=count
    )
    check_same(total, np.float16([[4 if is_emulated else 976.5] * width, [0] * width]))


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("table", ["x", "x * 1"])
def test_a_scatter_rounds_its_result_whether_or_not_its_table_was_computed(table, width):
    y = evaluate(f"y = scatter_add({table}, i, 1) - x", x=np.full((1, width), 2048, "f2"), i=np.int32([0]))
    check_same(y, np.zeros((1, width), "f2"))


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_scattered_reals_lose_no_bits_to_larger_ones(dtype):
    # Any finite value, subnormals too. Each bin takes neighbouring exponents, so that all its terms count.
    draw, kind = np.random.default_rng(3), STORED[dtype]
    v = draw.integers(0, 256, 6000 * np.dtype(kind).itemsize, np.uint8).view(kind)
    v = v[np.isfinite(v.astype(np.float32))]
    i = np.argsort(np.argsort(abs(v.astype(np.float64)))) // 300
    # The largest value comes and goes, which would leave a running sum nothing of the others.
    top = np.full(20, ml_dtypes.finfo(kind).max, kind)
    v, i = np.concatenate([top, v, -top]), np.concatenate([np.arange(20), i, np.arange(20)])
    exact = np.array([math.fsum(v[i == place].astype(np.float64)) for place in range(20)])
    with np.errstate(over="ignore"):
        check_same(evaluate("y = scatter_add(x, i, v)", x=np.zeros(20, "f4"), i=i, v=v), exact.astype("f4"))


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_infinities_and_nans_are_scattered_as_a_sum_takes_them(dtype):
    v = np.array([1, np.inf, np.inf, 2, -np.inf, np.inf, -np.inf, np.nan, 3, 4], STORED[dtype])
    y = evaluate("y = bincount(i, 6, v)", i=np.int32([0, 0, 0, 1, 1, 2, 2, 3, 3, 4]), v=v)
    check_same(y.astype("f4"), np.float32([np.inf, -np.inf, np.nan, np.nan, 4, 0]))


def test_scattered_integers_carry_and_wrap():
    # There are more bins than a block keeps, some frequent and some in runs.
    draw = np.random.default_rng(4)
    i = np.concatenate([draw.zipf(1.2, 7000) % 5000, np.repeat(draw.integers(0, 5000, 100), 11)])
    x, v = (draw.integers(-(2**63), 2**63, rows) for rows in (5000, len(i)))
    for dtype in (np.int64, np.uint8):
        expected = x.astype(dtype)
        np.add.at(expected, i, v.astype(dtype))
        check_same(evaluate("y = scatter_add(x, i, v)", x=x.astype(dtype), i=i, v=v.astype(dtype)), expected)


@pytest.mark.parametrize("count", [2**23, 2**23 + 4, 2**24, 2**24 + 4])
def test_the_most_that_a_limb_takes_does_not_overflow_it(library, count):
    library("torch")
    # These have every bit of the significand set, and the highest exponent of a limb.
    for value in (np.float16(65504), ml_dtypes.bfloat16(255 * 2.0**-6), np.float32((2**24 - 1) * 2.0**-22)):
        v, i = np.full(count, value), np.zeros(count, np.uint8)
        y = evaluate("y = scatter_add(x, i, v)", x=np.zeros(1, "f4"), i=i, v=v)
        check_same(y, np.float32([float(value) * count]))


def test_a_scan_and_a_scatter_give_the_same_bits_each_time(library):
    torch = library("torch")
    x, i = torch.randn(2**26, device="cuda"), torch.randint(0, 1000, (2**20,), device="cuda")
    program = "a = cumsum(x); b = bincount(i, 1000, x[:2**20])"
    first = [torch.from_dlpack(result) for result in kiln.eval(program, x=x, i=i)]
    torch.testing.assert_close(first[0].double(), x.double().cumsum(0), rtol=0, atol=0.05)
    for _ in range(100):
        assert all(map(torch.equal, first, map(torch.from_dlpack, kiln.eval(program, x=x, i=i))))


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("bitcast(x, f64)", "shape", "multiple of 2"),
        ("bitcast(x, bool)", "dtype", "0 or 1"),
        ("unpack_bits(i, 4)", "dtype", "must be u8"),
        ("pack_bits(i, 3)", "argument", "1, 2 or 4"),
        ("concat(x, x)", "argument", "one tuple"),
        ("concat((x, x.T))", "shape", "differ beside axis 0"),
        ("stack((x, i))", "shape", "differ"),
        ("pad(x, (1, 2, 3))", "shape", "widths"),
        ("pad(i, 1, 0.5)", "dtype", "f64 in i32"),
        ("pad(x, -1)", "shape", "negative"),
        ("x[i, i[:2]]", "shape", "broadcast"),
        ("cumsum(x, 1, lengths=i)", "shape", "along axis 0"),
        ("sort(x * 1j)", "dtype", "no order"),
        ("topk(x, 4)[0]", "shape", "k is 4"),
        ("searchsorted(i, x, 'up')", "name", "side"),
        ("flatnonzero(x, -1)", "shape", "negative"),
        ("flatnonzero(x, 2, 1.5)", "dtype", "must hold integers"),
        ("stack((x, x), None)", "argument", "cannot be None"),
        ("scatter_add(x, i, 1, None)", "argument", "cannot be None"),
        ("scatter_max(cast(i, u64), i, i)", "dtype", "u64"),
        ("scatter_add(i, i, 0.5)", "dtype", "f64 in i32"),
        ("scatter_add(x, x, x)", "dtype", "must hold integers"),
        ("scatter_add(x, i, x)", "shape", "broadcast"),
        ("uniform(0.5, 3)", "dtype", "must be an integer"),
        ("sample(x, i)", "shape", r"of shape \[2\]"),
        ("sample(x, 0, top_k=-1)", "argument", "top_k"),
    ],
)
def test_what_is_refused(text, code, message):
    with raises(code, message):
        evaluate(f"y = {text}", **arguments_of("x=f32[2,3] i=i32[4]"))
