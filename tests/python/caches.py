"""Real processes on one cache folder, for the tests of the cache."""

import json
import os
import shutil
import subprocess
import time

from support import BUILD

KILN = BUILD / "bin" / "kiln"
FAULTY_DISK = BUILD / "lib" / "libkiln_faulty_disk.so"

# The emulator's compiler. It logs each call, waits while a file says so, and then reuses an earlier result,
# so that a process spends its time in the cache.
COMPILER = """#!/bin/sh
for word; do source=$flag flag=$object object=$word; done
echo $PPID >>"$COMPILES"
while [ -e "$HOLD" ]; do sleep 0.02; done
known=$0.$(md5sum <"$source" | head -c 32)
[ -e "$known" ] && exec cp "$known" "$object"
c++ "$@" && cp "$object" "$known.$$" && mv "$known.$$" "$known"
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def backdate(path, seconds):
    then = time.time() - seconds
    os.utime(path, (then, then))


def snapshot(folder):
    """Changes if any file under `folder` is added, removed, replaced, written or touched."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def install(folder):
    """Returns a copy of the command."""
    for file in ("bin/kiln", "lib/libkiln_emulator.so"):
        (folder / file).parent.mkdir(parents=True)
        shutil.copy(BUILD / file, folder / file)
    return folder / "bin" / "kiln"


def program_of(factors):
    """It has one kernel for each factor, since statements of different lengths do not merge. Its positions
    need 64 bits, as those of a general kernel have.
    """
    return "; ".join(
        f"y{factor} = (arange(2**32, 2**32 + {factor + 4}) - {2**32}) * {factor}.0" for factor in factors
    )


class Call(subprocess.Popen):
    def __init__(self, command, factors, **options):
        self.factors = list(factors)
        super().__init__(
            [*command, program_of(factors)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def finish(self):
        """Checks the results, and notes what was compiled and printed."""
        output, errors = self.communicate(timeout=120)
        assert self.returncode == 0, errors
        report = json.loads(output)
        results = [[float(value) for value in tensor["first"]] for tensor in report["outputs"]]
        assert results == [[i * factor for i in range(6)] for factor in self.factors]
        self.compiled = report["compiled"]
        self.faults = [line for line in errors.splitlines() if line.startswith("fault: ")]
        self.warnings = [line for line in errors.splitlines() if line not in self.faults]
        return self


class Cache:
    def __init__(self, scratch, compiler):
        self.folder = scratch / "cache"
        self.entry_folder = self.folder / "entries-v1.kiln"
        self.index = self.folder / "index.json"
        self.kiln = KILN
        self.is_emulated = True
        self.flags = []  # For each call and prewarm.
        self._compiles = scratch / "compiles"
        self._compiles.touch()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("KILN_CACHE")}
        self.env = inherited | {
            "KILN_CACHE_DIR": self.folder,
            "KILN_EMULATOR_CXX": compiler,
            "KILN_LOG": None,
            "COMPILES": self._compiles,
            "FAULT_ROOT": self.folder,
            "TMPDIR": scratch,
        }

    def environment(self, **variables):
        """A variable that is None is unset."""
        if any(name.startswith("FAULT") for name in variables):
            variables["LD_PRELOAD"] = FAULTY_DISK
        return {name: str(value) for name, value in (self.env | variables).items() if value is not None}

    def start(self, *factors, options=None, **variables):
        command = [self.kiln, "run", "--json", *self.flags, *["--emulate"] * self.is_emulated]
        return Call(command, factors, env=self.environment(**variables), **options or {})

    def call(self, *factors, **keywords):
        return self.start(*factors, **keywords).finish()

    def command(self, *words, status=0, **variables):
        done = subprocess.run(
            [self.kiln, *words],
            env=self.environment(**variables),
            capture_output=True,
            text=True,
            check=False,
        )
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    def json(self, *words, **keywords):
        return json.loads(self.command(*words, "--json", **keywords).stdout)

    def prewarm(self, *factors, **keywords):
        emulator = self.kiln.parents[1] / "lib" / "libkiln_emulator.so"
        return self.command(
            "prewarm", program_of(factors), *self.flags, KILN_DRIVER=emulator, KILN_NVRTC=emulator, **keywords
        )

    def compiles(self):
        """Counted by the emulator's compiler, and not by Kiln."""
        return len(self._compiles.read_text().splitlines())

    def entries(self):
        return sorted(self.entry_folder.glob("*.cubin"))

    def indexed(self):
        return json.loads(self.index.read_text())["entries"]

    def check_sound(self, entries):
        assert self.json("cache", "verify")["intact"] == len(self.indexed()) == entries
