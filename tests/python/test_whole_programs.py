"""Programs whose steps share kernels or tiles give NumPy's results, with each of their candidates."""

import json
import re

import numpy as np
import pytest

import kiln
from bench import program_sweep
from caches import KILN
from support import IS_FULL, run
from whole_programs import arguments_of, check, draw, drawn, report_of

DISTANCES = "_d = a[:, None, :] - b[None, :, :]; "
ROPE = (
    "{0}[..., ::2], {0}[..., 1::2] = x[..., ::2] * c - x[..., 1::2] * s, x[..., 1::2] * c + x[..., ::2] * s"
)

# A word from the last step's reason, operations or kernel, which shows the path that it takes.
CASES = [
    ("short axis", DISTANCES + "y = sum(_d * _d, -1)", "a=f32[33,3] b=f32[64,3]"),
    ("short axis", "y = p @ m.T + t", "p=f32[1001,3] m=f32[3,3] t=f32[3]"),
    ("short axis", "y = p @ m", "p=f16[20003,4] m=f16[4,2]"),
    ("elements are few", "y = p @ m", "p=f16[8,7] m=f16[7,7]"),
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
    ("cut where", "y = (x - a) * b + x[:, ::-1]", "x=f16[7,1031] a=f16[7,1] b=f16[1031]"),
    ("cut where", "y[:, 1:-1] = x[i] * 2", "x=f32[3,259] i=i64[9] y=f32[9,261]"),
    ("sum", DISTANCES + "y = logsumexp(sum(abs(_d), -1), 0)", "a=f16[301,2] b=f16[259,2]"),
    ("sum", DISTANCES + "y = min(sum(_d * _d, -1), 1)", "a=f32[1301,3] b=f32[77,3]"),
    ("short axis", "y = logsumexp(x - max(x, 1, keepdims=True), 1) + var(x, 1)", "x=f32[1004,4]"),
    ("short axis", "y = tanh(mean(x / 255, 2))", "x=f16[251,4,5]"),
    ("same columns", DISTANCES + "y = sum(abs(_d), -1) - m", "a=f16[259,3] b=f16[137,3] m=f16[259,137]"),
    ("same columns", "y = a @ b", "a=f16[2,259,7] b=f16[2,7,111]"),
    ("same columns", "y = a @ b", "a=f16[4200,2] b=f16[2,11]"),
    ("from row to row", "y = x[:, 1:] - x[:, :-1]", "x=f32[9000,56]"),
    ("chunks of 1", "y = " + " + ".join(f"x[:, {i}:{i + 55}]" for i in range(7)), "x=f32[9000,62]"),
    ("chunks of 8", "y = a @ b", "a=f16[5832,2] b=f16[2,8]"),
    ("same columns", "y = a * b[:, ::3] + b[:, 1::3][..., ::-1]; z = y > 0", "a=f32[300,1] b=f32[1,99]"),
    ("same columns", "y = a * b[..., ::-1] - c[..., ::9]", "a=f64[2,256,1] b=f64[2,1,10] c=f64[2,1,90]"),
    (
        "row_program",
        "_t = x[i]; m = max(_t, 1); y = _t - mean(_t, 1, keepdims=True)",
        "x=f16[3,1029] i=i64[7]",
    ),
    ("row_program", "y = x * v - max(x * v, 0)", "x=f32[70,9,12] v=f32[9,1]"),
    ("row_program", "y = x[:, 1:] - logsumexp(x[:, :-1], 1, keepdims=True)", "x=f32[5,9002]"),
    ("row_program", "y = x - var(x, 1, keepdims=True) - logsumexp(x, 1, keepdims=True)", "x=f16[301,48]"),
    ("short axis", "a = max(x, 1); b = sum(x[:, 1:] * x[:, :-1], 1); c = x[:, 0] + 1", "x=f32[1004,3]"),
]


@pytest.mark.parametrize(("word", "program", "arguments"), CASES)
def test_a_program_takes_its_path_and_is_right(disk, word, program, arguments):
    report = report_of(disk, program, arguments)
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
    report = report_of(disk, program, arguments)
    assert report["kernels"][0]["template"] == "reduce_tiles"
    assert ["x" in step["reads"] for step in report["steps"]].count(True) == 1
    check(program, arguments_of(arguments), candidates=[0, 99])


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("m = mean(x, 1); y = x * 2 + b", "x=f32[3,50001] b=f32[50001]"),
        ("y = relu(x); m = argmax(y, 0)", "x=f16[9000,12]"),
        ("a = max(x); b = var(x); y = reshape(x, (9, -1)) * 3", "x=f32[90009]"),
        ("x[:] = x * 0.5 + g; n = sqrt(sum(x * x))", "x=f32[70001] g=f32[70001]"),
        ("s = sum(x, (0, 2)); y = x - 1", "x=i32[20000,5,3]"),
        ("s = max(x, 0); y = x * v", "x=f16[1873,123] v=f16[1873,1]"),
        ("s = sum(x[:, 2:], 1); y = x[:, 2:] * 3", "x=f32[3,20003]"),
    ],
)
def test_a_reduction_of_long_rows_stores_on_its_way(disk, program, arguments):
    [kernel] = report_of(disk, program, arguments)["kernels"]
    assert kernel["constants"]["kStoresTerms"] == 1
    check(program, arguments_of(arguments), candidates=[0, 1, 2, 99])


