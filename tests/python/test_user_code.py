"""An application's own functions and kernels: from Python, and through workloads, bundles and inspection."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import kiln
from caches import KILN
from support import BUILD, EMULATOR, ROOT, raises, run

FILES = {
    "scale.cu": '#include "factor.cuh"\ntemplate <class T> __device__ T scale(T x) { return x * kFactor; }\n',
    "factor.cuh": "#pragma once\nconstexpr int kFactor = 3;\n",
    "fill.cu": '#include "factor.cuh"\n'
    'extern "C" __global__ void fill(T* y) { y[threadIdx.x] += N * kFactor; }\n',
}
DEFINITIONS = [
    {"define": "scale", "source": "scale.cu", "headers": ["factor.cuh"]},
    {
        "define": "fill",
        "arguments": "T* y",
        "parameters": ["T", "N"],
        "source": "fill.cu",
        "headers": [{"name": "factor.cuh", "path": "./factor.cuh"}],
    },
]
PROGRAM = "y = scale(x); fill(y, grid=1, block=4, N=10)"

# It prints the first result for each size, and then how many kernels it compiled.
APPLICATION = f"""
import sys, kiln
from pathlib import Path
for header in sys.argv[1:]:
    headers = {{"factor.cuh": Path(header)}}
    kiln.define_function("scale", Path("scale.cu"), headers=headers)
    kiln.define_kernel("fill", "T* y", Path("fill.cu"), headers=headers, parameters=["T", "N"])
    for size in (4, 8):
        print(kiln.eval({PROGRAM!r}, x=kiln.asarray([1] * size, "f32")).numpy()[0])
