"""Products whose weights are decoded, or whose operands have scales. It runs on sm_80 and again on sm_90."""

import re

import numpy as np
import pytest

import kiln
import manual
from quantised import E2M1, FORMATS, e4m3, fp8_codes, fp8_on_device, on_device, rounded, unpacked
from support import raises
from whole_programs import report_of

INT4 = FORMATS["int4"]
FEW_ROWS = "gemm_packed_few_rows"


def run(program, tensors, candidate=0, **options):
    used = {name: value for name, value in tensors.items() if re.search(rf"\b{name}\b", program)}
    return kiln.eval(program, kiln.Options(candidate=candidate, **options), **used)


def rows_of(*shape, half="bf16"):
    values = rounded(np.random.default_rng(shape).standard_normal(shape), half)
    return values.astype(np.float64), on_device(values, half)


def assert_near(result, expected, tolerance=2**-7):
    np.testing.assert_allclose(result.numpy(), expected, tolerance, tolerance * np.sqrt(np.mean(expected**2)))


def report_for(disk, program, tensors, arch, candidate=0):
    used = [
        f"{n}={t.dtype}{list(t.shape)}".replace(" ", "")
        for n, t in tensors.items()
        if re.search(rf"\b{n}\b", program)
    ]
    return report_of(disk, program, " ".join(used), arch, ["--option", f"candidate={candidate}"])


def templates_for(disk, program, tensors):
    return [kernel["template"] for kernel in report_for(disk, program, tensors, "sm_90")["kernels"]]


def test_the_manual_s_example_and_the_default_zero():
    q, s = on_device(np.uint8([0x21, 0xF3])), on_device(np.float16([2, 0.5]))
    y = kiln.eval("y = dequantize(q, s)", q=q, s=s)
    assert (y.dtype, y.numpy().tolist()) == ("f16", [-14, -12, -2.5, 3.5])
    assert kiln.eval("y = dequantize(q, s, 1, 8)", q=q, s=s).numpy().tolist() == [64, 121]


@pytest.mark.parametrize("name", FORMATS)
def test_every_code_decodes_exactly(disk, name):
    form = FORMATS[name]
    tensors, weights = form.draw(40, 64)
    tensors["x"] = on_device(np.eye(64), form.half)
    program = f"y = x @ ({form.text}).T"
    (kernel,) = report_for(disk, program, tensors, "sm_90")["kernels"]
    assert (kernel["template"], kernel["constants"]["kInPairs"]) == ("gemm_packed", form.is_in_pairs)
    for candidate in (0, 99):
        assert np.array_equal(run(program, tensors, candidate).numpy(), weights.T)
    assert np.array_equal(run(f"y = {form.text}", tensors).numpy(), weights)


@pytest.mark.parametrize(
    ("name", "m", "n", "k", "candidates"),
    [
        ("int4 with zeros", 3, 133, 1056, 7),
        ("int8", 13, 70, 208, 1),
        ("mxfp4", 9, 64, 352, 1),
        ("fp8", 2, 9, 160, 1),
        ("bare fp8", 2, 9, 80, 1),
        ("high nibble first", 8, 64, 288, 1),
        ("int2", 1, 64, 576, 1),
        ("int8", 19, 70, 208, 2),
        ("int2", 70, 66, 576, 2),
        ("mxfp4", 261, 130, 96, 3),
    ],
)
def test_each_candidate_takes_ragged_sizes(name, m, n, k, candidates):
    form = FORMATS[name]
    tensors, weights = form.draw(n, k)
    x, tensors["x"] = rows_of(m, k, half=form.half)
    for candidate in range(candidates):
        assert_near(run(f"y = x @ ({form.text}).T", tensors, candidate), x @ weights.T)


@pytest.mark.parametrize("name", [name for name, form in FORMATS.items() if form.bits >= 4])
def test_few_rows_decode_each_format(disk, name):
    form = FORMATS[name]
    tensors, weights = form.draw(37, 384)
    # Each row picks another place in a chunk of codes.
    chosen = np.arange(8) * 47 + 3
    tensors["x"] = on_device(np.eye(384)[chosen], form.half)
    program = f"y = x @ ({form.text}).T"
    assert templates_for(disk, program, tensors) == [FEW_ROWS]
    assert np.array_equal(run(program, tensors).numpy(), weights.T[chosen])
    x, tensors["x"] = rows_of(8, 384, half=form.half)
    assert_near(run(program, tensors), x @ weights.T)


