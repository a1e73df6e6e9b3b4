"""Uses every command, flag, variable and JSON field of release 129f158. Never edit it.

Its arguments are the paths of the command and of the emulator. It needs NVRTC, and writes to the working
folder.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

KILN, EMULATOR = sys.argv[1:]
EMULATED = {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR}
CALL = ("y = x * s", "x=f32[8]", "s=0.5")
os.environ |= {"KILN_CACHE_DIR": "cache", "KILN_EMULATOR_CXX": os.environ.get("KILN_EMULATOR_CXX", "c++")}


def kiln(*words: str, status: int | None = 0, **variables: str) -> str:
    done = subprocess.run([KILN, *words], env=os.environ | variables, capture_output=True, text=True)
    assert status in (None, done.returncode), (words, done.stdout, done.stderr)
    return done.stdout if "--json" in words else done.stdout + done.stderr


def report(*words: str, **keywords: Any) -> Any:
    return json.loads(kiln(*words, "--json", **keywords))


def has(value: dict[str, Any], fields: str) -> Any:
    assert set(fields.split()) <= set(value), (fields, value)
    return value


assert kiln("--version").startswith("kiln ")
assert "prewarm" in kiln("--help") == kiln("-h")
kiln("run", "--no-such-flag", status=2)
for part in has(report("doctor", **EMULATED), "driver nvrtc cache launch").values():
    assert has(part, "ok detail")["ok"]

# run
np.save("x.npy", np.arange(8, dtype=np.float32))
RUN = ("run", "y = x * s", "x=x.npy", "s=0.5", "--emulate", "--arch", "sm_80")
ran = report(*RUN, "--save", "out", KILN_RECORD="calls.json", KILN_FORK_SAFE="1")
has(ran, "device outputs launches workspace_bytes compiled cached fallbacks microseconds floor_microseconds")
assert has(ran["outputs"][0], "name dtype shape first mean_magnitude not_finite")["mean_magnitude"] == 1.75
assert np.array_equal(np.load("out/y.npy"), np.arange(8) / 2)
assert "found" in kiln(*RUN, KILN_CACHE_DIR="none", KILN_CACHE_LAYERS="cache", KILN_STRICT="1", KILN_LOG="1")
kiln(*RUN, status=1, KILN_MEMORY_LIMIT="1")
kiln(*RUN, status=1, KILN_LINE_INFO="1", KILN_STRICT="1", KILN_NO_FALLBACK="1")

# tune
tuned = report("tune", "calls.json", "--emulate", "--jobs", "2", "--output", "tuned.kiln")
[result] = has(tuned, "card tuned cached failed mean_gain results")["results"]
has(result, "place signature step microseconds untuned_microseconds winner candidates")
has(result["candidates"][0], "kernel reason microseconds")
assert report("tune", "tuned.kiln", "--emulate", "--check")["cached"] == 1
[timing] = report("inspect", *CALL, **EMULATED)["steps"][0]["timings"]
has(timing, "card microseconds untuned_microseconds bytes operations")
forgetting = ("y = x * s", "x=f32[N]", "s=0.5", "--for", "N=8", "--option", "candidate=0", "--arch", "80")
assert has(report("tune", *forgetting, "--emulate", "--forget"), "card forgotten")["forgotten"] == 1
assert report(*RUN, KILN_BUNDLE="tuned.kiln", KILN_CACHE_DIR="none", KILN_STRICT="1")["cached"] == 1

# prewarm, of a workload that has every field
Path("two.cuh").write_text("#define TWO 2\n")
Path("twice.cu").write_text(
    '#include "two.cuh"\ntemplate <class T> __device__ T twice(T x) { return TWO * x; }'
)
Path("workload.json").write_text(r"""{"version": 1, "ops": [  // A comment.
  {"define": "twice", "arity": 1, "takes_integers": true, "source": "twice.cu",
   "headers": [{"name": "two.cuh", "path": "two.cuh"}]},
  {"define": "zero", "id": "first", "arguments": "T* y", "parameters": ["T"],
   "source": {"name": "zero.cu", "text": "extern \"C\" __global__ void zero(T* y) { *y = 0; }"}},
  {"name": "all", "program": "y = twice(x) + w + v * n * z * on; zero(y, grid=1, block=1)", "uses": ["first"],
   "args": {"x": {"dtype": "T", "shape": ["N"], "strides": [1], "align": 4}, "w": "float32[N]",
            "v": "torch.float32[(2 * N + 1 - 1) // 2 % 99]", "n": 3, "z": "1e-5", "on": true},
   "for": {"T": ["f32"], "N": "8..16:8"}, "overlaps": [["x", "v"]], "aliases": [["x", "w"]], "fill": "skewed",
   "options": {"dependent_launch": false, "candidate": 0, "exact_shapes": false, "fast_math": true,
               "portable": true, "line_info": false}},
  {"program": "y = z", "args": {"z": "1+2j"}, "fill": "equal"},
  {"program": "y = z", "args": {"z": "2j"}, "fill": "uniform"}
]}""")
CUBINS = ("--cache-dir", "cubins", "--cache-limit", "1GiB")
missing = report("prewarm", "workload.json", "--arch", "sm_90", "--check", *CUBINS, status=1)["failed"]
counts = report(
    "prewarm", "workload.json", "--arch", "9.0;SM_90,sm_90a", "-j", "2", "-o", "app.kiln", *CUBINS
)
assert (counts["compiled"], counts["cached"], counts["failed"]) == (missing, 0, 0)
kiln("prewarm", "app.kiln", "--check", "--for", "N=8,16", "--option", "portable=true", *CUBINS)

# inspect
INSPECT = ("inspect", *CALL, "--arch", "90", *CUBINS)
found = has(report(*INSPECT, "--source"), "ops steps kernels")
[op], [step], [kernel] = found["ops"], found["steps"], found["kernels"]
assert has(op, "signature arch outputs workspace_bytes")["outputs"] == {"y": "f32[8]"}
has(step, "op number fused reads writes reason bytes operations warnings timings bound floor_microseconds")
has(step["roof"], "card unit bytes_per_microsecond operations_per_microsecond")
has(kernel, "name key arch compiler registers spill_bytes static_shared_bytes op step template constants")
has(kernel, "reasons blocks cluster threads dynamic_shared_bytes blocks_per_sm occupancy occupancy_limit")
assert "__global__" in kernel["source"]
assert ".entry" in report("inspect", kernel["key"], "--ptx", *CUBINS)["kernels"][0]["ptx"]
sass = kiln(*INSPECT, "--sass", status=None)
assert "EXIT" in sass or "needs nvdisasm" in sass
kiln("inspect", "workload.json", "--arch", "90", "--for", "N=8", "--option", "candidate=0", *CUBINS)
kiln(*INSPECT, "--html", "page.html", "--save", "sources")
assert kernel["key"] in Path("page.html").read_text()
assert list(Path("sources").glob("*.cu"))

# cache
exported = report("cache", "export", "again.kiln", "--workload", "workload.json", "--arch", "sm_90", *CUBINS)
assert has(exported, "file entries tunings archs kiln compilers")["archs"] == ["sm_90"]
os.environ["KILN_CACHE_DIR"] = "imported"
imported = has(report("cache", "import", "app.kiln"), "file entries tunings archs kiln compilers folder")
assert imported["added"] == missing
entry = has(report("cache", "ls"), "folder entries")["entries"][0]
has(entry, "key variant size arch call compiler dtypes figures format name program file last_used prewarmed")
has(entry["figures"], "registers spill_bytes static_shared_bytes")
stats = report("cache", "stats", KILN_CACHE_LAYERS="cubins:x.npy", KILN_CACHE_LIMIT="1M")
assert has(stats, "folder entries prewarmed bytes temporary_files index layers")["limit_bytes"] == 1 << 20
has(stats["layers"][0], "folder entries bytes")
has(stats["layers"][1], "folder problem")
Path(entry["file"]).write_text("damaged")
verdict = has(report("cache", "verify", "--repair"), "folder intact problems")
assert has(verdict["problems"][0], "file problem repaired")["repaired"]
pruned = report("cache", "prune", "--older-than", "30")
assert (
    has(pruned, "folder removed removed_temporary_files freed_bytes failed bytes")["entries"] == missing - 1
)
assert report("cache", "clear")["removed"] == missing - 1
print("passed")
