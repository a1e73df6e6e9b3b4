"""From a recording to a server that has no compiler, with the real NVRTC."""

import json
import re
import shutil
import sys

import pytest

from caches import KILN
from support import BUILD, EMULATOR, ROOT, run

NO_GPU = {"KILN_DRIVER": "/nowhere/libcuda.so.1"}

# Stands before a driver, and presents an H100 PCIe. Before the emulator it takes cubins, and cannot run them.
SMALLER_CARD = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  int status = ((int (*)(int*, int, int))dlsym(RTLD_NEXT, "cuDeviceGetAttribute"))(value, attribute, device);
  if (attribute == 16) *value = 114;
  if (EMULATED && attribute == 75) *value = 9;
  return status;
}
#if EMULATED
const char* kilnObjectFormat(void) { return "cubin"; }
int cuDriverGetVersion(int* version) { *version = atoi(getenv("DRIVER_VERSION")); return 0; }
int cuModuleLoadData(const void** module, const void* elf) { return memcmp(*module = elf, "\177ELF", 4); }
int cuModuleGetFunction(void** function, void* module, const char* name) { *function = module; return 0; }
int cuFuncSetAttribute(void* function, int attribute, int value) { return 0; }
int cuOccupancyMaxActiveClusters(int* count, void* function, void* config) { *count = 1; return 0; }
#endif
"""


@pytest.fixture(scope="module")
def smaller_card(machine, is_emulated, tmp_path_factory):
    driver = machine["driver"]["detail"]
    if not is_emulated and "sm_90" not in driver:
        pytest.skip("this test needs an sm_90 GPU, or none")
    folder = tmp_path_factory.mktemp("card")
    (folder / "card.c").write_text(SMALLER_CARD)
    flags = ["-shared", "-fPIC", f"-DEMULATED={int(is_emulated)}", "-Wl,--no-as-needed"]
    run("cc", *flags, "card.c", EMULATOR if is_emulated else driver.split()[0], "-o", "card.so", cwd=folder)
    card = {"KILN_DRIVER": folder / "card.so", "DRIVER_VERSION": 13000}
    assert "sm_90, 114 SMs" in run(KILN, "doctor", env=card | {"KILN_NVRTC": "none"}, status=1)
    return card


def serving(bundle):
    return {
        "KILN_BUNDLE": bundle,
        "KILN_CACHE_DIR": bundle.parent / "never-made",
        "KILN_STRICT": 1,
        "KILN_NO_FALLBACK": 1,
        "KILN_NVRTC": "none",
        "PYTHONPATH": BUILD / "python",
    }


# The plan of each takes the number of SMs into account. The last item is the result for an x of ones.
SIZED_TO_THE_CARD = [
    ("y = sum(x)", "float32", [132 * 2048], 132 * 2048),
    ("y = x @ x.T", "float16", [1536, 256], 256),
    ("y = softmax(x, 1)", "float32", [16, 32768], 2**-15),
]


def test_an_sm_90_prewarm_covers_a_card_with_114_sms(smaller_card, is_emulated, disk, tmp_path):
    ops = [{"program": text, "args": {"x": f"{dtype}{shape}"}} for text, dtype, shape, _ in SIZED_TO_THE_CARD]
    (tmp_path / "w.json").write_text(json.dumps({"version": 1, "ops": ops}))
    bundle = tmp_path / "app.kiln"
    disk.command("prewarm", tmp_path / "w.json", "--arch", "sm_90", "-o", bundle, **NO_GPU)
    script = f"""if True:
        import numpy as np, kiln
        for program, dtype, shape, expected in {SIZED_TO_THE_CARD}:
            operation = kiln.prepare(program, x=kiln.Spec(dtype, shape))
            if not {is_emulated}:
                y = operation(x=kiln.asarray(np.ones(shape, dtype)))
                assert np.allclose(y.numpy(), expected, 1e-6, 0)
        print(kiln.counters().cached)"""
    assert run(sys.executable, "-c", script, env=serving(bundle) | smaller_card) == "3\n"
    assert not (tmp_path / "never-made").exists()


@pytest.mark.usefixtures("machine")
def test_architectures_are_read_as_people_write_them(disk):
    for cached, names in enumerate([["sm_90"], ["90", "9.0", "SM_90", "sm90a", "9.0;90, compute_90"]]):
        flags = [word for name in names for word in ("--arch", name)]
        report = disk.json("prewarm", "y = 1", *flags, **NO_GPU)
        assert report == {"compiled": 2 - 2 * cached, "cached": 2 * cached, "failed": 0}


def test_a_stored_bundle_opens_and_is_rebuilt(smaller_card, is_emulated, machine, disk, tmp_path):
    """It is in format 1, and from other templates than any release has."""
    bundle = shutil.copy(ROOT / "tests/fixtures/stale-1.kiln", tmp_path / "app.kiln")
    script = """if True:
        import kiln
        kiln.configure(log=lambda level, text: level == "warning" and print(text))
        print("opened")
        kiln.prepare("z = x + y", x=kiln.Spec("f16", [77]), y=kiln.Spec("f16", [77]))"""

    def serve(status, **variables):
        return run(
            sys.executable, "-c", script, env=serving(bundle) | smaller_card | variables, status=status
        )

    assert re.fullmatch("the bundle .* is stale: .*Kiln 0.1.0 built it.*\nopened\n", serve(1))
    assert disk.json("cache", "import", bundle)["entries"] == 2
    assert disk.json("prewarm", bundle, **NO_GPU) == {"compiled": 2, "cached": 0, "failed": 0}
    assert serve(0) == "opened\n"
    if is_emulated and "version 13" in machine["nvrtc"]["detail"]:
        assert re.fullmatch(
            "the bundle .* is too new for this driver.*\nopened\n", serve(1, DRIVER_VERSION=12080)
        )


@pytest.mark.usefixtures("machine")
def test_the_examples_are_served_from_their_recording(library, smaller_card, disk, tmp_path):
    library("torch")
    examples = [[sys.executable, ROOT / f"examples/{name}.py"] for name in ("pytorch", "mixture_of_experts")]
    recording, bundle = tmp_path / "calls.json", tmp_path / "app.kiln"
    for example in examples:
        run(*example, env={"KILN_RECORD": recording, "KILN_CACHE_DIR": tmp_path / "first"})
    disk.command("prewarm", recording, "--arch", "sm_80,sm_90,sm_100", **NO_GPU)
    assert disk.json("cache", "export", bundle, **NO_GPU)["archs"] == ["sm_100", "sm_80", "sm_90"]
    for example, card in zip(examples, ({}, smaller_card), strict=True):
        assert "agree" in run(*example, env=serving(bundle) | card)


EXITS_WHILE_COMPILING = r"""
#include <cstdlib>
#include <kiln/kiln.hpp>
#include <thread>
kiln::Runtime runtime;
int main(int count, char** words) {
  runtime.prewarm_in_background(words[1]);
  const auto end = [](auto is_time) {
    while (!is_time(runtime.counters())) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    std::exit(0);
  };
  if (count == 2) end([](const kiln::Counters& counters) { return counters.missed > 0; });
  std::thread(end, [](const kiln::Counters& counters) { return counters.compiled > 2; }).join();
}
"""


def test_a_program_may_exit_while_it_compiles_in_the_background(smaller_card, tmp_path):
    op = {"program": "y = sum(x)", "args": {"x": "f32[N]"}, "for": {"N": "2..999"}}
    (tmp_path / "w.json").write_text(
        json.dumps({"version": 1, "ops": [op | {"options": {"exact_shapes": True}}]})
    )
    (tmp_path / "main.cpp").write_text(EXITS_WHILE_COMPILING)
    linking = [f"-L{BUILD}/lib", "-lkiln", f"-Wl,-rpath,{BUILD}/lib"]
    run("c++", "-std=c++20", f"-I{ROOT}/include", "main.cpp", *linking, cwd=tmp_path)
    for thread in ([], ["on another thread"]):
        cache = tmp_path / f"cache{len(thread)}"
        run("./a.out", "w.json", *thread, cwd=tmp_path, env=smaller_card | {"KILN_CACHE_DIR": cache})
        assert 0 < len(list(cache.glob("*/*.cubin"))) < 500
