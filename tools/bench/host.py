"""What calls cost the host: from C++, from Python, the first time, and when prewarming."""

import functools
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import torch
import torch.cuda.jiterator

import kiln
from kiln._engine import nvrtc_setting

PROGRAMS = Path(kiln.__file__).parent / "bin"
ELEMENTS = 1024
CALLS_PER_ROUND = 200  # Few enough that the driver's queue never fills.
ROUNDS = 31
FIRST_CALLS = 9
COLD_KERNELS = 20
PREWARMED_PROGRAMS = 384
ACTIVATIONS = Path(__file__).parents[2] / "examples" / "activations.json"
SWEEP = ("y = silu(x @ w.T)", "x=bf16[M,4096]", "w=bf16[14336,4096]", "--for", "M=1..16384")


def output_of(program: str, *arguments: Any) -> Any:
    same_nvrtc = os.environ | {"KILN_NVRTC": nvrtc_setting()}
    done = subprocess.run(
        [PROGRAMS / program, *arguments], env=same_nvrtc, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def software() -> dict[str, str]:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    nvrtc = output_of("kiln", "doctor", "--json")["nvrtc"]["detail"]
    return {
        "driver": subprocess.check_output(query, text=True).split()[0],
        "NVRTC": nvrtc.partition("(version ")[2].partition(")")[0],
        "PyTorch": torch.__version__,
        "CuPy": cupy.__version__,
    }


def _seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def _medians(calls: dict[str, Callable[[], Any]]) -> dict[str, float]:
    rounds = [{name: _seconds(call, CALLS_PER_ROUND) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: 1e6 * statistics.median(times[name] for times in rounds) for name in calls}


@kiln.jit
def _add_into(x: Any, y: Any, z: Any) -> None:
    z[...] = x + y


def _python_calls() -> dict[str, float]:
    x, y, z = (torch.randn(ELEMENTS, device="cuda") for _ in range(3))
    a, b, c = map(cupy.from_dlpack, (x, y, z))
    operation = kiln.prepare("z = x + y", x=x, y=y)
    add = kiln.jit(lambda x, y: x + y)
    return _medians(
        {
            "python_eval_us": lambda: kiln.eval("z = x + y", x=x, y=y, z=z),
            "python_launch_us": lambda: operation.launch(x=x, y=y, z=z),
            "python_traced_us": lambda: _add_into(x, y, z),
            "torch_add_us": lambda: torch.add(x, y, out=z),
            "cupy_add_us": lambda: cupy.add(a, b, out=c),
            "python_traced_new_us": lambda: add(x, y),
            "torch_add_new_us": lambda: torch.add(x, y),
        }
    )


def _sizes_in_a_range() -> dict[str, float]:
    """From 16 rows on, the program has three steps. No size comes twice."""
    program, width, most_rows = "x += swiglu(rms_norm(x) @ up.T) @ down.T", 256, 8192
    x, up, down = (
        torch.zeros(rows, width, device="cuda").bfloat16() for rows in (most_rows, 2 * width, width)
    )
    rows = kiln.Spec("bf16", (kiln.Range("M", 1, most_rows), width))
    prepare = functools.partial(kiln.prepare, program, x=rows, up=up, down=down)
    operation = prepare().bind(up=up, down=down)
    views = [x[:count] for count in range(16, most_rows)]
    random.Random(0).shuffle(views)
    calls = {
        "range_new_size_us": lambda: operation.launch(x=views.pop()),
        "range_same_size_us": lambda: operation.launch(x=x),
    }
    return _medians(calls) | {"range_prepare_ms": 1e3 * _seconds(prepare)}


def _cold_prepare() -> dict[str, float]:
    """Statements of different shapes share no kernel, and new factors keep the cache from knowing them."""
    forms = ("tanh({} * {})", "sum({} * {}, 1)", "softmax({} * {})", "{0} @ {0}.T * {1}")
    specs = {f"x{i}": kiln.Spec("bf16", (1024 + 64 * i, 1024)) for i in range(COLD_KERNELS)}

    def statements() -> list[str]:
        return [
            f"y_{name} = " + forms[i % len(forms)].format(name, random.random())
            for i, name in enumerate(specs)
        ]

    alone = [
        _seconds(functools.partial(kiln.prepare, text, **{name: specs[name]}))
        for name, text in zip(specs, statements(), strict=True)
    ]
    together = [_seconds(functools.partial(kiln.prepare, "; ".join(statements()), **specs)) for _ in range(3)]
    return {
        "cold_prepare_ms": 1e3 * statistics.median(together),
        "cold_prepare_slowest_ms": 1e3 * max(alone),
        "cold_prepare_sum_ms": 1e3 * sum(alone),
    }


def _cold_peers() -> dict[str, float]:
    """The formula is that of host_costs.cpp. A new name keeps each cache from knowing it."""
    x = torch.randn(ELEMENTS, device="cuda")
    times: dict[str, list[float]] = {"cupy_cold_ms": [], "jiterator_cold_ms": []}
    for k in range(FIRST_CALLS):
        name, formula = f"k{uuid.uuid4().hex}", f"tanh(x * {k + 2} + y) * y"
        kernel = cupy.ElementwiseKernel("T x, T y", "T z", f"z = {formula}", name)
        times["cupy_cold_ms"].append(_seconds(functools.partial(kernel, *[cupy.from_dlpack(x)] * 2)))
        source = f"template <typename T> T {name}(T x, T y) {{ return ::{formula}; }}"
        times["jiterator_cold_ms"].append(
            _seconds(functools.partial(torch.cuda.jiterator._create_jit_fn(source), x, x))
        )
    return {name: 1e3 * statistics.median(seconds) for name, seconds in times.items()}


def _prewarm(cache: Path, *inputs: Any) -> tuple[int, float]:
    """How many kernels the command compiles, and in how many seconds."""
    start = time.perf_counter()
    counts = output_of("kiln", "prewarm", *inputs, "--cache-dir", cache, "--json")
    return counts["compiled"], time.perf_counter() - start


def _prewarms(folder: Path) -> dict[str, float]:
    forms = ("y = tanh(x * {})", "y = sum(x * {}, 1)")
    ops = [
        {"program": forms[k % 2].format(k), "args": {"x": "f16[4096,512]"}} for k in range(PREWARMED_PROGRAMS)
    ]
    (folder / "workload.json").write_text(json.dumps({"version": 1, "ops": ops}))
    compiled, seconds = _prewarm(folder / "mixed", folder / "workload.json")
    _prewarm(folder / "sweep", *SWEEP)
    compiled_again, planning = _prewarm(folder / "sweep", *SWEEP)
    if compiled_again > 0:
        raise RuntimeError(f"a second prewarm of one sweep compiled {compiled_again} kernels")
    return {
        "prewarm_kernels_per_s": compiled / seconds,
        "prewarm_activations_ms": 1e3 * _prewarm(folder / "activations", ACTIVATIONS)[1],
        "prewarm_sweep_ms": 1e3 * planning,
    }


def costs() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        cold, warm = (output_of("kiln-host-costs", Path(folder) / "cache") for _ in range(2))
        figures = (
            _python_calls() | _sizes_in_a_range() | _cold_prepare() | _cold_peers() | _prewarms(Path(folder))
        )
        for state, run in (("cold", cold), ("warm", warm)):
            figures |= {f"{state}_{name}" if "first_call" in name else name: run[name] for name in run}
    return {name: round(value, 3) for name, value in figures.items()} | {"cores": os.cpu_count() or 1}
