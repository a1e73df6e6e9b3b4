"""The Python package, built from a git URL and installed in an environment of its own."""

import json
import os
import sys

import pytest

import manual
from support import git_url_of_working_tree, run

pytestmark = pytest.mark.skipif("PIP_NO_INDEX" in os.environ, reason="this test needs a package index")

CLEAN = {"PYTHONPATH": None, "KILN_NVRTC": None, "KILN_DRIVER": None}


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    url = git_url_of_working_tree(folder / "repository")
    run(sys.executable, "-m", "venv", folder / "venv", env=CLEAN)
    pip = folder / "venv/bin/pip"
    # With the build in the usual place, ccache knows its files.
    run(pip, "wheel", "--no-deps", "--config-settings=build-dir=build", f"git+{url}", cwd=folder, env=CLEAN)
    run(pip, "install", f"{next(folder.glob('kiln_jit-*.whl'))}[cu12]", env=CLEAN)
    return folder / "venv"


def test_it_imports_and_runs_outside_the_checkout(venv, tmp_path):
    script = """if True:
        import kiln
        kiln.configure(cache_dir="cache", emulate=True)
        print(kiln.__file__, kiln.eval("y = sum(x)", x=kiln.asarray([1, 2, 3])).item())"""
    file, total = run(venv / "bin/python", "-c", script, cwd=tmp_path, env=CLEAN).split()
    assert file.startswith(str(venv))
    assert total == "6"
    assert len(json.loads((tmp_path / "cache/index.json").read_text())["entries"]) == 1


def test_it_runs_the_readme_s_first_example(venv, tmp_path):
    example = next(block for block in manual.blocks("README.md") if block.language == "python")
    (tmp_path / "example.py").write_text(example.code)
    script = """if True:
        import kiln, runpy
        try:
            kiln.configure(cache_dir="cache")
        except kiln.Error:
            kiln.configure(cache_dir="cache", emulate=True)
        runpy.run_path("example.py")"""
    printed = run(venv / "bin/python", "-c", script, cwd=tmp_path, env=CLEAN).splitlines()
    assert printed == example.promised_prints != []


def test_it_carries_its_types_and_nothing_outside_the_package(venv):
    files = run(venv / "bin/pip", "show", "--files", "kiln-jit", env=CLEAN).partition("Files:")[2].split()
    assert {"kiln/py.typed", "kiln/_native.pyi"} <= set(files)
    assert [file for file in files if not file.startswith(("kiln/", "kiln_jit-"))] == ["../../../bin/kiln"]


def test_the_command_runs_with_its_exit_status(venv, tmp_path):
    command = [venv / "bin/kiln", "run", "--emulate", "--cache-dir", tmp_path]
    assert "= 42" in run(*command, "y = s * 2", "s=21", env=CLEAN)
    run(*command, "--no-such-flag", env=CLEAN, status=2)


def test_the_extra_brings_an_nvrtc_that_is_found_unaided(venv, tmp_path):
    # An NVRTC of a later major version would be preferred, so the driver that counts here is CUDA 12's.
    env = CLEAN | {"KILN_DRIVER": next(venv.rglob("libkiln_emulator.so")), "KILN_CACHE_DIR": tmp_path}
    report = json.loads(run(venv / "bin/kiln", "doctor", "--json", env=env, status=1))
    assert f"the compiler {venv}" in report["nvrtc"]["detail"]
    script = "import kiln\ntry: kiln.eval('y = 1')\nexcept kiln.Error as error: print(error)"
    assert f"the compiler {venv}" in run(venv / "bin/python", "-c", script, cwd=tmp_path, env=env)