NORM_BACKWARD = (
    "_r = 1 / sqrt(mean(x * x, -1, keepdims=True) + 1e-5); _h = x * _r; "
    "dx = _r * (g * w - _h * mean(g * w * _h, -1, keepdims=True)); dw = sum(g * _h, 0)"
)


@pytest.mark.parametrize(
    ("program", "arguments", "totals"),
    [
        (NORM_BACKWARD, "x=f32[2101,96] g=f32[2101,96] w=f32[96]", 1),
        (NORM_BACKWARD, "x=f32[1025,2500] g=f32[1025,2500] w=f32[2500]", 1),
        ("db = mean(g, 0); " + NORM_BACKWARD, "x=f16[1100,131] g=f16[1100,131] w=f16[131]", 2),
        ("y = x - max(x, (2, 3), keepdims=True); c = min(y, (0, 1))", "x=i32[9,300,3,6]", 1),
    ],
)
def test_a_row_program_totals_its_columns(disk, program, arguments, totals):
    report = report_of(disk, program, arguments)
    assert report["kernels"][0]["constants"]["kColumnTotals"] == totals
    assert all(name.startswith("temp") for step in report["steps"][1:] for name in step["reads"])
    check(program, arguments_of(arguments), candidates=[0, 99])


def test_column_totals_do_not_read_what_a_row_stores_meanwhile(disk):
    program = "_a = max(x, 1, keepdims=True); y = x - _a; m[...] = m + _a; s = sum(x * m, 0)"
    arguments = "x=f32[1024,600] m=f32[1024,1]"
    assert report_of(disk, program, arguments)["kernels"][0]["constants"]["kColumnTotals"] == 0
    check(program, arguments_of(arguments), candidates=[0, 99])


@pytest.mark.parametrize(
    ("program", "arguments", "is_staged"),
    [
        ("y = softmax(x, 0)", "x=bf16[4096,8192]", True),
        ("y = x - var(x, 0, keepdims=True)", "x=bf16[4096,8192]", False),
        ("y = softmax(x, 0)", "x=f32[601,20001]", False),
        (
            "_p = softmax(x, 1); y = _p * (g - sum(_p * g, 1, keepdims=True))",
            "x=bf16[512,131072] g=bf16[512,131072]",
            True,
        ),
    ],
)
def test_long_rows_wait_in_shared_memory_only_where_that_pays(disk, program, arguments, is_staged):
    steps = report_of(disk, program, arguments, "sm_90")["steps"]
    assert any("fits in the shared memory" in step["reason"] for step in steps) == is_staged


def test_a_hoisted_term_does_not_push_a_row_off_the_chip(disk):
    report = report_of(disk, "y = softmax(x * cos(w))", "x=f16[4096,24000] w=f16[24000]")
    assert "fits in the shared memory" in report["steps"][-1]["reason"]


def test_a_temporary_that_is_narrowed_to_i64_keeps_all_its_bits():
    x = np.full((4, 100), 1e12 + 1j)
    y, z = kiln.eval(
        "_a = sum(x, 1); y = cast(_a, i64) + arange(4); z = cast(_a, i64)[:2] * 2", x=kiln.asarray(x)
    )
    assert (y.numpy().tolist(), z.numpy().tolist()) == ([10**14 + i for i in range(4)], [2 * 10**14] * 2)


def source_of(disk, program, arguments):
    report = report_of(disk, program, arguments, flags=["--source"])
    return report["kernels"][-1]["source"].partition("struct Config {")[2]


@pytest.mark.parametrize(
    ("program", "is_narrow"),
    [
        ("y = where(arange(40) < t[:, None] * 2**31 + 7, x, 0)", True),
        ("y = where(arange(40) > -t[:, None] * 2**40 + 7, x, 0)", True),
        ("y = x * (abs(arange(-9, 31) // 7 - arange(6)[:, None] % -4) * x.shape[1])", True),
        ("y = x * (arange(2**31 - 50, 2**31 - 10) // 7 % 11 + (arange(40) >> 2 & 5))", True),
        ("y = x * (arange(2**31 - 20, 2**31 + 20) % 1000)", False),
        ("y = x * (arange(40) * 2**26 // 3 % 1000)", False),
    ],
)
def test_positions_take_32_bits_where_they_fit(disk, program, is_narrow):
    arguments = "x=f64[6,40]" + " t=i64[6]" * ("t[" in program)
    is_wide = re.search(r"Positions<i64|i64 v\d+ = floor", source_of(disk, program, arguments))
    assert is_narrow == (not is_wide)
    check(program, arguments_of(arguments))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32])
