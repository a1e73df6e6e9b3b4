"""Products of any dtypes, and the formulas that fuse on both their sides, with each of their candidates."""

import itertools

import numpy as np
import pytest

import kiln
from support import raises
from whole_programs import arguments_of, check, drawn, report_of


def templates_of(disk, program, arguments, arch="sm_80"):
    return [kernel["template"] for kernel in report_of(disk, program, arguments, arch=arch)["kernels"]]


GATED = "_h = x @ w.T; y = silu(_h[..., :{0}]) * _h[..., {0}:]"
ROTARY = (
    "_q = reshape(x @ w.T, (x.shape[0], -1, 2, 32)); "
    "y[:, :, 0], y[:, :, 1] = _q[:, :, 0] * c - _q[:, :, 1] * s, _q[:, :, 1] * c + _q[:, :, 0] * s"
)
NORMED = "_n = cast(x * x, f16); y = silu(_n @ g.T) * (_n @ u.T)"


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        (GATED.format(136), "x=f16[2,37,72] w=f16[272,72]"),
        (GATED.format(40), "x=f16[72] w=f16[80,72]"),
        ("y = silu(x @ g) * (x @ u) + r", "x=f16[70,72] g=f16[72,136] u=f16[72,136] r=f16[136]"),
        ("_h = x @ w.T; y = _h[:, ::2] - _h[:, 1::2]", "x=f64[33,40] w=f64[70,40]"),
        (ROTARY, "x=f16[40,72] w=f16[192,72] c=f16[40,1,32] s=f16[40,1,32] y=f16[40,3,2,32]"),
    ],
)
def test_two_columns_of_a_product_meet_in_its_one_launch(disk, program, arguments):
    for arch in ("sm_80", "sm_90"):
        assert len(templates_of(disk, program, arguments, arch)) == 1
    check(program, arguments_of(arguments), candidates=[0, 1, 99])


def test_a_value_that_two_products_read_is_stored_once(disk):
    arguments = "x=f16[40,72] g=f16[64,72] u=f16[64,72]"
    assert templates_of(disk, NORMED, arguments) == ["elementwise", "gemm_mma"]
    program = "a = matmul(x, w, 'tf32'); x[:] = 0; b = matmul(x, w, 'tf32')"
    a, b = kiln.eval(
        program, x=kiln.asarray(np.ones((9, 16), np.float16)), w=kiln.asarray(np.ones((16, 9), np.float32))
    )
    assert (a.numpy().min(), b.numpy().max()) == (16, 0)


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("_h = x @ w.T; y = _h[:, 1:] - _h[:, :-1]", "x=f32[9,16] w=f32[70,16]"),
        ("_h = x @ w.T; y = _h[:9] * _h[9:]", "x=f32[18,16] w=f32[70,16]"),
        ("_h = x @ w.T; y = _h[:, :35] * _h[:, :34:-1]", "x=f32[18,16] w=f32[70,16]"),
        ("_h = x @ w.T; y = _h[:, :35].T * _h[:, 35:].T", "x=f32[40,16] w=f32[70,16]"),
        ("_h = x @ w.T; y = _h[3:, 1:36] * _h[3:, 37:]", "x=f32[18,16] w=f32[72,16]"),
        ("_h = x @ w.T; x[:] = _h[:, :40] * _h[:, 40:]", "x=f32[18,40] w=f32[80,40]"),
    ],
)
def test_other_readings_of_a_product_are_right(program, arguments):
    check(program, arguments_of(arguments), candidates=[0])


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("y = x @ w.T", "x=f32[1,512] w=f16[300,512]"),
        ("y = x @ w", "x=f16[70,40] w=f32[40,136]"),
        ("y = x @ w.T", "x=f32[40,72] w=u8[33,72]"),
        ("y = x @ (q * s).T", "x=f32[3,256] q=u8[300,256] s=f32[300,1]"),
        ("y = (silu(a) * b) @ w.T", "a=f32[1,512] b=f32[1,512] w=f16[300,512]"),
    ],
)
def test_a_promotion_or_a_formula_of_few_rows_needs_no_copy(disk, program, arguments):
    assert len(templates_of(disk, program, arguments)) == 1
    check(program, arguments_of(arguments))


@pytest.mark.parametrize(
    ("program", "arguments", "launches"),
    [
        ("y = rms_norm(x, g) @ w.T", "x=f16[1,2056] g=f16[2056] w=f16[2003,2056]", 1),
        ("y = layer_norm(x[:, :, 1:], g) @ w.T + r", "x=f16[2,3,73] g=f16[72] w=f16[4500,72] r=f16[4500]", 1),
        (
            "_h = rms_norm(x, g) @ w.T; y = silu(_h[:, :41]) * _h[:, 41:]",
            "x=f16[8,136] g=f16[136] w=f16[82,136]",
            1,
        ),
        (
            "_n = rms_norm(x, g); q = _n @ a.T; k = _n @ b.T",
            "x=f16[3,64] g=f16[64] a=f16[96,64] b=f16[9,64]",
            2,
        ),
        ("y = (silu(a) * b.T) @ w.T", "a=f16[5,520] b=f16[520,5] w=f16[300,520]", 1),
        # Other blocks would still be reading the rows that the epilogue writes.
        ("x += rms_norm(x, g) @ w.T", "x=f16[1,256] g=f16[256] w=f16[256,256]", 2),
        ("y = rms_norm(x, g) @ w[:, 1:].T", "x=f16[1,64] g=f16[64] w=f16[96,65]", 2),
    ],
)
def test_a_norm_of_few_rows_is_the_prologue_of_its_product(disk, program, arguments, launches):
    assert len(templates_of(disk, program, arguments)) == launches
    check(program, arguments_of(arguments))


