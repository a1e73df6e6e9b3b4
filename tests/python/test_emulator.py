"""The emulator: how its card is chosen, and the faults that it must catch."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import kiln
from caches import KILN
from support import EMULATOR


def command(folder, *words, **variables):
    own = {name: value for name, value in os.environ.items() if not name.startswith("KILN_EMULATOR")}
    variables = own | {"KILN_CACHE_DIR": str(folder / "cache")} | variables
    return subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True, check=False)


def python(folder, text, **variables):
    return command(folder, sys.executable, "-c", f"import kiln, numpy as np\n{text}", **variables)


def test_the_card_is_chosen_by_a_flag_or_a_variable(tmp_path):
    def device(*flags, **variables):
        done = command(tmp_path, KILN, "run", "y = x + 1", "x=f32[4]", *flags, **variables)
        return done.stdout + done.stderr

    assert "(sm_80)" in device("--emulate")
    assert "(sm_90)" in device("--emulate", "--arch", "sm_90")
    assert "(sm_80)" in device("--emulate", "--arch", "sm_80", KILN_EMULATOR_ARCH="sm_90")
    assert "(sm_90)" in device(KILN_DRIVER=EMULATOR, KILN_NVRTC=EMULATOR, KILN_EMULATOR_ARCH="sm_90")
    assert "presents sm_80 or sm_90" in device("--emulate", "--arch", "sm_75")
    assert "KILN_EMULATOR_ARCH: the emulator presents" in device("--emulate", KILN_EMULATOR_ARCH="86")
    assert "KILN_EMULATOR_SEED is '-1'" in device("--emulate", KILN_EMULATOR_SEED="-1")


def test_python_names_the_card(tmp_path):
    product = """a = kiln.asarray(np.ones((70, 72), np.float16))
