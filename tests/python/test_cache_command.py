"""kiln cache, and what it makes of folders that this release did not write."""

import errno
import json
import os
import shutil

import pytest

from caches import backdate, program_of, snapshot
from support import ROOT

WRITING = [["clear"], ["prune", "--cache-limit", "1"], ["verify", "--repair"]]


@pytest.fixture(autouse=True)
def one_kernel_for_each_program(disk):
    """A prewarm adds the general kernel to the one that is asked for, unless they are the same."""
    disk.flags = ["--option", "candidate=99"]


def listed(disk):
    return [entry["program"] for entry in disk.json("cache", "ls")["entries"]]


def programs(*factors):
    return [program_of([factor]) for factor in factors]


def age_all(disk, seconds):
    for entry in disk.json("cache", "ls")["entries"]:
        stamp = os.stat(entry["file"]).st_mtime - seconds
        os.utime(entry["file"], (stamp, stamp))


def room_for(disk, entries):
    return disk.entries()[0].stat().st_size * (2 * entries + 1) // 2


def test_ls_and_stats_describe_the_entries(disk):
    disk.command("run", "--emulate", "y = x * n\n# \x1b[2J\nz = y + s", "x=f16[3]", "s=1.5", "n=i8[3]")
    age_all(disk, 7200)
    disk.prewarm(2)
    prewarmed, called = disk.json("cache", "ls")["entries"]
    assert (prewarmed["prewarmed"], called["prewarmed"]) == (True, False)
    assert (called["dtypes"], called["arch"], called["compiler"]) == (["f16", "i8"], "sm_80", "12.0")
    assert called["name"].startswith("elementwise")
    assert called["size"] == os.path.getsize(called["file"])
    assert {name: called[name] for name in disk.indexed()[0]} in disk.indexed()

    header, _, row = disk.command("cache", "ls").stdout.splitlines()
    assert row.index("y = x * n #  [2J z = y + s") == header.index("PROGRAM")
    assert all(part in row for part in (called["key"], "f16,i8", "2 h ago"))

    assert disk.json("cache", "stats") == {
        "folder": str(disk.folder),
        "entries": 2,
        "prewarmed": 1,
        "bytes": prewarmed["size"] + called["size"],
        "limit_bytes": 1 << 30,
        "temporary_files": 0,
        "index": "intact",
        "layers": [],
    }
    assert "1.5 MiB" in disk.command("cache", "stats", KILN_CACHE_LIMIT="1536k").stdout


def test_prune_takes_the_least_recently_used_first_and_the_prewarmed_last(disk):
    disk.prewarm(2)
    for factor in (3, 4, 5, 6, 4):
        age_all(disk, 10)
        disk.call(factor)
    disk.prewarm(3)  # It is cached already, and only gets its mark.
    assert listed(disk) == programs(3, 4, 6, 5, 2)
    for left in ([3, 4, 6, 2], [3, 4, 2], [3, 2], [3]):
        report = disk.json("cache", "prune", "--cache-limit", str(room_for(disk, len(left))))
        assert (report["removed"], report["entries"]) == (1, len(left))
        assert listed(disk) == programs(*left)
        disk.check_sound(len(left))
    assert len(list(disk.entry_folder.iterdir())) == 2


def test_prune_takes_what_is_old_if_asked(disk):
    disk.prewarm(2)
    age_all(disk, 2 * 86400)
    disk.call(3)
    age_all(disk, 86400 + 60)
    assert disk.json("cache", "prune")["removed"] == 0
    disk.command("cache", "prune", "--older-than", "2")
    assert listed(disk) == programs(3)


def test_a_call_clears_abandoned_files_and_spares_live_ones(disk):
    disk.call(2)
    key = "a" * 32
    files = [disk.folder / "index.json.0123456789abcdef.kiln-draft"]
    files += [
        disk.entry_folder / name
        for name in (f"{key}-13.cubin.0.kiln-draft", f"{key}.lease12", f"{key}-13.prewarmed")
    ]
    for file in files:
        file.touch()
    disk.call(3)
    assert disk.json("cache", "stats")["temporary_files"] == len(files)
    for file in files:
        backdate(file, 90)
    disk.call(4)
    assert not any(file.exists() for file in files)


def test_a_prewarm_that_does_not_fit_fails_and_says_why(disk):
    disk.call(2)
    assert "too small" in disk.prewarm(3, 4, 5, KILN_CACHE_LIMIT=room_for(disk, 2), status=1).stderr
    disk.check_sound(2)


def test_prewarmed_entries_may_fill_the_limit_and_a_call_then_warns(disk):
    disk.prewarm(2)
    disk.env["KILN_CACHE_LIMIT"] = disk.entries()[0].stat().st_size
    disk.prewarm(2)
    [warning] = disk.call(3).warnings
    assert "no room" in warning
    assert listed(disk) == programs(2)


def test_prewarm_copies_from_a_layer(disk, tmp_path):
    disk.call(2)
    disk.prewarm(2, KILN_CACHE_LAYERS=disk.folder.rename(tmp_path / "layer"))
    assert (disk.compiles(), disk.json("cache", "stats")["prewarmed"]) == (1, 1)


def test_a_cache_that_is_still_empty_needs_no_index(disk):
    disk.command("doctor", status=None)
    assert disk.entry_folder.exists()
    disk.command("cache", "verify")


