"""Kernels run on the GPU if there is one, and else on the emulator, with a cache of this process's own."""

import json
import os
import shutil
import tempfile

import pytest

import kiln
from support import BUILD, SKIPPED, run

pytest.register_assert_rewrite("caches")
from caches import COMPILER, KILN, Cache  # noqa: E402


def pytest_configure(config):
    # Copies of the sources then get the same relative paths as the checkout, and the system's headers none.
    os.environ["CCACHE_BASEDIR"] = tempfile.gettempdir()
    cache = tempfile.mkdtemp(prefix="kiln-cache-")
    config.add_cleanup(lambda: shutil.rmtree(cache))
    try:
        kiln.configure(cache_dir=cache)
        config.is_emulated = False
    except kiln.Error:
        kiln.configure(cache_dir=cache, emulate=True)
        config.is_emulated = True


def pytest_sessionfinish(session, exitstatus):
    # For CTest, which reports whole files. tools/test.sh lists the single cases that were skipped.
    outcomes = session.config.pluginmanager.getplugin("terminalreporter").stats
    if exitstatus == pytest.ExitCode.OK and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = SKIPPED


@pytest.fixture(scope="session")
def is_emulated(pytestconfig):
    return pytestconfig.is_emulated


@pytest.fixture(scope="session")
def library(is_emulated):
    """Imports a library that needs a GPU, or skips the test."""
    if is_emulated:
        pytest.skip("this test needs a GPU")
    return pytest.importorskip


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """The report of kiln doctor. Without the real NVRTC, it skips the test."""
    folder = tmp_path_factory.mktemp("doctor")
    report = json.loads(run(KILN, "doctor", "--json", "--cache-dir", folder, status=None))
    if not report["nvrtc"]["ok"]:
        pytest.skip("this test needs the real NVRTC")
    return report


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """Kiln, installed in one place and then moved."""
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved")


@pytest.fixture(scope="session")
def logging_compiler(tmp_path_factory):
    script = tmp_path_factory.mktemp("compiler") / "cxx"
    script.write_text(COMPILER)
    script.chmod(0o755)
    return script


@pytest.fixture
def disk(tmp_path, logging_compiler):
    """An empty cache, whose processes run on the emulator."""
    return Cache(tmp_path, logging_compiler)
