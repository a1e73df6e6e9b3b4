"""Which NVRTC is chosen, and what kiln doctor says of it. Each search is a new process's."""

import json
import re
import shutil
from pathlib import Path

import pytest

from caches import install
from support import BUILD, EMULATOR, run

# The emulator stands in for a CUDA 12 driver, and a copy of it for an NVRTC 12.
VARIABLES = ["KILN_NVRTC", "LD_PRELOAD", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "LD_LIBRARY_PATH"]
BARE = dict.fromkeys(VARIABLES)


@pytest.fixture
def doctor(tmp_path):
    command = install(tmp_path / "app")

    def examine(*loader, status=0, **variables):
        env = BARE | {"HOME": tmp_path / "home", "KILN_DRIVER": EMULATOR} | variables
        words = [*loader, command, "doctor", "--json", "--cache-dir", tmp_path / "cache"]
        return json.loads(run(*words, env=env, status=status))

    return examine


def place(folder, name="libnvrtc.so.12", library=EMULATOR):
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(library, folder / name))


def older(version):
    folder = BUILD / "nvrtc" / version
    if not folder.is_dir():
        pytest.skip(f"this test needs {folder}")
    return folder


def test_each_place_is_chosen_in_its_turn_and_the_reason_is_given(doctor, tmp_path):
    wheel = "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"
    places = [
        ("in a folder of KILN_NVRTC", place(tmp_path / "named")),
        ("already loaded", place(tmp_path / "torch", "libnvrtc-1a2b3c4d.so.12")),
        ("beside Kiln", place(tmp_path / "app" / "bin")),
        ("from pip, in VIRTUAL_ENV", place(tmp_path / "venv" / wheel)),
        ("from pip, in CONDA_PREFIX", place(tmp_path / "conda" / wheel)),
        ("it is in CONDA_PREFIX", place(tmp_path / "conda" / "lib")),
        ("from pip, in ~/.local", place(tmp_path / "home" / ".local" / wheel)),
        ("in CUDA_HOME", place(tmp_path / "cuda" / "lib64")),
        ("on the loader's path", place(tmp_path / "loader")),
    ]
    variables = {
        "KILN_NVRTC": f"/nowhere:{tmp_path / 'named'}",
        "VIRTUAL_ENV": tmp_path / "venv",
        "CONDA_PREFIX": tmp_path / "conda",
        "CUDA_HOME": tmp_path / "cuda",
        "LD_LIBRARY_PATH": tmp_path / "loader",
    }
    loaded = places[1][1]
    for reason, library in places:
        report = doctor(**variables, LD_PRELOAD=loaded if loaded.exists() else None, status=None)
        if "site-packages" in report["nvrtc"]["detail"] and "matching pair" in report["nvrtc"]["detail"]:
            pytest.skip("the system's Python has an NVRTC 12, which comes before the last two places")
        assert report["nvrtc"]["detail"].startswith(f"{library} (version 12.0)")
        assert reason in report["nvrtc"]["detail"]
        assert report["launch"]["ok"]
        library.unlink()


def test_one_that_is_broken_or_too_new_for_the_driver_is_passed_over(doctor, machine, tmp_path):
    real, version = re.match(r"(\S+) \(version (\S+)\)", machine["nvrtc"]["detail"]).groups()
    if version.startswith("12."):
        pytest.skip("this test needs NVRTC 13")
    first = tmp_path / "first"
    first.mkdir()
    (first / "libnvrtc.so.13").symlink_to(real)
    (first / "libnvrtc.so.12").write_text("not a library")
    good = place(tmp_path / "app" / "lib")
    detail = doctor(KILN_NVRTC=first)["nvrtc"]["detail"]
    assert detail.startswith(str(good.parents[1]))
    assert f"is NVRTC {version}, whose cubins a CUDA 12 driver cannot load" in detail
    assert f"passed over: {first}/libnvrtc.so.12" in detail


def without_the_loaders_cache():
    """The loader itself can run a program with no regard to /etc/ld.so.cache, which is how it finds CUDA."""
    return re.search(r"/\S*/ld-linux\S*", run("ldd", BUILD / "bin" / "kiln")).group(), "--inhibit-cache"


def test_a_private_copy_compiles_with_the_systems_out_of_reach(doctor, machine, tmp_path):
    real, version = re.match(r"(\S+) \(version (\S+)\)", machine["nvrtc"]["detail"]).groups()
    private = tmp_path / "private"
    library = place(private, f"libnvrtc.so.{version.split('.')[0]}", real)
    variables = {"KILN_NVRTC": private, "KILN_DRIVER": "/nowhere/libcuda.so.1", "status": 1}
    builtins = f"libnvrtc-builtins.so.{version}"

    report = doctor(*without_the_loaders_cache(), **variables)
    assert not report["nvrtc"]["ok"]
    assert f"{builtins} is not beside {library}; put it there" in report["nvrtc"]["detail"]

    place(private, builtins, Path(real).with_name(builtins))
    report = doctor(*without_the_loaders_cache(), **variables)
    assert report["nvrtc"]["ok"]
    assert report["nvrtc"]["detail"].startswith(str(library))


def inspect(tmp_path, arch, nvrtc, status=0):
    words = ["y = x + 1", "x=f32[8]", "--arch", arch, "--cache-dir", tmp_path, "--json"]
    return run(
        "sh",
        "-c",
        '"$@" 2>&1',
        "-",
        BUILD / "bin" / "kiln",
        "inspect",
        *words,
        env=BARE | {"KILN_NVRTC": nvrtc},
        status=status,
    )


def test_a_gpu_that_is_too_new_for_one_nvrtc_gets_the_next_or_a_message(tmp_path):
    first, last = older("12.0"), older("12.9")
    message = inspect(tmp_path, "sm_120", first / "libnvrtc.so.12", status=1)
    assert re.search(r"NVRTC 12\.0 .* cannot compile for sm_120.*pip install --upgrade", message)
    for arch, version in (("sm_90", "12.0"), ("sm_120", "12.9")):
        assert json.loads(inspect(tmp_path, arch, f"{first}:{last}"))["kernels"][0]["compiler"] == version


def test_each_failure_comes_with_its_fix(doctor, tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    report = doctor(KILN_DRIVER="/nowhere/libcuda.so.1", KILN_NVRTC="/nowhere/libnvrtc.so", status=1)
    assert not any(part["ok"] for part in report.values())
    assert "Install NVIDIA's driver" in report["driver"]["detail"]
    assert "pip install nvidia-cuda-nvrtc" in report["nvrtc"]["detail"]
    assert "KILN_CACHE_DIR" in report["cache"]["detail"]