def test_a_division_by_a_scalar_has_the_bits_of_any_other(dtype):
    generator = np.random.default_rng(0)
    edges = np.array(
        [0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 9 * 2.0**-149, 2.0**-90, 2.0**90, 3.4e38], np.float32
    )
    patterns = generator.integers(0, 2**32, 20000, np.uint32)
    with np.errstate(all="ignore"):
        x = np.concatenate([edges.view(np.uint32), patterns, patterns >> 7 | 0x3E000000]).view(dtype)
        divisors = [*edges, 255, 6, -3, 1 - 2.0**-24, 2.0**-30, -(2.0**30), *generator.lognormal(0, 9, 40)]
        for divisor in np.array(divisors, np.float32):
            got = kiln.eval("y = cast(x, f32) / s", x=kiln.asarray(x), s=float(divisor)).numpy()
            wanted = x.astype(np.float32) / divisor
            assert np.array_equal(got, wanted, equal_nan=True), divisor
            assert np.array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0])), divisor


def test_a_square_root_is_correctly_rounded(is_emulated):
    """Its instructions are Kiln's own. A GPU takes every fraction under an odd and an even exponent."""
    step = 1001 if is_emulated else 1
    fractions = np.arange(0, 2**24, step, np.uint32)
    others = np.random.default_rng(0).integers(0, 2**32, 2**24 // step, np.uint32)
    edges = np.array([2**31, 0x7F7FFFFF, 0x7F800000, 0xFF800000], np.uint32)
    x = np.concatenate([fractions, fractions + (26 << 23), fractions + (127 << 23), others, edges]).view(
        np.float32
    )
    got = kiln.eval("y = sqrt(x)", x=kiln.asarray(x)).numpy()
    with np.errstate(invalid="ignore"):
        assert np.array_equal(got, np.sqrt(x), equal_nan=True)
    assert np.signbit(got[-4])


def test_repeats_of_different_counts_fuse_into_their_reader(disk):
    program = "y = repeat(a, 2, 1) * repeat(b, 8, 1) + x"
    assert len(report_of(disk, program, "a=f32[5,12] b=f32[5,3] x=f32[5,24]")["steps"]) == 1
    check(program, arguments_of("a=f32[5,12] b=f32[5,3] x=f32[5,24]"))


def test_scatters_to_separate_columns_share_a_kernel(disk):
    program = "c[i, :4] = x[:, :4] * x[:, 4:]; c[i, 4:] = x[:, :4] - x[:, 4:]"
    assert len(report_of(disk, program, "c=f32[9,8] i=i64[3] x=f32[3,8]")["steps"]) == 1
    for text in (program, program.replace("c[i, 4:]", "c[i[::-1], 2:6]")):
        check(text, arguments_of("c=f32[9,8] x=f32[3,8]") | {"i": np.array([7, 0, 2])})


def test_a_cast_narrows_the_temporary_before_it(disk):
    arguments = "a=f16[40,16] b=f16[16,64]"
    for program, size in [
        ("_h = cast(a @ b, f16); y = _h - max(_h, 1, keepdims=True)", 2),
        ("_p = a @ b; _h = cast(_p, f16); y = _p - max(_h, 1, keepdims=True)", 4),
    ]:
        assert report_of(disk, program, arguments)["ops"][0]["workspace_bytes"] == size * 40 * 64
        check(program, arguments_of(arguments))


@pytest.mark.parametrize(
    ("program", "left"),
    [
        ("y = x * sqrt(mean(x * x, 1) + 99)[::-1]", ["multiply"]),
        ("_m = sum(x, 1); y = x / (_m + 99) * (_m + 1)", ["add", "divide", "multiply"]),
        ("y = (sum(x, 1)[i] + 99) * x", ["gather", "add", "multiply"]),
    ],
)
def test_what_all_readers_do_to_a_result_is_done_once(disk, program, left):
    arguments = "x=f32[64,64]" + " i=i64[64]" * ("[i]" in program)
    assert report_of(disk, program, arguments)["steps"][-1]["fused"] == left
    check(program, arguments_of(arguments))


def test_a_costly_short_reduction_is_not_repeated_for_each_of_its_terms(disk):
    steps = report_of(disk, "_l = x - logsumexp(x, 2, keepdims=True); y = mean(_l, 0)", "x=f16[3000,7000,5]")[
        "steps"
    ]
    assert ["logsumexp" in step["fused"] for step in steps] == [True, False]


def test_a_reduction_that_unrolls_a_short_row_counts_its_bytes_once(disk):
    [step] = report_of(disk, "y = sum(x - mean(x, 2, keepdims=True), 1)", "x=f32[104354,85,3]", "sm_90")[
        "steps"
    ]
    assert "the work of one thread" in step["reason"]


def test_a_costly_broadcast_term_is_computed_once(disk):
    program = "y = x * tanh(exp(sqrt(abs(tanh(exp(w) / (2 + tanh(w))))))) + sqrt(exp(tanh(w)))"
    small, large = (report_of(disk, program, f"x=f16[{rows},1024] w=f16[1024]") for rows in (64, 1024))
    assert len(small["steps"]) == 1
    assert large["steps"][-1]["fused"] == ["multiply", "add"]
    check(program, arguments_of("x=f16[1024,1024] w=f16[1024]"), candidates=[0])


def test_writes_between_two_steps_keep_them_apart():
    x = drawn("f32[300,3]")
    check("x[:, 0] += x[:, 1]; x[:, 2] = x[:, 0]", {"x": x})
    check("_t = sum(x, 1); x[:] = 0; y = max(_t)", {"x": x})
    check("_t = sum(x, 1); _t[:5] = 99; y = max(_t)", {"x": x})
    check("_t = sum(x, 1); x[1:, 0] = _t[:-1]", {"x": x})
    check("a = sum(v); v[:] = v + a; b = max(v)", {"v": drawn("f32[5000]")})
    check("r = sum(x, 1); x[0] = 9; c = sum(x, 0)", {"x": drawn("f32[1030,2052]")}, candidates=[0])
    check("v[:] = v + 1; b = max(v)", {"v": drawn("f32[70001]")})
    check("v[:1] = sum(v); b = max(v)", {"v": np.abs(drawn("f32[5000]"))})


def test_what_is_not_finite_passes_through_tiles_and_unrolled_axes():
    a, b = drawn("f32[40,9]").copy(), drawn("f32[30,9]")
    a[0, 8], a[1, 0], a[2] = np.nan, -np.inf, np.inf
    with np.errstate(invalid="ignore"):
        check("y = min(a[:, None] + b, 2)", {"a": a, "b": b})
        check("y = min(a[:, None, :3] + b[:, :3], 2)", {"a": a, "b": b})


def check_row(row, generator):
    tensors = {name: draw(dtype, shape, generator) for name, (dtype, shape) in row.tensors.items()}
    check(row.program, tensors | row.scalars, candidates=[0])


@pytest.mark.parametrize("part", range(4 if IS_FULL else 1))
def test_the_benchmarks_programs_at_a_small_size(part, monkeypatch):
    for name, value in {"LEAST_BYTES": 4e3, "MOST_BYTES": 6e4, "FEWEST_ELEMENTS": 60, "CASES": 20}.items():
        monkeypatch.setattr(program_sweep, name, value)
    generator = np.random.default_rng(part)
    for row in program_sweep.program_sweep_rows(seed=part):
        check_row(row, generator)


# What the source of a kernel says, for each way in which steps share one.
PATHS = [
    "Interleaved<",
    "reduce_all<",
    "Both<",
    "Kernel = GemmFold",
    "Kernel = ReduceTiles",
    "Kernel = Outer",
    "kPeelsOutput = 1",
    "kStoresTerms = 1",
    "ColumnTotals<",
    "Positions<i32",
    "divide_by(",
    "divide_modest_by(",
]


def test_random_programs_reach_each_path_at_the_size_that_it_needs(monkeypatch, tmp_path):
    for name, value in {"LEAST_BYTES": 5e6, "MOST_BYTES": 2e7, "CASES": 5000 if IS_FULL else 1500}.items():
        monkeypatch.setattr(program_sweep, name, value)
    wanted = dict.fromkeys(PATHS, 8 if IS_FULL else 1)
    generator = np.random.default_rng(0)
    for row in program_sweep.program_sweep_rows(seed=5):
        (tmp_path / "row.json").write_text(json.dumps({"version": 1, "ops": [row.as_op]}))
        printed = run(KILN, "inspect", tmp_path / "row.json", "--arch", "sm_80", "--source")
        generated = "".join(re.findall(r"struct Config \{.*?static_assert", printed, re.DOTALL))
        if reached := [path for path, count in wanted.items() if count > 0 and path in generated]:
            check_row(row, generator)
            wanted |= {path: wanted[path] - 1 for path in reached}
        if not any(wanted.values()):
            break
    assert not any(wanted.values()), wanted
