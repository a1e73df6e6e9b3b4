"""A Python process's memory limit, and its forks."""

import sys

from support import BUILD, run

WORKLOAD = b'{"version": 1, "ops": [{"program": "y = x * 3", "args": {"x": "i32[2]"}}]}'


def output_of(script, folder):
    return run(sys.executable, "-c", script, env={"PYTHONPATH": BUILD / "python", "KILN_CACHE_DIR": folder})


def test_workers_that_are_forked_after_a_prewarm_launch_with_no_compile(is_emulated, tmp_path):
    script = f"""
import multiprocessing, kiln
def work(value):
    before = kiln.counters().compiled
    y = kiln.eval("y = x * 3", x=kiln.asarray([value, 0], "i32"))
    return int(y.numpy()[0]), kiln.counters().compiled - before
kiln.configure(fork_safe=True, emulate={is_emulated})
kiln.prewarm({WORKLOAD!r})
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, [1, 2]), work(3))
"""
    assert output_of(script, tmp_path) == "[(3, 0), (6, 0)] (9, 0)\n"


def test_memory_is_counted_and_limited(is_emulated, tmp_path):
    script = f"""
import kiln
kiln.configure(memory_limit=1000, emulate={is_emulated})
x = kiln.empty(200)
try:
    kiln.empty(100)
except kiln.Error as error:
    print(error.code)
del x
x = kiln.empty(100)
usage = kiln.memory_usage()
print(usage.bytes, usage.peak_bytes, usage.pool_bytes >= usage.bytes)
"""
    assert output_of(script, tmp_path) == "out_of_memory\n400 800 True\n"


def test_without_a_driver_the_error_names_the_emulator(tmp_path):
    script = """
import os, kiln
os.environ["KILN_DRIVER"] = "no-such-driver"
try:
    kiln.zeros(1)
except kiln.Error as error:
    print(error.code, str(error).splitlines()[-1])
"""
    advice = "Without a GPU, call kiln.configure(emulate=True) first."
    assert output_of(script, tmp_path) == f"no_driver {advice}\n"