def test_clear_removes_only_its_own_files(disk, tmp_path):
    disk.prewarm(2, 3)
    key = disk.entries()[0].name[:32]
    others = [
        disk.folder / name for name in ("notes.tmp", f"{key}-13.cubin", f"entries-v2.kiln/{key}-13.cubin")
    ]
    others += [
        disk.entry_folder / name
        for name in ("mine.cubin", f"{key}-13.cubin.bak", f"{key}.lease", f"{key}-013.cubin")
    ]
    others.append(tmp_path / "linked")
    for file in others:
        file.parent.mkdir(exist_ok=True)
        file.write_text("kept")
    (disk.entry_folder / f"{key}-99.cubin").symlink_to(tmp_path / "linked")
    assert disk.json("cache", "clear")["removed"] == 3
    disk.check_sound(0)
    assert set(snapshot(disk.folder)) == {disk.index, *others[:-1]}
    assert all(file.read_text() == "kept" for file in others)


def test_a_file_that_will_not_go_is_named(disk):
    disk.call(2, 3)
    stuck = disk.entries()[0]
    done = disk.command(
        "cache", "clear", FAULT=errno.EBUSY, FAULT_CALLS="remove", FAULT_NAME=stuck.name, status=1
    )
    assert f"cannot remove {stuck}" in done.stderr
    disk.check_sound(1)


@pytest.mark.parametrize("index", ['{"version": 1, "pages": []}', '{"version": 7}', "not JSON"])
def test_the_wrong_folder_is_left_as_it_is(disk, index):
    disk.folder.mkdir()
    disk.index.write_text(index)
    (disk.folder / f"{'a' * 32}-13.cubin").write_text("mine")
    (disk.folder / "kernels-v1").mkdir()
    before = snapshot(disk.folder)
    for words in (*WRITING, ["ls"]):
        assert "no cache" in disk.command("cache", *words).stdout
    [warning] = disk.call(2).warnings
    assert "index.json is not Kiln's" in warning
    assert snapshot(disk.folder) == before
    assert not disk.entry_folder.exists()


def test_commands_create_no_folder(disk):
    for words in (*WRITING, ["ls"], ["stats"]):
        done = disk.command("cache", *words, "--json", status=int(words[0] == "verify"))
        assert json.loads(done.stdout)["folder"] == str(disk.folder)
        assert "there is no cache" in done.stderr
    assert not disk.folder.exists()


def test_a_newer_format_is_left_untouched(disk):
    (disk.folder / "entries-v2.kiln").mkdir(parents=True)
    (disk.folder / "entries-v2.kiln" / f"{'a' * 32}-13.cubin").write_text("newer")
    disk.index.write_text('{"format": "kiln-cache", "version": 2, "shards": {"a": 1}}')
    before = snapshot(disk.folder)
    assert [disk.call(2).compiled for _ in range(2)] == [1, 0]
    for words in WRITING:
        assert "newer format" in disk.command("cache", *words, status=1).stderr
    assert disk.json("cache", "stats")["index"] == "newer"
    assert "not checked" in disk.command("cache", "verify").stdout
    disk.command("cache", "clear", FAULT=errno.EACCES, FAULT_CALLS="open", FAULT_NAME="index.json", status=1)
    assert before.items() < snapshot(disk.folder).items()


def test_a_cache_of_format_1_opens_whole(disk):
    shutil.copytree(ROOT / "tests/fixtures/cache-1", disk.folder)
    disk.check_sound(2)
    entries = {entry["arch"]: entry for entry in disk.json("cache", "ls")["entries"]}
    fields = ("name", "program", "dtypes", "compiler", "variant", "prewarmed")
    assert {arch: [entry[field] for field in fields] for arch, entry in entries.items()} == {
        "sm_90": ["elementwise_add_f16", "z = x + y", ["f16", "f16"], "13.0", 13, True],
        "sm_80": ["elementwise_negative_i32", "y = -x", ["i32"], "12.9", 12, False],
    }
    for entry in entries.values():
        [kernel] = disk.json("inspect", entry["key"], "--source", KILN_NVRTC="none")["kernels"]
        assert kernel["registers"] > 0
        assert f"{entry['name']}(const Kernel" in kernel["source"]
    disk.index.unlink()
    disk.command("cache", "verify", "--repair")
    assert disk.indexed() == json.loads((ROOT / "tests/fixtures/cache-1/index.json").read_text())["entries"]


@pytest.mark.parametrize(
    ("words", "variables", "status", "message"),
    [
        (["cache"], {}, 2, "name a command"),
        (["cache", "empty"], {}, 2, "empty"),
        (["cache", "clear", "--cache-dir", ""], {}, 2, "empty"),
        (["cache", "prune", "--cache-limit", "5 gallons"], {}, 2, "5 gallons"),
        (["cache", "prune", "--older-than", "0"], {}, 2, "--older-than"),
        (["cache", "prune"], {"KILN_CACHE_LIMIT": "0"}, 1, "KILN_CACHE_LIMIT"),
        (["cache", "ls", "--cache-dir", __file__], {}, 1, "Not a directory"),
    ],
)
def test_bad_usage_is_named_and_removes_nothing(disk, words, variables, status, message):
    disk.call(2)
    assert message in disk.command(*words, status=status, **variables).stderr
    disk.check_sound(1)