print(kiln.eval("c = a @ a.T", a=a).numpy().sum(None, float))"""
    done = python(tmp_path, f"kiln.configure(emulate='sm_90'); {product}")
    assert float(done.stdout) == 70 * 70 * 72, done.stderr
    assert "sm_90" in command(tmp_path, KILN, "cache", "ls").stdout
    assert (
        "presents sm_80 or sm_90, and not sm_89" in python(tmp_path, "kiln.configure(emulate='sm_89')").stderr
    )


# The emulator's compiler, but it first plants a fault in a template.
PLANTER = """#!{python}
import os, pathlib, sys
file = pathlib.Path(sys.argv[sys.argv.index("-I") + 1], {file!r})
text = file.read_text()
assert {old!r} in text, "the template has changed"
file.write_text(text.replace({old!r}, {new!r}))
os.execvp("c++", ["c++", *sys.argv[1:]])
"""

RING, PIPELINE, BOXES = "hopper/ring.cuh", "gemm/pipeline.cuh", "gemm/box_writer.cuh"
WRONG = "a wrong answer"

# A name, a template, its right and its wrong text, and what must come of that.
FAULTS = [
    ("none", RING, "stage_", "stage_", None),
    (
        "a wrong phase at the start",
        RING,
        "(empty(stage_), parity_ ^ 1)",
        "(empty(stage_), parity_)",
        "a deadlock",
    ),
    ("a phase that never flips", RING, "parity_ ^= 1;", "", "wgmma whose operand|arrives at|a deadlock"),
    (
        "no wait for a stage",
        RING,
        "mbarrier_wait_parity(full(stage_), parity_);",
        "",
        f"{WRONG}|wgmma whose operand|arrives at",
    ),
    ("no wait for the accumulators", PIPELINE, "wgmma_wait_group<0>();", "", f"{WRONG}|wgmma"),
    (
        "no wait for a store",
        BOXES,
        "tma_store_wait_read<kBoxes - 1>();",
        "{}",
        "overwritten before TMA had read",
    ),
    ("no wait for the other block", PIPELINE, "if (is_paired) sync_cluster();", "", "has not been made"),
    ("no wait for the last kernel", "gemm/gemm_wgmma.cuh", "pdl_wait();", "{}", "before it has waited"),
    (
        "a store while reading ahead",
        "gemm/gemm_wgmma.cuh",
        "pdl_wait();",
        "read_ahead([] { add_in_global(nullptr, 1); });",
        "while it reads ahead",
    ),
    ("no proxy fence", BOXES, "fence_proxy_async();", "", "no fence.proxy.async"),
    ("no wgmma fence", PIPELINE, "wgmma_fence();", "", "no wgmma.fence"),
    (
        "a wrong swizzle for wgmma",
        "hopper/layout.cuh",
        "kSwizzleOf128Bytes = 1",
        "kSwizzleOf128Bytes = 2",
        WRONG,
    ),
    ("a wrong swizzle for TMA", "hopper/layout.cuh", "row % 8 * 16", "row % 4 * 16", WRONG),
    ("too many bytes", PIPELINE, "a.bytes() + b.bytes()", "a.bytes() + b.bytes() + 128", "128 bytes to come"),
    (
        "too few bytes",
        PIPELINE,
        "a.bytes() + b.bytes()",
        "a.bytes()",
        f"{WRONG}|too many|wgmma whose operand",
    ),
    (
        "an early release",
        PIPELINE,
        "wgmma_wait_group<1>();",
        "wgmma_wait_group<2>();",
        "overwritten while it ran",
    ),
    ("an early end", "gemm/gemm_wgmma.cuh", "pipeline.drain();", "", "which has ended"),
    ("two swapped parameters", "gemm/product.cuh", "i64 m, n, k;", "i64 n, m, k;", f"{WRONG}|a deadlock"),
]


@pytest.fixture(scope="module")
def product(tmp_path_factory):
    """The words of a call whose blocks work in pairs and take several tiles, and its result."""
    folder = tmp_path_factory.mktemp("product")
    a, b = (np.random.default_rng(0).integers(-2, 3, (rows, 712)).astype(np.float16) for rows in (200, 328))
    np.save(folder / "a.npy", a)
    np.save(folder / "b.npy", b)
    words = ["c = a @ b.T", f"a={folder / 'a.npy'}", f"b={folder / 'b.npy'}", "--arch", "sm_90"]
    for candidate in range(40):
        option = ["--option", f"candidate={candidate}"]
        report = command(folder, KILN, "inspect", *words, *option, "--json", KILN_NVRTC=EMULATOR).stdout
        [kernel] = json.loads(report)["kernels"]
        if (kernel["template"], kernel["cluster"], kernel["constants"].get("kConsumers")) == (
            "gemm_wgmma",
            2,
            2,
        ):
            return [*words, *option], a.astype(np.float64) @ b.T
    raise AssertionError("no candidate plays ping-pong in pairs")


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[0])
def test_a_planted_fault_is_caught(tmp_path, product, fault):
    (words, expected), (_, file, old, new, outcome) = product, fault
    compiler = tmp_path / "planter"
    compiler.write_text(PLANTER.format(python=sys.executable, file=file, old=old, new=new))
    compiler.chmod(0o755)
    done = command(tmp_path, KILN, "run", *words, "--emulate", "--save", ".", KILN_EMULATOR_CXX=str(compiler))
    seen = done.stderr or (None if np.array_equal(np.load(tmp_path / "c.npy"), expected) else WRONG)
    assert seen is None if outcome is None else re.search(outcome, seen or ""), seen


def user_kernel(folder, body, launch, prefix="", **variables):
    source = f'{prefix}\nextern "C" __global__ void own(int* y) {{ {body} }}'
    text = f"""kiln.configure(emulate=True)
