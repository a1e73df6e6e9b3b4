"""What release 129f158 wrote still opens, and what was written against it still runs.

The stored kernels go stale when a template or a planner changes, so these tests hold either way.
"""

import json
import os
import shutil
import sys

import pytest

from caches import KILN
from support import BUILD, EMULATOR, ROOT, run

RELEASE = ROOT / "tests/release/129f158"
PROGRAMS = RELEASE / "programs"
ON_EMULATOR = {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR}
TUNING = "d70be0253d8e4cd2923a6ed03dbdbc4b"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A copy of the release's files is the working folder."""
    folder = shutil.copytree(RELEASE / "files", tmp_path / "files")
    monkeypatch.chdir(folder)
    return folder


def stored_tuning(cache):
    return (cache / f"entries-v1.kiln/{TUNING}-0.tuning").read_bytes()


def test_the_cache_opens_whole_and_keeps_its_tuning(files, disk):
    shutil.copytree(files / "cache", disk.folder)
    disk.check_sound(4)
    entries = disk.json("cache", "ls")["entries"]
    fields = ("name", "arch", "format", "compiler", "variant", "prewarmed")
    assert sorted([entry[field] for field in fields] for entry in entries) == [
        ["elementwise_add_f16", "sm_90", "cubin", "13.0", 13, True],
        ["elementwise_add_f16", "sm_90", "cubin", "13.0", 13, True],
        ["elementwise_add_f16", "sm_90", "tuning", "", 0, True],
        ["elementwise_negative_i32", "sm_80", "cubin", "12.9", 12, False],
    ]
    for entry in entries:
        if entry["key"] != TUNING:
            [kernel] = disk.json("inspect", entry["key"], "--source", KILN_NVRTC="none")["kernels"]
            assert kernel["registers"] == entry["figures"]["registers"] > 0
            assert f"{entry['name']}(const Kernel" in kernel["source"]

    disk.index.unlink()
    disk.command("cache", "verify", "--repair")
    assert disk.indexed() == json.loads((files / "cache/index.json").read_text())["entries"]
    disk.call(2)
    disk.command("cache", "prune")
    disk.check_sound(5)
    assert stored_tuning(disk.folder) == stored_tuning(files / "cache")


def test_the_bundle_opens_whole(files, disk):
    summary = disk.json("cache", "import", "app.kiln")
    fields = ("entries", "added", "tunings", "archs", "kiln", "compilers")
    assert [summary[field] for field in fields] == [6, 6, 1, ["sm_90"], "0.1.0", ["13.0"]]
    disk.check_sound(6)
    assert stored_tuning(disk.folder) == stored_tuning(files / "cache")
    assert disk.call(2, KILN_BUNDLE="app.kiln").compiled == 1


@pytest.mark.usefixtures("machine")
def test_the_bundle_serves_or_says_that_it_is_stale_and_is_rebuilt(files, disk):
    bundle, old = files / "app.kiln", files / "app.kiln.old"
    released = bundle.read_bytes()
    # The bundle has the definition's text.
    (files / "softclip.cu").unlink()
    check = disk.command("prewarm", bundle, "--check", status=None)
    is_stale = "is stale" in check.stderr
    assert check.returncode == is_stale, check.stderr

    rebuild = disk.command("prewarm", bundle)
    assert old.exists() or not is_stale
    assert (old if old.exists() else bundle).read_bytes() == released
    assert stored_tuning(files / "cache") in bundle.read_bytes()
    assert "has 1 stale tuning" in rebuild.stderr
    assert "'kiln tune BUNDLE --output BUNDLE' on NVIDIA H100" in rebuild.stderr
    disk.command("prewarm", bundle, "--check", KILN_NVRTC="none")
    steps = disk.json("inspect", bundle)["steps"]
    assert {name for step in steps for name in step["fused"]} == {"add", "softclip", "zero"}


def test_the_workload_is_read(files, disk):
    sources = disk.command("inspect", "workload.json", "--arch", "sm_90", "--source").stdout
    assert all(part in sources for part in ("elementwise_add_f16", "top * tanh(x / top)", "void zero(T* y)"))


def test_the_recording_is_read_and_added_to(files, disk):
    recording = files / "recording.json"
    released = json.loads(recording.read_text())["ops"]
    assert [op.get("program") for op in released] == [
        "y = x * s",
        None,
        "y = softclip(x[n], 30)",
        "y = x + 1",
    ]
    for program in ("y = x * s", "y = x / s"):
        disk.command("run", program, "x=f32[4,8]", "s=0.5", "--emulate", KILN_RECORD=recording)
    *kept, added = json.loads(recording.read_text())["ops"]
    assert (kept, added["program"]) == (released, "y = x / s")
    ops = disk.json("inspect", recording, **ON_EMULATOR)["ops"]
    assert [op["outputs"] for op in ops] == [{"y": "f32[4,8]"}, {"y": "f32[4]"}, {}, {"y": "f32[4,8]"}]


@pytest.fixture
def passes(tmp_path, is_emulated):
    device = ON_EMULATOR if is_emulated else {"KILN_NVRTC": os.environ.get("KILN_NVRTC", BUILD / "lib")}
    env = device | {"KILN_CACHE_DIR": tmp_path / "cache"}
    return lambda *command: run(*command, cwd=tmp_path, env=env).endswith("passed\n")


@pytest.mark.parametrize(("name", "compiler"), [("api.cpp", "c++ -std=c++20"), ("api.c", "cc -std=c11")])
def test_a_compiled_program_builds_and_runs(passes, tmp_path, name, compiler):
    includes = [f"-I{ROOT}/include", f"-I{ROOT}/third_party/dlpack/include"]
    linking = [f"-L{BUILD}/lib", "-lkiln", f"-Wl,-rpath,{BUILD}/lib"]
    run(*compiler.split(), *includes, PROGRAMS / name, *linking, "-o", tmp_path / "program")
    assert passes(tmp_path / "program")


@pytest.mark.parametrize("name", ["api.py", "language.py"])
def test_a_python_program_runs(passes, name):
    assert passes(sys.executable, PROGRAMS / name)


@pytest.mark.usefixtures("machine")
def test_the_commands_run(tmp_path):
    assert run(sys.executable, PROGRAMS / "commands.py", KILN, EMULATOR, cwd=tmp_path) == "passed\n"
