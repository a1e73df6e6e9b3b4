"""A row has the same bits in any batch, layout and candidate. It runs on sm_80 and again on sm_90.

A GPU, or the full run, takes larger batches and every candidate.
"""

import itertools
import json
import sys

import numpy as np
import pytest

import kiln
from caches import KILN
from quantised import on_device
from support import EMULATOR, IS_FULL, raises, run

GENERAL = 99
INVARIANT = kiln.Options(batch_invariant=True)

# B is the batch. A case with a star is cheap enough for the emulator on every run.
PRODUCTS = {
    "*bf16": "y = matmul(x, w.T, dtype=f32); x=bf16[B,1160] w=bf16[40,1160]",
    "*norm": "y = matmul(rms_norm(x, g), w.T, dtype=f32); x=bf16[B,1088] g=bf16[1088] w=bf16[24,1088]",
    "*int4": "y = matmul(x, dequantize(q, s).T, dtype=f32); x=bf16[B,576] q=u8[24,288] s=bf16[24,9]",
    "*scaled": "y = scaled_matmul(x, w.T, s, t); x=f8e4m3[B,384] w=f8e4m3[24,384] s=f32[B,3] t=f32[3,1]",
    "f16": "y = matmul(x, w, dtype=f32); x=f16[B,4096] w=f16[4096,72]",
    "odd": "y = matmul(x, w.T, dtype=f32); x=bf16[B,333] w=bf16[3,333]",
    "short": "y = x @ w; x=f32[B,3] w=f32[3,5]",
    "left": "y = matmul(w, x.T, dtype=f32).T; x=bf16[B,520] w=bf16[136,520]",
    "gated": "y = swiglu(matmul(x, w.T, dtype=f32)); x=bf16[B,520] w=bf16[128,520]",
    "wide": "y = matmul(rms_norm(x), w.T, dtype=f32); x=bf16[B,3400] w=bf16[4300,3400]",
    "f32": "y = x @ w.T; x=f32[B,520] w=f32[40,520]",
    "mixed": "y = silu(x) @ w.T; x=f32[B,520] w=bf16[40,520]",
    "tf32": 'y = matmul(x, w.T, precision="tf32"); x=f32[B,520] w=f32[40,520]',
    "split": 'y = matmul(x, w.T, precision="split"); x=f32[B,520] w=f32[72,520]',
    "f64": "y = x @ w.T; x=f64[B,300] w=f64[40,300]",
    "c64": "y = (w @ x.T).T; x=c64[B,70] w=c64[70,70]",
    "fp8": "y = matmul(x, w.T, dtype=f32); x=f8e4m3[B,528] w=f8e4m3[40,528]",
    "scaled rows": "y = scaled_matmul(x, w.T, s, t); x=f8e4m3[B,384] w=f8e4m3[24,384] s=f32[B,1] t=f32[1,24]",
    "batched": "y = matmul(x, w, dtype=f32); x=bf16[B,3,264] w=bf16[B,264,8]",
    "logits": "y = logsumexp(matmul(x, w.T, dtype=f32), 1); x=bf16[B,32] w=bf16[1100,32]",
}
ROWS = {
    "*sums": "s = sum(x, 1)\nv = var(x, 1); x=f32[B,1000]",
    "*softmax": "y = softmax(x, 1); x=f32[B,8200]",
    "*split": "y = logsumexp(x, 1); x=f32[B,33000]",
    "*scan": "y = cumsum(x, 1); x=f32[B,4100]",
    "long softmax": "y = softmax(x, 1); x=f32[B,33001]",
    "long sums": "s = sum(x, 1)\nv = var(x, 1); x=f32[B,40004]",
    "norm": "y = layer_norm(cast(x, f32), g, g); x=bf16[B,770] g=f32[770]",
    "three": "y = x / sqrt(sum(x * x, 1, keepdims=True)); x=f32[B,3]",
    "two axes": "y = mean(x, (1, 3)); x=f32[B,9,2,12]",
    "columns": "y = sum(x, 1)\nz = cumsum(x, 1); x=f32[B,130,12]",
    "doubles": "y = prod(1 + x / 64, 1)\nz = sum(c, 1); x=f64[B,136] c=c64[B,40]",
    "distances": "y = sum((x[:, None] - c) ** 2, 2); x=f32[B,48] c=f32[70,48]",
    "running": "y = linear_scan(sigmoid(x), x, 1, reverse=True)\nz = logcumsumexp(x, 1); x=f32[B,301]",
    "sample": "y = sample(x, n, 3, 1.5, 40, 0.9)\nz = sample(x, n); x=f32[B,3000] n=i32[B]",
}