print(kiln.counters().compiled)
"""


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "edited.cuh").write_text(FILES["factor.cuh"].replace("3", "5"))
    write_workload(tmp_path, DEFINITIONS)
    return tmp_path


def write_workload(folder, definitions, **fields):
    op = {"program": PROGRAM, "args": {"x": "f32[N]"}, "for": {"N": [4, 8]}, **fields}
    (folder / "workload.json").write_text(json.dumps({"version": 1, "ops": [op, *definitions]}, indent=1))


@pytest.fixture
def here(is_emulated):
    device = {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR} if is_emulated else {}
    return device | {"PYTHONPATH": BUILD / "python"}


def command(folder, *words, status=0):
    """With the real NVRTC, and from another folder than the workload's. Returns all that it prints."""
    words = [KILN, *words, "--arch", "sm_90", "--cache-dir", folder / "cache"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_a_function_and_a_kernel_come_from_texts_or_paths(project):
    kiln.define_function("scale", project / "scale.cu", headers=[project / "factor.cuh"])
    kiln.define_kernel(
        "fill",
        "T* y",
        FILES["fill.cu"],
        headers={"factor.cuh": "enum { kFactor = 2 };"},
        parameters=["T", "N"],
    )
    x = kiln.asarray([1, 2, 3, 4], "f32")
    np.testing.assert_array_equal(kiln.eval(PROGRAM, x=x).numpy(), [23, 26, 29, 32])
    assert kiln.prepare("fill(x, grid=1, block=n, N=1)", x=x, n=2)(x=x, n=2) is None
    np.testing.assert_array_equal(x.numpy(), [3, 4, 3, 4])


def test_the_packages_own_programs_keep_their_meaning(here, tmp_path):
    script = """if True:
        import kiln
        for name in ("abs", "cast"):
            kiln.define_function(name, "this is never compiled;")
        print(abs(kiln.asarray([-2.0], "bf16")).numpy())"""
    assert run(sys.executable, "-c", script, env=here | {"KILN_CACHE_DIR": tmp_path}) == "[2.]\n"


@pytest.mark.parametrize("name", ["own_kernels", "k_means"])
def test_the_examples(here, tmp_path, name):
    env = here | {"KILN_CACHE_DIR": tmp_path}
    assert "agree" in run(sys.executable, ROOT / f"examples/{name}.py", env=env)


def test_bad_definitions_are_refused_with_their_cause(project):
    with raises("argument", "pathlib.Path"):
        kiln.define_function("scale", "scale.cu")
    with raises("io", "absent.cu: No such file"):
        kiln.define_function("scale", project / "absent.cu")
    with raises("name", "cannot name a function"):
        kiln.define_function("f(); evil", "text")
    with raises("argument", "UTF-8"):
        kiln.define_function("f", "\ud800")
    with pytest.raises(TypeError, match="headers"):
        kiln.define_function("f", "text", headers=["factor.cuh"])
    with pytest.raises(TypeError, match="list of names"):
        kiln.define_kernel("k", "", "text", parameters="T")


def test_a_compile_error_cites_the_users_file_and_line():
    kiln.define_function(
        "broken", '#include "lib/typo.cuh"', headers={"lib/typo.cuh": "\n\nenum { k = undeclared };"}
    )
    with raises("compile", r"lib/typo\.cuh[(:]3\D.*undeclared") as caught:
        kiln.eval("y = broken(1.0)")
    assert "undeclared" in caught.value.log


def test_a_recording_holds_each_version_once_and_its_bundle_serves_them_with_no_compiler(project, here):
    def application(*headers, **variables):
        return run(sys.executable, "-c", APPLICATION, *headers, cwd=project, env=here | variables).split()

    for _ in range(2):
        results = application("factor.cuh", "edited.cuh", KILN_RECORD="calls.json", KILN_CACHE_DIR="first")
    assert results == ["33.0", "33.0", "55.0", "55.0", "0"]
    ops = json.loads((project / "calls.json").read_text())["ops"]
    assert [op.get("define", "call") for op in ops] == ["scale", "fill", "call", "call"] * 2

    run(KILN, "prewarm", "calls.json", "-o", "app.kiln", "--cache-dir", "first", cwd=project, env=here)
    run(KILN, "cache", "export", "all.kiln", "--cache-dir", "first", cwd=project, env=here)
    strict = {"KILN_CACHE_DIR": "never-made", "KILN_NVRTC": "none", "KILN_NO_FALLBACK": 1}
    for bundle in ("app.kiln", "all.kiln"):
        assert application("edited.cuh", "factor.cuh", KILN_BUNDLE=bundle, **strict) == [
            *results[2:4],
            *results[:2],
            "0",
        ]


def test_a_written_workload_prewarms_what_the_application_runs_and_its_bundle_needs_no_files(project, here):
    run(
        KILN,
        "prewarm",
        project / "workload.json",
        "-o",
        project / "app.kiln",
        "--cache-dir",
        project / "a",
        env=here,
    )
    warm = here | {"KILN_CACHE_DIR": "a", "KILN_STRICT": 1, "KILN_NO_FALLBACK": 1}
    assert run(sys.executable, "-c", APPLICATION, "factor.cuh", cwd=project, env=warm).split() == [
        "33.0",
        "33.0",
        "0",
    ]

    check = [KILN, "prewarm", "--check", "--json", "--cache-dir", project / "a"]
    run(*check, project / "workload.json", env=here)
    (project / "factor.cuh").write_text("constexpr int kFactor = 4;")
    run(*check, project / "workload.json", env=here, status=1)
    for name in FILES:
        (project / name).unlink()
    run(*check, project / "app.kiln", env=here)


@pytest.mark.usefixtures("machine")
def test_inspection_shows_the_users_kernel_and_source_that_compiles_on_its_own(project):
    workload = project / "workload.json"
    function, kernel = json.loads(command(project, "inspect", workload, "--json"))["kernels"][:2]
    assert "scale" in function["name"]
    assert (kernel["name"], kernel["template"], kernel["constants"]) == (
        "fill",
        "fill.cu",
        {"T": "f32", "N": "10"},
    )
    assert kernel["registers"] > 0
    assert re.search(r"kernel +fill, .*\n +constants +T=f32 N=10", command(project, "inspect", workload))
    assert ".entry fill" in command(project, "inspect", workload, "--ptx")

    source = command(project, "inspect", kernel["key"], "--source")
    assert source.count("kFactor = 3") == 1
    assert "#include" not in source + command(project, "inspect", function["key"], "--source")
    assert source.index("kFactor = 3") < source.index("y[threadIdx.x]")


@pytest.mark.usefixtures("machine")
def test_nvrtc_cites_the_users_line_and_reads_no_header_from_the_disk(project, monkeypatch):
    (project / "scale.cu").write_text(FILES["scale.cu"] + "\nint f = undeclared;\n")
    assert "scale.cu(4): error" in command(project, "prewarm", project / "workload.json", status=1)
    write_workload(project, [{"define": "scale", "source": {"text": FILES["scale.cu"]}}, DEFINITIONS[1]])
    monkeypatch.chdir(project)
    assert re.search(r"scale.cu\(1\).*factor.cuh", command(project, "prewarm", "workload.json", status=1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"source": "absent.cu"}, r"definition at line \d+: cannot read .*absent.cu"),
        ({"source": 3}, "a file must be a path"),
        ({"source": {"path": "scale.cu", "text": "x"}}, 'by "path" or by "text"'),
        ({"header": []}, "did you mean 'headers'"),
        ({"arity": "two"}, "'arity' must be an integer"),
        ({"define": "fill"}, "'fill' is defined twice"),
        ({"define": "a b"}, "cannot name a function"),
    ],
)
def test_a_bad_definition_in_a_workload_is_refused(project, change, message):
    write_workload(project, [DEFINITIONS[0] | change, DEFINITIONS[1]])
    assert re.search(message, command(project, "prewarm", "--check", project / "workload.json", status=1))