def normed(x):
    return rounded(x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 1e-6), "bf16")


@pytest.mark.parametrize(
    ("m", "n", "k", "program", "expected"),
    [
        (1, 4500, 128, "y = rms_norm(x) @ dequantize(q, s).T", lambda x, w: normed(x) @ w.T),
        (1, 21, 4224, "y = rms_norm(x) @ dequantize(q, s)[2:].T + 1", lambda x, w: normed(x) @ w[2:].T + 1),
        (
            3,
            82,
            2176,
            "y = swiglu(rms_norm(x) @ dequantize(q, s).T / 64)",
            lambda x, w: silu(normed(x) @ w[:41].T / 64) * (normed(x) @ w[41:].T / 64),
        ),
        (
            2,
            216,
            256,
            "_h = reshape(x @ dequantize(q, s).T, (2, 3, 2, 36)); y = _h[:, :, 0] - _h[:, :, 1]",
            lambda x, w: -np.diff((x @ w.T).reshape(2, 3, 2, 36), axis=2)[:, :, 0],
        ),
        (
            5,
            60,
            512,
            "y = x[:, :256] @ reshape(dequantize(q, s), (3, 20, -1))[..., 256:].mT",
            lambda x, w: x[:, :256] @ w.reshape(3, 20, -1)[..., 256:].swapaxes(1, 2),
        ),
    ],
)
def test_few_rows_take_a_norm_pairs_and_batches_in_one_launch(disk, m, n, k, program, expected):
    tensors, weights = INT4.draw(n, k)
    x, tensors["x"] = rows_of(m, k)
    assert templates_for(disk, program, tensors) == [FEW_ROWS]
    assert_near(run(program, tensors), expected(x, weights), 2**-6)


def test_the_portable_kernel_gives_what_the_other_does():
    tensors, weights = INT4.draw(133, 320)
    x, tensors["x"] = rows_of(5, 320)
    assert_near(run("y = x @ dequantize(q, s).T", tensors, portable=True), x @ weights.T)


def test_nothing_is_decoded_beyond_k():
    q = np.full((64, 48), 0x11, np.uint8)
    y = run(
        "y = x @ cast(1 / unpack_bits(q, 4), f16).T",
        {"x": on_device(np.ones((9, 96), np.float16)), "q": on_device(q)},
    )
    assert np.all(y.numpy() == 96)


def silu(x):
    return x / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("y = swiglu(x @ dequantize(q, s).T)", lambda x, w: silu(x @ w[:72].T) * (x @ w[72:].T)),
        ("y = relu(dequantize(q, s)[3:] @ x[1]) + 1", lambda x, w: np.maximum(w[3:] @ x[1], 0) + 1),
        (
            "y = x[..., 64:] @ reshape(dequantize(q, s), (2, 72, -1))[..., :128].mT",
            lambda x, w: x[:, 64:] @ w.reshape(2, 72, -1)[..., :128].swapaxes(1, 2),
        ),
        ("y = x.T[::-1].T @ dequantize(q, s).T", lambda x, w: x[:, ::-1] @ w.T),
    ],
)
def test_epilogues_batches_and_either_side_decode_inside(disk, program, expected):
    tensors, weights = INT4.draw(144, 192)
    x, tensors["x"] = rows_of(5, 192)
    assert [step["fused"][0] for step in report_for(disk, program, tensors, "sm_80")["steps"]] == ["decode"]
    for candidate in (0, 99):
        assert_near(run(program, tensors, candidate), expected(x, weights))


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        # The rows of codes are not aligned; a group is too short; K is; the codes lie across K.
        (
            "y = x[:, 16:] @ dequantize(q[:, 8:], s[:, :1]).T",
            lambda x, c, s: x[:, 16:] @ rounded((c[:, 16:] - 8) * s[:, :1], "bf16").T,
        ),
        (
            "y = x[:, :16] @ dequantize(q[:, :8], s).T",
            lambda x, c, s: x[:, :16] @ rounded((c[:, :16] - 8) * s.repeat(8, 1), "bf16").T,
        ),
        (
            "y = x[:, :40] @ dequantize(q[:, :20], s[:, :1]).T",
            lambda x, c, s: x[:, :40] @ rounded((c[:, :40] - 8) * s[:, :1], "bf16").T,
        ),
        (
            "y = x[:, :48] @ dequantize(q, s)",
            lambda x, c, s: x[:, :48] @ rounded((c - 8) * s.repeat(64, 1), "bf16"),
        ),
        # The product must see the codes as they were.
        (
            "_w = dequantize(q, s); q[:] = 0; y = x @ _w.T",
            lambda x, c, s: x @ rounded((c - 8) * s.repeat(64, 1), "bf16").T,
        ),
    ],
)
def test_weights_that_no_kernel_decodes_are_right(program, expected):
    tensors, _ = INT4.draw(48, 128)
    x, tensors["x"] = rows_of(9, 128)
    result = expected(x, unpacked(tensors["q"].numpy(), 4), tensors["s"].numpy())
    assert_near(run(program, tensors), result)