def drawn(dtype, shape, generator):
    if dtype in ("u8", "i32"):
        return on_device(generator.integers(0, 256, shape), dtype)
    values = generator.standard_normal(shape, np.float32)
    if dtype == "c64":
        return on_device(values + 1j * generator.standard_normal(shape), dtype)
    # A row of zeros shows the sign of zero.
    values[2:3] *= len(shape) == 1
    return on_device(values, dtype)


def shifted(tensor):
    """A copy whose rows are not aligned."""
    wider = kiln.zeros((*tensor.shape[:-1], tensor.shape[-1] + 1), tensor.dtype)
    wider[..., 1:] = tensor
    return wider[..., 1:]


def reversed_in_memory(tensor):
    """A copy whose first axis is the fastest."""
    axes = range(tensor.ndim)[::-1]
    copy = kiln.zeros(tensor.shape[::-1], tensor.dtype).permute(axes)
    copy[...] = tensor
    return copy


def bits_of(program, arguments, candidate=0, is_invariant=True):
    options = kiln.Options(candidate=candidate, batch_invariant=is_invariant)
    results = kiln.eval(program, options, **arguments)
    arrays = [result.numpy() for result in (results if isinstance(results, tuple) else [results])]
    return np.concatenate([array.reshape(len(array), -1).view(np.uint8) for array in arrays], 1)


def parsed(case, batch):
    program, _, specs = case.rpartition("; ")
    generator = np.random.default_rng(0)
    arguments, batched = {}, []
    for spec in specs.split():
        name, dtype, extents = spec.replace("=", "[").rstrip("]").split("[")
        arguments[name] = drawn(dtype, json.loads(f"[{extents.replace('B', str(batch))}]"), generator)
        batched += [name] * extents.startswith("B")
    return program, arguments, batched


def differences(case, batch, trials, is_invariant=True):
    """The trials whose rows differ from those of the whole batch."""
    program, arguments, batched = parsed(case, batch)
    whole = bits_of(program, arguments, is_invariant=is_invariant)
    found = []
    for first, count, relaid, candidate in trials:
        rows = {name: arguments[name][first : first + count] for name in batched}
        rows = {name: relaid(tensor) for name, tensor in rows.items()} if relaid else rows
        bits = bits_of(program, arguments | rows, candidate, is_invariant)
        if not np.array_equal(bits, whole[first : first + count]):
            found.append((first, count, relaid, candidate))
    return found


def thorough_trials(batch):
    generator = np.random.default_rng(batch)
    counts = [1, 2, 3, 8, 17, 64, 65, 130, 1000, 4096, 8192, *generator.integers(1, batch, 2).tolist()]
    for count in (count for count in counts if count <= batch):
        for relaid in (None, shifted, reversed_in_memory):
            yield int(generator.integers(batch - count + 1)), count, relaid, 0
    for count, candidate in itertools.product((1, 20, min(batch, 600)), (*range(1, 16), GENERAL)):
        yield 0, count, None, candidate


def cases_of(table):
    return [pytest.param(name.startswith("*"), case, id=name.lstrip("*")) for name, case in table.items()]


@pytest.mark.parametrize(("is_cheap", "case"), cases_of(PRODUCTS) + cases_of(ROWS))
def test_a_row_has_the_same_bits_in_any_batch(is_emulated, is_cheap, case):
    if IS_FULL or not is_emulated:
        batch = 70 if is_emulated else 8192
        assert differences(case, batch, thorough_trials(batch)) == []
    elif is_cheap:
        trials = [(4, 1, None, 0), (1, 9, reversed_in_memory, 0), (2, 2, None, GENERAL)]
        assert differences(case, 20, trials) == []
    else:
        pytest.skip("only a GPU or tools/test.sh --full runs this case")


def test_without_the_option_the_same_trials_differ():
    assert differences(PRODUCTS["*bf16"], 20, [(4, 1, None, 0)], is_invariant=False)


@pytest.mark.parametrize("name", ["*bf16", "*norm", "*int4", "*sums", "*softmax", "*split", "*scan"])
def test_the_results_are_those_without_the_option_but_for_rounding(name):
    program, arguments, _ = parsed((PRODUCTS | ROWS)[name], 20)
    fixed, free = (bits_of(program, arguments, is_invariant=flag).view(np.float32) for flag in (True, False))
    np.testing.assert_allclose(fixed, free, 1e-3, 1e-3 * np.abs(free).mean() * (1 + 9 * (name == "*norm")))