def test_a_workload_that_lacks_a_definition_or_a_folder_is_refused(project):
    with raises("argument", "only a workload that is a file"):
        kiln.prewarm((project / "workload.json").read_bytes())
    write_workload(project, DEFINITIONS, uses=["lost"])
    with raises("name", 'no definition has the id "lost"'):
        kiln.prewarm(project / "workload.json")


INTRINSICS = {
    "__expf(x)": np.exp(0.5),
    "__logf(x) + __log2f(x) + __log10f(x)": np.log(0.5) - 1 + np.log10(0.5),
    "__sinf(x) + __cosf(x) + __tanf(x)": np.sin(0.5) + np.cos(0.5) + np.tan(0.5),
    "__powf(x, 3) + __exp10f(x) + exp2f(x)": 0.125 + 10**0.5 + 2**0.5,
    "__fdividef(x, 4) + __saturatef(3 * x) + __frcp_rn(x) + __fmaf_rn(x, x, 1)": 4.375,
    "roundf(x) + erfcf(0 * x) + atan2f(x, x) + isnan(x)": 2 + np.pi / 4,
    "__float2int_rn(5 * x) + __float2int_ru(x) + (__float_as_uint(x) >> 23)": 129,
    "__popc(0xf1) + __clz(1) + __ffs(8) + (__brev(1) >> 30) + __umulhi(1 << 30, 8)": 44,
    "__ldg(in) + make_float4(1, 2, 3, 4).z": 3.5,
    "__ballot_sync(~0u, lane % 16 == 1) + __any_sync(~0u, lane) + __all_sync(~0u, lane)": 2**1 + 2**17 + 1,
    "__shfl_sync(~0u, lane, 1, 4) + __shfl_down_sync(~0u, lane, 3, 8) + __shfl_up_sync(~0u, lane, 2, 4)": 15,
}


def test_common_intrinsics_give_what_cuda_defines():
    stores = "".join(f"value = {text}; if (lane == 5) *out++ = value;\n" for text in INTRINSICS)
    source = f"""extern "C" __global__ void intrinsics(const float* in, float* out) {{
        const int lane = threadIdx.x;
        float x = *in, value;
        {stores} }}"""
    kiln.define_kernel("intrinsics", "const f32* x, f32* y", source)
    y = kiln.empty(len(INTRINSICS))
    kiln.eval("intrinsics(x, y, grid=1, block=32)", x=kiln.asarray([0.5], "f32"), y=y)
    assert np.allclose(y.numpy(), list(INTRINSICS.values()), 1e-6, 1e-5)


def test_an_error_names_the_compiler_that_gave_it(is_emulated):
    kiln.define_function("unknown", "template <class T> __device__ T unknown(T x) { return __nonef(x); }")
    with raises("compile", "^the emulator .*__nonef" if is_emulated else "^NVRTC .*__nonef") as caught:
        kiln.eval("y = unknown(x)", x=kiln.asarray([0.5]))
    assert ("emulator" in caught.value.log) == is_emulated


@pytest.mark.parametrize(
    ("archs", "kibibytes"),
    [("75", 64), ("80 87", 163), ("86 88 89 120 121", 99), ("90 100 101 103 110", 227)],
)
def test_a_kernel_may_ask_for_all_the_shared_memory_of_its_architecture(disk, tmp_path, archs, kibibytes):
    source = {"name": "roomy.cu", "text": 'extern "C" __global__ void roomy(float* x) {}'}
    op = {"program": "roomy(x, grid=1, block=1, shared_bytes=n)", "args": {"x": "f32[1]", "n": "N"}}
    definition = {"define": "roomy", "arguments": "f32* x", "source": source}
    (tmp_path / "w.json").write_text(json.dumps({"version": 1, "ops": [definition, op]}))
    for arch in archs.split():
        words = ["inspect", tmp_path / "w.json", "--source", "--arch", arch, "--for"]
        disk.command(*words, f"N={kibibytes * 1024}", KILN_NVRTC="none")
        refusal = disk.command(*words, f"N={kibibytes * 1024 + 1}", KILN_NVRTC="none", status=1).stderr
        assert f"sm_{arch} has {kibibytes * 1024} for a block" in refusal


def test_the_command_line_takes_a_workload_s_definitions(disk, tmp_path):
    (tmp_path / "twice.cu").write_text("template <class T> __device__ T twice(T x) { return 2 * x; }")
    path = tmp_path / "own.json"
    path.write_text(json.dumps({"version": 1, "ops": [{"define": "twice", "source": "twice.cu"}]}))
    assert "= 0, 2, 4" in disk.command("run", "--emulate", "--define", path, "y = twice(arange(3))").stdout
    path.write_text(json.dumps({"version": 1, "ops": []}))
    assert (
        "defines no function" in disk.command("run", "--emulate", "--define", path, "y = 1", status=1).stderr
    )