kiln.define_kernel("own", "i32* y", {source!r})
y = kiln.asarray(np.zeros(65, np.int32))
kiln.eval("own(y, {launch})", y=y)
print(y.numpy().tolist())"""
    return python(folder, text, **variables)


def test_a_deadlock_says_who_waits_for_what(tmp_path):
    body = "if (threadIdx.x < 8) __syncwarp(); else if (threadIdx.x < 64) __syncthreads();"
    assert (
        "in own, a deadlock\n"
        "  threads 0 to 7 of block 0 wait for the rest of the warp, at a warp's barrier\n"
        "  threads 8 to 63 of block 0 wait for barrier 0, which has 56 of 64 threads\n"
        "  threads 64 to 95 of block 0 have ended"
    ) in user_kernel(tmp_path, body, "grid=1, block=96").stderr


def test_a_write_beyond_dynamic_shared_memory_is_reported(tmp_path):
    body = "extern __shared__ int held[]; held[threadIdx.x] = -1;"
    assert "beyond its 124 bytes" in user_kernel(tmp_path, body, "grid=1, block=32, shared_bytes=124").stderr


def test_a_shuffle_waits_only_for_the_lanes_of_its_mask_that_have_not_ended():
    source = """extern "C" __global__ void halves(int* y) {
        if (threadIdx.x >= 40) return;
        int value = threadIdx.x;
        if (threadIdx.x < 16) value = __shfl_xor_sync(0xffff, value, 1);
        else if (threadIdx.x < 32) value = __shfl_xor_sync(0xffff0000, value, 2);
        y[threadIdx.x] = value + 100 * __popc(__ballot_sync(~0u, 1));
    }"""
    kiln.define_kernel("halves", "i32* y", source)
    y = kiln.asarray(np.zeros(40, np.int32))
    kiln.eval("halves(y, grid=1, block=64)", y=y)
    assert y.numpy().tolist() == [(i ^ [1, 2, 0][i // 16]) + (3200 if i < 32 else 800) for i in range(40)]


def test_a_seed_shuffles_warps_and_blocks(tmp_path):
    body = "if (threadIdx.x % 32 == 0) y[1 + atomicAdd(y, 1)] = blockIdx.x * 8 + threadIdx.x / 32;"
    plain, first, again, second = (
        json.loads(user_kernel(tmp_path, body, "grid=8, block=256", KILN_EMULATOR_SEED=seed).stdout)[1:]
        for seed in ("", "1", "1", "2")
    )
    assert sorted(first) == sorted(second) == sorted(plain) == list(range(64))
    assert first == again != second
    blocks, warps = np.divmod(np.reshape(first, (8, 8)), 8)
    assert blocks[:, 0].tolist() != list(range(8))
    assert len(np.unique(warps, axis=0)) > 2


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_no_order_changes_the_bits_of_a_split_reduction_or_of_a_cluster(tmp_path, arch):
    words = ["run", "s = var(x); y = softmax(x)", "x=f32[3,90001]", "--emulate", "--arch", arch]
    results = set()
    for seed in ("0", "1", "2"):
        assert not command(tmp_path, KILN, *words, "--save", seed, KILN_EMULATOR_SEED=seed).stderr
        results.add(tuple((tmp_path / seed / name).read_bytes() for name in ("s.npy", "y.npy")))
    assert len(results) == 1


@pytest.mark.parametrize(
    ("prefix", "declaration"),
    [
        ("", "extern __shared__ int held[];"),
        (
            "",
            "// It is extern __shared__ memory.\n"
            "extern __shared__ /* [64] */ int held[/* n */]; [] { held[0] += 0; };",
        ),
        ("", "extern __shared__ __align__(16) volatile int\n held [ ] ;"),
        ("extern __shared__ unsigned char bytes[];", "int* held = (int*)bytes;"),
        ("", "__shared__ extern int rows[][4]; int* held = rows[0];"),
        (
            "template <class U> __device__ U* place() { extern __shared__ U any_type[]; return any_type; }",
            "auto held = place<int>();",
        ),
    ],
)
def test_extern_shared_is_dynamic_shared_memory(prefix, declaration):
    body = """__shared__ int own[64];
        own[threadIdx.x] = 100 * blockIdx.x;
        held[threadIdx.x] = threadIdx.x;
        __syncthreads();
        extern __shared__ int alias[];
        y[64 * blockIdx.x + threadIdx.x] = alias[63 - threadIdx.x] + own[0];"""
    kiln.define_kernel(
        "mirror", "i32* y", f'{prefix}\nextern "C" __global__ void mirror(int* y) {{ {declaration} {body} }}'
    )
    y = kiln.asarray(np.zeros((2, 64), np.int32))
    kiln.eval("mirror(y, grid=2, block=64, shared_bytes=256)", y=y)
    assert np.array_equal(y.numpy(), np.add(np.arange(64)[::-1], [[0], [100]]))
