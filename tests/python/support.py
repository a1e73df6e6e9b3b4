"""What several test files share."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import kiln

ROOT = Path(__file__).parents[2]
BUILD = Path(kiln.__file__).parents[2]
EMULATOR = BUILD / "lib" / "libkiln_emulator.so"
IS_FULL = "KILN_TEST_FULL" in os.environ
SKIPPED = 77


def raises(code, message):
    """Like pytest.raises, for a kiln.Error with this code."""
    return pytest.raises(kiln.Error, match=message, check=lambda error: error.code == code)


def run(*command, cwd=None, env=None, status=0):
    """Returns the output. Variables in `env` are added to the environment, or removed where None."""
    variables = {name: str(value) for name, value in (os.environ | (env or {})).items() if value is not None}
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, check=False)
    assert status in (None, done.returncode), f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def git_url_of_working_tree(folder):
    """Commits a copy of the sources in `folder`, so that uncommitted changes are tested too."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "build*", "dist", "__pycache__"))
    run("git", "init", "--initial-branch=main", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "commit",
        "--message=Test",
        cwd=folder,
    )
    return folder.as_uri()