@pytest.mark.parametrize(
    "program", ["y = segment_sum(cast(x, f32) / 3, n)", "y = segment_matmul(x, w, n, dtype=f32)"]
)
def test_a_segment_has_the_same_bits_wherever_it_lies(program):
    generator = np.random.default_rng(0)
    lengths = np.int32([3, 0, 150, 1, 37])
    starts = np.cumsum([0, *lengths])
    x, w = drawn("bf16", (starts[-1] + 9, 136), generator), drawn("bf16", (5, 136, 16), generator)
    has_rows = "matmul" in program

    def bits(first, last, candidate=0):
        arguments = {"x": x[int(starts[first]) :], "n": on_device(lengths[first:last])}
        return bits_of(program, arguments | ({"w": w[first:last]} if has_rows else {}), candidate)

    whole = bits(0, 5)
    for first, last, candidate in [(2, 3, 0), (2, 5, GENERAL), (3, 5, 0)]:
        expected = whole[starts[first] : starts[last]] if has_rows else whole[first:last]
        assert np.array_equal(bits(first, last, candidate)[: len(expected)], expected)
    if not has_rows:
        sums = [x.numpy()[a:b].sum(0) / 3 for a, b in itertools.pairwise(starts)]
        np.testing.assert_allclose(whole.view(np.float32), sums, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "size", "keywords", "is_cheap"),
    [
        ("bf16", 32, "causal=True", True),
        ("f16", 128, "window=200, score=lambda s, b, h, i, j: tanh(s) - (i - j) / 99", False),
        ("bf16", 64, "causal=True, mask=lambda b, h, i, j: (j < 5) | (j // 128 == i // 128)", False),
        ("f32", 16, "causal=True", False),
    ],
)
def test_a_position_has_the_same_bits_in_a_prefill_in_a_chunk_and_in_decoding(
    is_emulated, dtype, size, keywords, is_cheap
):
    if is_emulated and not (IS_FULL or is_cheap):
        pytest.skip("only a GPU or tools/test.sh --full runs this case")
    # From 2,048 keys on, a part has several tiles.
    keys, queries, page = (2304, 130, 16) if is_emulated else (8448, 8448, 16)
    generator = np.random.default_rng(0)
    q = drawn(dtype, (1, 2, queries, size), generator)
    k, v = (drawn(dtype, (1, 1, keys, size), generator) for _ in "kv")

    def bits(arguments, candidate=0, more=""):
        """By [sequence, query], of the result before it is rounded, and of its log-sum-exp."""
        program = f"_o, _l = attention(q, k, v, {keywords}{more}, return_lse=True)\n"
        program += "o = cast(_o, f32)\nl = _l"
        o, lse = kiln.eval(program, kiln.Options(candidate=candidate, batch_invariant=True), **arguments)
        return np.concatenate([o.numpy(), lse.numpy()[..., None]], -1).swapaxes(1, 2).view(np.uint32)

    (whole,) = bits({"q": q, "k": k, "v": v})
    free = kiln.eval(f"o = attention(q, k, v, {keywords})", q=q[:, :, -3:], k=k, v=v).numpy()
    np.testing.assert_allclose(whole[-3:, :, :-1].view(np.float32), free[0].swapaxes(0, 1), atol=0.01)
    for first, end, candidate in [(5, 6, 0), (60, 70, GENERAL), (1, 99, 1)]:
        seen = keys - queries + end
        chunk = {"q": q[:, :, first:end], "k": k[:, :, :seen], "v": v[:, :, :seen]}
        assert np.array_equal(bits(chunk, candidate)[0], whole[first:end])

    order = generator.permutation(keys // page).astype(np.int32)
    paged = {name: t.reshape(-1, 1, page, size)[on_device(order)] for name, t in (("k", k), ("v", v))}
    chosen = generator.integers(queries, size=3 if is_emulated else 40).astype(np.int32)
    paged["q"] = q[0].permute(1, 0, 2)[on_device(chosen)][:, :, None]
    paged["n"] = on_device(keys - queries + chosen + 1)
    paged["table"] = on_device(np.tile(np.argsort(order), (len(chosen), 1)))
    assert np.array_equal(bits(paged, more=", lengths=n, pages=table")[:, 0], whole[chosen])


def test_many_sequences_decode_in_blocks_of_one_warp_to_the_same_bits(disk):
    program, arguments, _ = parsed(
        "o = attention(q, k, k, lengths=n); q=bf16[B,8,1,32] k=bf16[B,4,330,32]", 9
    )
    arguments["n"] = on_device(np.int32([330, 1, 0, 64, 65, 200, 7, 129, 300]))
    specs = "q=bf16[9,8,1,32]", "k=bf16[9,4,330,32]", "n=i32[9]"
    for arch in ("sm_80", "sm_90"):
        report = disk.json("inspect", program, *specs, "--arch", arch, "--option", "batch_invariant=true")
        assert report["kernels"][0]["threads"] == 32
    assert np.array_equal(bits_of(program, arguments), bits_of(program, arguments, GENERAL))


def test_quantised_products_share_their_norm(disk):
    program = "_n = rms_norm(x); a = _n @ dequantize(q, s).T; b = _n @ dequantize(p, t).T"
    specs = "x=bf16[1,1024]", "q=u8[512,512]", "s=bf16[512,8]", "p=u8[128,512]", "t=bf16[128,8]"
    report = disk.json("inspect", program, *specs, "--arch", "sm_90", "--option", "batch_invariant=true")
    assert [kernel["template"] for kernel in report["kernels"]].count("row_program") == 1


SERVER = """
import sys, kiln, numpy
x, w = (kiln.asarray(numpy.load(f"{name}.npy")).view("bf16") for name in "xw")
y = kiln.eval(sys.argv[1], kiln.Options(batch_invariant=True), x=x, w=w)
print(kiln.counters().fallbacks, y.numpy().tobytes().hex())
"""


def test_a_strict_server_falls_back_on_a_bundle_to_the_same_bits(is_emulated, tmp_path):
    program, arguments, _ = parsed(
        "y = softmax(matmul(rms_norm(x), w.T, dtype=f32)); x=bf16[B,1160] w=bf16[24,1160]", 40
    )
    for name, tensor in arguments.items():
        np.save(tmp_path / name, tensor.view("u16").numpy())
    env = {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR} if is_emulated else {}
    call = [program, "x=bf16[2,1160]", "w=bf16[24,1160]", "--option", "batch_invariant=true"]
    run(KILN, "prewarm", *call, "--cache-dir", "build", "--output", "app.kiln", cwd=tmp_path, env=env)
    env |= {"KILN_BUNDLE": "app.kiln", "KILN_STRICT": 1, "KILN_CACHE_DIR": "empty"}
    printed = run(sys.executable, "-c", SERVER, program, cwd=tmp_path, env=env)
    assert printed.split() == ["1", bits_of(program, arguments).tobytes().hex()]


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_a_product_that_underflows_gives_a_positive_zero(dtype):
    x, w = kiln.full((1, 64), 1e-30, dtype), kiln.full((64, 8), -1e-30, dtype)
    assert not bits_of("y = matmul(x, w, dtype=f32)", {"x": x, "w": w}).any()


def test_a_traced_function_cannot_lose_the_option_to_its_caller():
    x = on_device(np.float32([1, 2, 3]))
    inner = kiln.jit(lambda x: x.sum(), options=INVARIANT)
    assert kiln.jit(lambda x: inner(x) + 1, options=INVARIANT)(x).item() == 7
    with raises("argument", "give the outer function the option too"):
        kiln.jit(lambda x: inner(x) + 1)(x)


def test_what_cannot_be_kept_is_refused():
    x, n = on_device(np.float32([1, 2, 3])), on_device(np.int32([1, 2]))
    with raises("argument", "'batch_invariant' and 'fast_math' exclude each other"):
        kiln.eval("y = x / 3", kiln.Options(batch_invariant=True, fast_math=True), x=x)
    with raises("limit", r"'cumsum\(x, lengths=n\)' cannot be batch invariant.*pack_segments"):
        kiln.eval("y = cumsum(x, lengths=n)", INVARIANT, x=x, n=n)
    a, scales = kiln.Spec("f8e4m3", (4, 384)), kiln.Spec("f32", (4, 3), (800_000_000, 1))
    with raises("limit", "its scales span about 2.31 elements"):
        kiln.prepare("y = scaled_matmul(a, a.T, s, s.T)", INVARIANT, a=a, s=scales)
    assert kiln.eval("y = cummax(x, lengths=n)", INVARIANT, x=x, n=n).numpy().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("program", "specs"),
    [
        ("y = softmax(x @ w.T, 1)", "x=bf16[{},512] w=bf16[1000,512]"),
        ("y = cumsum(x, 1)", "x=f32[{},5000]"),
        ("o = attention(q, k, k, causal=True)", "q=bf16[2,8,{},64] k=bf16[2,2,9000,64]"),
    ],
)
def test_a_prewarm_for_one_batch_size_has_the_general_kernels_of_all(machine, tmp_path, program, specs):
    def kernels_for(*sizes):
        workload = tmp_path / "workload.json"
        ops = [
            {"program": program, "options": {"batch_invariant": True, "candidate": GENERAL}}
            | {"args": dict(spec.split("=") for spec in specs.format(size).split())}
            for size in sizes
        ]
        workload.write_text(json.dumps({"version": 1, "ops": ops}))
        check = ["--check", "--json", "--arch", "sm_90", "--cache-dir", tmp_path / "empty"]
        return json.loads(run(KILN, "prewarm", workload, *check, status=1))["failed"]

    assert kernels_for(7) == kernels_for(7, 2, 100, 8192)