def test_a_fused_operand_is_rounded_as_if_it_were_stored(disk):
    program = "y = (x + 2.0**-12) @ w.T"
    assert len(templates_of(disk, program, "x=f16[1,64] w=f16[300,64]")) == 1
    x, w = np.ones((1, 64), np.float16), np.ones((300, 64), np.float16)
    assert np.all(kiln.eval(program + " - 64", x=kiln.asarray(x), w=kiln.asarray(w)).numpy() == 0)


@pytest.mark.parametrize(
    "program", ["c = matmul(a, b.T, dtype=i32)", "c = cast(a, i32) @ cast(b, i32).T", "c = a @ b.T"]
)
def test_bytes_multiply_exactly_on_the_tensor_cores(disk, program):
    large = "a=i8[2048,1024] b=i8[2048,1024]"
    assert [templates_of(disk, program, large, arch) for arch in ("sm_80", "sm_90")] == [
        ["gemm_mma"],
        ["gemm_wgmma"],
    ]
    a, b = (np.random.default_rng(rows).integers(-128, 128, (rows, 144), np.int8) for rows in (70, 40))
    c = kiln.eval(program, a=kiln.asarray(a), b=kiln.asarray(b)).numpy()
    assert c.dtype == (np.int32 if "i32" in program else np.int8)
    assert np.array_equal(c, (a.astype(np.int64) @ b.T).astype(c.dtype))


def test_a_dtype_gives_the_sum_of_halves_unrounded_and_loses_no_kind():
    a = kiln.asarray(np.full((9, 64), 60, np.float16))
    assert np.all(kiln.eval("c = matmul(a, a.T, dtype=f32)", a=a).numpy() == 64 * 60 * 60)
    with raises("dtype", "f16 in i32"):
        kiln.eval("c = matmul(a, a.T, dtype=i32)", a=a)


@pytest.mark.parametrize(
    ("dtype", "name", "templates"),
    [
        (np.complex64, "c64", ["gemm_fma"]),
        (np.complex128, "c128", ["elementwise", "gemm_mma", "elementwise"]),
    ],
)
def test_a_complex_product_runs_directly_or_on_the_real_kernels(disk, dtype, name, templates):
    large = f"a={name}[2048,2048]"
    assert templates_of(disk, "c = a @ a.T", large) == templates
    a, b = ((drawn(f"f64[2,{rows},67]") + 1j * drawn(f"f32[2,{rows},67]")).astype(dtype) for rows in (65, 70))
    for candidate, (text, left) in itertools.product(range(3), [("a", a), ("a[..., ::-1]", a[..., ::-1])]):
        program = f"c = {text} @ b[0].T + 1j"
        c = kiln.eval(
            program, kiln.Options(candidate=candidate), a=kiln.asarray(a), b=kiln.asarray(b)
        ).numpy()
        np.testing.assert_allclose(c, left.astype(np.complex128) @ b[0].T + 1j, 0, 1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("y = argmax(q @ d.T, 1)", "q=f16[130,40] d=f16[2049,40]"),
        ("y = logsumexp(q @ d * 0.5 + b, -1)", "q=f16[2,70,24] d=f16[24,1928] b=f16[1928]"),
        ("_s = q @ d.T; y = var(_s, 0); z = y + 1", "q=f16[2051,16] d=f16[131,16]"),
        ("_s = q @ d.T; y = mean(abs(_s)); z = min(_s)", "q=f16[515,8] d=f16[513,8]"),
        (
            "_s = q @ d.T; y = logsumexp(_s, 1) - sum(where(arange(2050) == t[:, None], _s, 0), 1)",
            "q=f16[129,16] d=f16[2050,16] t=i64[129]",
        ),
    ],
)
def test_a_reduction_of_a_product_runs_in_its_epilogue(disk, program, arguments):
    for arch in ("sm_80", "sm_86", "sm_90"):
        reports = [report_of(disk, program, arguments, arch, ["--option", f"candidate={n}"]) for n in (0, 1)]
        assert any("epilogue reduces" in report["steps"][0]["reason"] for report in reports)
    check(program, arguments_of(arguments))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_a_search_never_stores_its_scores(disk, arch):
    report = report_of(disk, "y = argmax(q @ d.T, 1)", "q=f16[1024,128] d=f16[64000,128]", arch)
    assert report["ops"][0]["workspace_bytes"] == 1024 * 1000 * 8


@pytest.mark.parametrize("rows", [1, 3])
def test_a_norm_a_rotary_embedding_and_a_write_by_index_are_one_launch(disk, rows):
    program = (
        "_h = reshape(rms_norm(x, g) @ w.T, (x.shape[0], -1, 2, 36)); "
        "kv[i, :36] = _h[:, :, 0] * c - _h[:, :, 1]; kv[i, 36:] = _h[:, :, 1] * c + _h[:, :, 0]"
    )
    arguments = f"x=f16[{rows},1032] g=f16[1032] w=f16[360,1032] kv=f16[20,72] c=f32[{rows},1,36]"
    assert templates_of(disk, program, f"{arguments} i=i64[{rows},5]") == ["gemm_few_rows"]
    places = np.random.default_rng(0).permutation(20)[: rows * 5].reshape(rows, 5)
    check(program, arguments_of(arguments) | {"i": places, "w": drawn("f16[360,1032]") / 32})