@pytest.mark.parametrize(
    "scales",
    [
        "concat((s, t.T), 1)[:, :1]",
        "concat((s[None], t.T[None]))[0]",
        # The step of the index and the stride of the view are opposites.
        "take_along_axis(t.T[:, ::-1], i.T, 0)",
    ],
)
def test_scales_that_are_joined_or_gathered_give_what_stored_weights_do(scales):
    tensors, _ = INT4.draw(48, 128)
    x, tensors["x"] = rows_of(5, 128)
    tensors["t"] = rows_of(2, 48)[1]
    tensors["i"] = on_device(np.random.default_rng(0).integers(0, 48, (2, 48), np.int32))
    weights = run(f"w = dequantize(q, {scales})", tensors).numpy()
    assert_near(run(f"y = x @ dequantize(q, {scales}).T", tensors), x @ weights.T)


def test_two_formats_that_one_formula_joins_are_both_decoded(disk):
    tensors, weights = INT4.draw(64, 128)
    x, tensors["x"] = rows_of(5, 128)
    program = "y = x @ dequantize(q, s).T + x @ dequantize(q, s, 7).T"
    steps = report_for(disk, program, tensors, "sm_90")["steps"]
    assert [step["fused"][0] for step in steps] == ["decode", "decode"]
    others = run("w = dequantize(q, s, 7)", tensors).numpy()
    assert_near(run(program, tensors), x @ (weights + others).T)


def test_a_code_beyond_a_short_codebook_is_a_fault_only_if_it_occurs():
    program = "y = x @ b[:3][unpack_bits(q, 2)].T"
    tensors = {"x": on_device(np.ones((9, 64), np.float16)), "b": on_device(np.float16([1, 2, 3, 4]))}
    assert np.all(run(program, tensors | {"q": on_device(np.full((16, 16), 0xAA, np.uint8))}).numpy() == 192)
    with raises("device_fault", "out of range"):
        run(program, tensors | {"q": on_device(np.full((16, 16), 0xAB, np.uint8))}).numpy()


