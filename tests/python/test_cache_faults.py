"""Whatever happens to the cache, a call gives the right result. `Call.finish` checks that."""

import errno
import itertools
import os
import resource
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from caches import COMPILER, Cache, install, snapshot
from support import IS_FULL


def rewrite(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def flip_a_byte(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def make_a_pipe(path):
    path.unlink()
    os.mkfifo(path)


ANY_FILE = {
    "emptied": rewrite(lambda data: b""),
    "truncated": rewrite(lambda data: data[: len(data) // 2]),
    "flipped": rewrite(flip_a_byte),
    "a pipe": make_a_pipe,
    "a terabyte": lambda path: os.truncate(path, 1 << 40),
}
INDEX_ONLY = {
    "missing": Path.unlink,
    "a list": rewrite(lambda data: b"[1, 2]"),
    "other fields": rewrite(lambda data: b'{"version": 1, "entries": 3}'),
    "a wordy version": rewrite(lambda data: b'{"version": "two", "entries": [{"version": 2}]}'),
    "very deep": rewrite(lambda data: b'{"version": ' + b"[" * 300000 + b"]" * 300000 + b"}"),
}


def check_named(disk, path):
    assert str(path) in disk.command("cache", "verify", status=1).stdout
    assert str(path) in [problem["file"] for problem in disk.json("cache", "verify", status=1)["problems"]]


@pytest.mark.parametrize("damage", ANY_FILE | INDEX_ONLY)
def test_a_damaged_index_is_named_and_mended(disk, damage):
    disk.call(2, 3)
    whole = disk.index.read_bytes()
    for mend in (
        lambda: disk.call(2, KILN_NVRTC="none").warnings,
        lambda: disk.command("cache", "verify", "--repair").stderr,
    ):
        (ANY_FILE | INDEX_ONLY)[damage](disk.index)
        check_named(disk, disk.index)
        assert len(disk.json("cache", "ls")["entries"]) == 2
        assert not mend()
        assert disk.index.read_bytes() == whole
    (ANY_FILE | INDEX_ONLY)[damage](disk.index)
    assert not disk.call(4).warnings
    disk.check_sound(3)


@pytest.mark.parametrize("damage", ANY_FILE)
def test_a_damaged_entry_is_named_and_mended_and_never_loaded(disk, damage, is_emulated):
    disk.is_emulated = is_emulated
    disk.call(2)
    [entry] = disk.entries()
    ANY_FILE[damage](entry)
    check_named(disk, entry)
    _, errors = disk.start(2, KILN_NVRTC="none").communicate()
    assert "is damaged" in errors
    call = disk.call(2, 3)
    assert (call.compiled, call.warnings) == (2, [])
    disk.check_sound(2)

    ANY_FILE[damage](entry)
    assert all(problem["repaired"] for problem in disk.json("cache", "verify", "--repair")["problems"])
    disk.check_sound(1)


def test_an_entry_under_the_name_of_another_is_not_taken_for_it(disk):
    disk.call(2, 3)
    shutil.copy(*disk.entries())
    assert disk.call(2, 3).compiled == 1


def test_an_entry_that_is_built_again_is_described_anew(disk):
    disk.command("run", "--emulate", "y = x * 2", "x=f32[4]")
    ANY_FILE["emptied"](*disk.entries())
    disk.command("run", "--emulate", "z = a * 2", "a=f32[4]")
    assert [entry["program"] for entry in disk.indexed()] == ["z = a * 2"]


def test_one_unreadable_file_does_not_stop_the_care_of_the_rest(disk):
    disk.call(2, 3)
    entry = disk.entries()[0]
    for file in (disk.index, entry):
        fault = {"FAULT": errno.EIO, "FAULT_CALLS": "stat read", "FAULT_NAME": file.name}
        assert str(file) in disk.command("cache", "verify", status=1, **fault).stdout
    disk.command("cache", "verify", "--repair", status=1, **fault)
    assert entry.exists()
    assert disk.json("cache", "clear", **fault)["removed"] == 2


def test_a_hit_leaves_the_index_alone_and_a_lookup_does_not_read_it(disk):
    disk.call(2)
    before = snapshot(disk.folder)[disk.index]
    disk.call(2)
    assert snapshot(disk.folder)[disk.index] == before
    # It is checked once, when the runtime closes, which is after the results are printed.
    opened = disk.call(2, FAULT="share", FAULT_CALLS="open").faults
    assert [Path(line).suffix for line in opened] == [".tuning", ".cubin", ".json"]


FAULTS = {name: getattr(errno, name) for name in ("ENOSPC", "EBUSY", "ESTALE", "EIO")}
FAULTS |= {name: name for name in ("vanish", "wipe", "lie")}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_call_survives_a_fault_at_each_step(disk, tmp_path, fault):
    disk.call(2)
    warm = disk.folder.rename(tmp_path / "warm")
    stride = 1 if IS_FULL else 3
    for step in itertools.count(1 + list(FAULTS).index(fault) % stride, stride):
        shutil.rmtree(disk.folder, ignore_errors=True)
        shutil.copytree(warm, disk.folder)
        call = disk.call(2, 3, FAULT=FAULTS[fault], FAULT_AT=step)
        if not call.faults:
            break
        assert len(call.warnings) <= 1
        problems = disk.json("cache", "verify", status=None)["problems"]
        assert all(problem["file"] == str(disk.index) for problem in problems), call.faults
    assert step > 50


@pytest.mark.parametrize("fault", ["EBUSY", "ESTALE"])
def test_a_passing_fault_costs_neither_a_hit_nor_an_entry(disk, fault):
    for calls, compiled in (("rename", 1), ("open", 0), ("read", 0)):
        call = disk.call(2, FAULT=FAULTS[fault], FAULT_CALLS=calls, FAULT_AT=1)
        assert (len(call.faults), call.compiled, call.warnings) == (1, compiled, [])


@pytest.mark.parametrize(
    ("fault", "calls"),
    [("ENOSPC", "write"), ("EDQUOT", "close"), ("EROFS", "mkdir"), ("EBUSY", "rename"), ("ESTALE", "")],
)
def test_a_lasting_fault_warns_once_and_stores_nothing(disk, fault, calls):
    number = getattr(errno, fault)
    [warning] = disk.call(2, 3, FAULT=number, FAULT_CALLS=calls).warnings
    assert os.strerror(number) in warning
    assert str(disk.folder) in warning
    assert not snapshot(disk.folder)


def test_processes_do_not_queue_for_an_entry_that_cannot_be_stored(disk, tmp_path):
    # The first compile takes a second. The others end only if they are all under way at once.
    script = tmp_path / "cxx"
    script.write_text(f"""#!/bin/sh
        echo >>{tmp_path}/begun
        if [ $(wc -l <{tmp_path}/begun) = 1 ]; then sleep 1; else
          timeout 20 sh -c 'until [ $(wc -l <{tmp_path}/begun) -ge 4 ]; do sleep 0.02; done' || exit
        fi
        exec {disk.env["KILN_EMULATOR_CXX"]} "$@"
        """)
    script.chmod(0o755)
    calls = [
        disk.start(2, KILN_EMULATOR_CXX=script, FAULT=errno.ENOSPC, FAULT_CALLS="write") for _ in range(4)
    ]
    assert [call.finish().compiled for call in calls] == [1] * 4


def test_a_relative_folder_in_one_that_has_gone_does_not_stop_a_call(disk, tmp_path):
    (tmp_path / "gone").mkdir()
    options = {"cwd": tmp_path / "gone", "preexec_fn": (tmp_path / "gone").rmdir}
    assert len(disk.call(2, KILN_CACHE_DIR="a/b", options=options).warnings) == 1


def test_a_disk_with_no_room_for_a_file_can_be_cleared(disk):
    disk.call(2)
    disk.command("cache", "clear", FAULT=errno.ENOSPC, FAULT_CALLS="open", FAULT_NAME="clock")
    disk.check_sound(0)


def test_a_limit_on_the_size_of_files_does_not_end_the_process(disk):
    disk.call(2)
    disk.index.unlink()
    done = subprocess.run(
        [disk.kiln, "cache", "prune"],
        env=disk.environment(),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "too large" in done.stderr) == (1, True)


@pytest.mark.parametrize("fault", [errno.ENOLCK, "share"], ids=["refused", "not exclusive"])
def test_processes_race_safely_with_no_working_locks(disk, fault):
    calls = [disk.start(2, 3, FAULT=fault, FAULT_CALLS="open flock", FAULT_NAME=".lease") for _ in range(6)]
    assert not any(call.finish().warnings for call in calls)
    assert any(call.faults for call in calls)
    disk.check_sound(2)


@pytest.mark.parametrize("home", [None, "relative", "absent", "shared"])
def test_with_no_home_of_its_own_a_process_compiles_in_memory(disk, tmp_path, home):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o1777)
    (tmp_path / "relative").mkdir()
    folder = tmp_path / home if home in ("absent", "shared") else home
    unset = {"KILN_CACHE_DIR": None, "XDG_CACHE_HOME": None, "options": {"cwd": tmp_path}}
    [warning] = disk.call(2, 3, HOME=folder, FAULT_HOME="none", **unset).warnings
    assert "KILN_CACHE_DIR" in warning
    assert not list(tmp_path.rglob("entries-v1.kiln"))

    assert not disk.call(2, HOME=folder, FAULT_HOME=tmp_path, **unset).warnings
    assert list(tmp_path.rglob("entries-v1.kiln")) == [tmp_path / ".cache/kiln/entries-v1.kiln"]


def test_a_folder_that_another_user_made_is_no_default(disk, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a folder away")
    (tmp_path / "caches/kiln").mkdir(parents=True)
    os.chown(tmp_path / "caches/kiln", 65534, 65534)
    disk.call(2, KILN_CACHE_DIR=None, XDG_CACHE_HOME=tmp_path / "caches", HOME=tmp_path)
    assert list(tmp_path.rglob("*.kiln")) == [tmp_path / ".cache/kiln/entries-v1.kiln"]


def test_a_new_cache_is_private_and_an_open_one_stays_as_open(disk):
    def modes():
        return {stat.S_IMODE(path.stat().st_mode) for path in (disk.folder, *disk.folder.rglob("*"))}

    disk.call(2, options={"umask": 0})
    assert modes() == {0o700, 0o600}
    shutil.rmtree(disk.folder)
    disk.folder.mkdir()
    disk.folder.chmod(0o777)
    disk.call(2, options={"umask": 0})
    assert modes() == {0o777, 0o775, 0o664}


def test_a_read_only_cache_serves_a_user_who_is_not_root():
    as_user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    # Other users cannot enter pytest's folders, and maybe not the checkout.
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "cxx").write_text(COMPILER)
        disk = Cache(scratch, scratch / "cxx")
        disk.kiln = install(scratch / "kiln")
        subprocess.run(["chmod", "-R", "a+rwx", scratch], check=True)
        disk.call(2)
        disk.index.unlink()
        subprocess.run(["chmod", "-R", "a=rX", disk.folder], check=True)
        before = snapshot(disk.folder)

        hit = disk.call(2, options=as_user)
        assert (hit.compiled, hit.warnings) == (0, [])
        miss = disk.call(2, 3, 4, options=as_user)
        assert (miss.compiled, len(miss.warnings)) == (2, 1)
        assert "Permission denied" in miss.warnings[0]
        assert snapshot(disk.folder) == before


def test_layers_are_read_in_turn_and_never_written(disk, tmp_path):
    disk.call(2, 3)
    lower = disk.folder.rename(tmp_path / "lower")
    upper = shutil.copytree(lower, tmp_path / "upper")
    ANY_FILE["flipped"](next(upper.rglob("*.cubin")))
    (upper / "index.json").unlink()
    before = snapshot(upper) | snapshot(lower)
    disk.env["KILN_CACHE_LAYERS"] = f"{upper}:{lower}"
    assert not disk.call(2, 3, KILN_NVRTC="none").warnings
    assert not disk.folder.exists()
    assert disk.call(2, 3, 4).compiled == 1
    disk.check_sound(1)
    assert [layer["entries"] for layer in disk.json("cache", "stats")["layers"]] == [2, 2]
    disk.command("cache", "clear")
    assert snapshot(upper) | snapshot(lower) == before

    [warning] = disk.call(2, KILN_CACHE_LAYERS=f"{tmp_path}/typo:{lower}").warnings
    assert "typo" in warning