def scaled(generator, shape, blocks):
    """An operand of fp8, its scales, and their product."""
    codes = fp8_codes(generator, shape) & 0xBF
    counts = [-(-extent // block) for extent, block in zip(shape, blocks, strict=True)]
    scales = generator.uniform(0.5, 2, counts).astype(np.float32)
    whole = scales
    for axis, block in enumerate(blocks):
        whole = whole.repeat(block, axis)
    return fp8_on_device(codes), on_device(scales), e4m3(codes) * whole[tuple(map(slice, shape))]


@pytest.mark.parametrize(
    ("m", "n", "k", "of_a", "of_w", "candidates"),
    [
        (261, 200, 304, (1, 128), (128, 128), [0, 1, 2, 3, 99]),
        (5, 130, 528, (1, 128), (128, 128), [0, 1]),
        (70, 69, 256, (1, 256), (1, 128), [0, 1]),
        (33, 35, 384, (11, 96), (35, 64), [0]),
    ],
)
def test_scales_multiply_their_blocks(m, n, k, of_a, of_w, candidates):
    generator = np.random.default_rng(m)
    (a, s, left), (w, t, right) = scaled(generator, (m, k), of_a), scaled(generator, (n, k), of_w)
    for candidate in candidates:
        y = run("y = scaled_matmul(a, w.T, s, t.T)", {"a": a, "s": s, "w": w, "t": t}, candidate)
        assert y.dtype == "f32"
        assert_near(y, left @ right.T, 2**-9)


@pytest.mark.parametrize("half", [128, 100])
def test_scaled_experts_take_a_gated_epilogue(disk, half):
    generator = np.random.default_rng(half)
    (a, s, left), (w, t, right) = (
        scaled(generator, (40, 256), (1, 128)),
        scaled(generator, (3, 2 * half, 256), (1, 128, 128)),
    )
    tensors = {"a": a, "s": s, "w": w, "t": t, "n": on_device(np.int32([7, 0, 30]))}
    program = "y = reglu(segment_matmul(a, w.mT, n, x_scales=s, w_scales=t.mT))"
    assert len(report_for(disk, program, tensors, "sm_90")["steps"]) == 1
    h = np.concatenate([left[:7] @ right[0].T, left[7:37] @ right[2].T, np.zeros((3, 2 * half))])
    for candidate in (0, 99):
        assert_near(run(program, tensors, candidate), np.maximum(h[:, :half], 0) * h[:, half:], 2**-8)


@pytest.mark.parametrize(
    ("code", "message", "program"),
    [
        ("shape", r"scales of shape \[6,3\] do not tile weights of shape \[6,20\]", "y = dequantize(q, s)"),
        ("shape", r"zeros of shape \[3,2\] do not tile", "y = dequantize(q, s[:, :2], s[:3, :2])"),
        ("argument", "1, 2, 4 or 8, and not 3", "y = dequantize(q, 1.0, bits=3)"),
        ("dtype", "q must be u8", "y = dequantize(s, 1.0)"),
        ("dtype", "scales must be real", "y = dequantize(q, q)"),
        (
            "shape",
            r"scales of shape \[6,6\] do not tile an operand of shape \[6,10\]",
            "y = scaled_matmul(a, a.T, s @ s.T, 1)",
        ),
        ("shape", "do not tile", "y = scaled_matmul(a, a.T, s[0], 1)"),
        ("dtype", "f8e4m3 or f8e5m2, and not f32", "y = scaled_matmul(a, s, 1, 1)"),
        ("dtype", "scales must be f32", "y = scaled_matmul(a, a.T, q, 1)"),
        (
            "argument",
            "both x_scales and w_scales",
            "y = segment_matmul(a, a.T[None], cast(q[0, :1], i32), x_scales=1)",
        ),
    ],
)
def test_scales_that_do_not_fit_are_refused(code, message, program):
    q = np.zeros((6, 10), np.uint8)
    with raises(code, message):
        run(program, {"q": on_device(q), "a": fp8_on_device(q), "s": on_device(np.ones((6, 3), np.float32))})


def programs_under(heading):
    return [block.code for block in manual.blocks("docs/quantised.md", heading)]


def words(generator, *shape):
    return generator.integers(-(2**31), 2**31, shape, np.int32)


@pytest.mark.parametrize("heading", ["GPTQ", "AWQ"])
def test_the_manual_reads_integer_checkpoints(heading):
    generator = np.random.default_rng(1)
    k, n, groups = 128, 24, 4
    stored = {
        "qzeros": words(generator, groups, n // 8),
        "scales": generator.uniform(0.01, 0.1, (groups, n)).astype(np.float16),
    }
    group_of = np.arange(k) // (k // groups)
    if heading == "GPTQ":
        group_of = generator.permutation(group_of)
        stored |= {"qweight": words(generator, k // 8, n), "g_idx": group_of.astype(np.int32)}
        codes, zeros = unpacked(stored["qweight"].T, 4).T, unpacked(stored["qzeros"], 4) + 1
    else:
        stored["qweight"] = words(generator, k, n // 8)
        columns = np.arange(n).reshape(-1, 8)[:, [0, 4, 1, 5, 2, 6, 3, 7]].ravel()
        codes, zeros = (unpacked(stored[name], 4)[:, columns] for name in ("qweight", "qzeros"))
    weights = rounded((codes - zeros[group_of]) * stored["scales"][group_of].astype(np.float32), "f16")
    load, multiply = programs_under(heading)
    names = [name for name in re.findall(r"^(\w+) =", load, re.MULTILINE) if name[0] != "_"]
    tensors = dict(
        zip(names, kiln.eval(load, **{name: on_device(value) for name, value in stored.items()}), strict=True)
    )
    assert np.array_equal(run(multiply, tensors | {"x": on_device(np.eye(k), "f16")}).numpy(), weights)


def test_the_manual_reads_mxfp4_experts():
    generator = np.random.default_rng(2)
    blocks, scales = (
        generator.integers(0, 256, (4, 70, 3, 16), np.uint8),
        generator.integers(120, 130, (4, 70, 3), np.uint8),
    )
    weights = (E2M1[unpacked(blocks, 4)] * 2.0 ** (scales[..., None] - 127.0)).reshape(4, 70, 96)
    x, on_card = rows_of(47, 96)
    (program,) = programs_under("MXFP4")
    lengths = on_device(np.int32([2, 0, 40, 3]))
    expected = np.concatenate(
        [x[:2] @ weights[0].T, x[2:42] @ weights[2].T, x[42:45] @ weights[3].T, np.zeros((2, 70))]
    )
    for candidate in (0, 99):
        assert_near(
            run(
                program,
                {"x": on_card, "blocks": on_device(blocks), "scales": on_device(scales), "lengths": lengths},
                candidate,
            ),
            expected,
        )


def test_the_manual_reads_block_fp8():
    weight, scales, whole = scaled(np.random.default_rng(3), (192, 256), (128, 128))
    x = np.eye(256)[::3] * 3.5
    (program,) = programs_under("Block fp8")
    assert_near(
        run(program, {"x": on_device(x, "bf16"), "weight": weight, "weight_scale_inv": scales}), x @ whole.T
    )


@pytest.mark.parametrize(
    ("m", "program", "template"),
    [
        (9, "y = x @ dequantize(q, s).T", "gemm_packed"),
        (2, "y = x @ dequantize(q, s).T", FEW_ROWS),
        (2, "y = rms_norm(x) @ w.T", "gemm_few_rows"),
    ],
)
def test_constant_weights_are_read_ahead_to_the_same_bits(disk, m, program, template):
    tensors, weights = INT4.draw(144, 2048)
    tensors |= {"x": rows_of(m, 2048)[1], "w": on_device(weights, "bf16")}
    kiln.synchronize()
    constants = {name: tensors[name].constant() for name in "qsw"}
    assert np.array_equal(run(program, tensors | constants).numpy(), run(program, tensors).numpy())
    # gemm_packed reads only its codes ahead, so its scales may change.
    scales = "s=const bf16[4096,32]" if template == FEW_ROWS else "s=bf16[4096,32]"
    arguments = ["q=const u8[4096,1024]", scales] if "q" in program else ["w=const bf16[4096,2048]"]
    kernel = disk.json("inspect", program, f"x=bf16[{m},2048]", *arguments, "--arch", "sm_90")["kernels"][0]
    assert (kernel["template"], kernel["constants"]["kReadsAhead"]) == (template, 1)


@pytest.mark.parametrize(
    ("scales", "specs"), [("s", ["s=bf16[4096,32]"]), ("s[i]", ["s=const bf16[9,32]", "i=const i32[4096]"])]
)
def test_scales_that_may_change_or_be_a_fault_are_not_read_ahead(disk, scales, specs):
    program, arguments = (
        f"y = rms_norm(x) @ dequantize(q, {scales}).T",
        ["x=bf16[1,2048]", "q=const u8[4096,1024]"],
    )
    (kernel,) = disk.json("inspect", program, *arguments, *specs, "--arch", "sm_90")["kernels"]
    assert (kernel["template"], kernel["constants"]["kReadsAhead"]) == (FEW_ROWS, 0)


@pytest.mark.parametrize(("m", "n", "k"), [(1, 2037, 1032), (3, 150, 1064)])
def test_a_plain_product_of_few_rows_reads_constant_weights_ahead(disk, m, n, k):
    (x, rows), (w, weights), (y, sums) = rows_of(m, k + 8), rows_of(n, k), rows_of(m, n)
    kiln.synchronize()
    program = "z = x[:, 8:] @ w.T + y"
    shapes = f"x=bf16[{m},{k + 8}]", f"w=const bf16[{n},{k}]", f"y=bf16[{m},{n}]"
    for arch in ("sm_80", "sm_90"):
        (kernel,) = disk.json("inspect", program, *shapes, "--arch", arch)["kernels"]
        assert (kernel["template"], kernel["constants"]["kReadsAhead"]) == ("gemm_few_rows", 1)
    assert_near(run(program, {"x": rows, "w": weights.constant(), "y": sums}), x[:, 8:] @ w.T + y)


def test_a_constant_is_never_written():
    x = on_device(np.ones(4))
    with raises("argument", "'c' is declared constant, but the program writes to it"):
        kiln.eval("c += 1", c=x.constant()[1:])
    with raises("argument", "writes to 'x', which overlaps it"):
        kiln.eval("x += c", x=x, c=x.constant())
    with raises("argument", "overlap"):
        kiln.prepare("x += c", x=x, c=kiln.Spec("f64", (4,), constant=True))(x=x, c=x)
    with raises("argument", "read-only"):
        x.constant().copy_from(np.zeros(4))
