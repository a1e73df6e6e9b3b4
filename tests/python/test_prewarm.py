"""The commands that prewarm, export and import, and recordings by real processes, on the emulator."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time

import pytest

from caches import install, program_of, snapshot, wait_until
from support import BUILD, EMULATOR, ROOT, run

KERNEL = "elementwise_subtract_multiply_f32"


@pytest.fixture
def shop(disk, tmp_path, monkeypatch):
    """Its commands run in a folder that has a workload of two programs, and so of four kernels."""
    disk.env |= {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR, "PYTHONPATH": BUILD / "python"}
    monkeypatch.chdir(tmp_path)
    write_workload(tmp_path / "w.json", *({"program": program_of([factor])} for factor in (2, 3)))
    return disk


def write_workload(path, *ops):
    path.write_text('{"version": 1, "ops": [\n' + ",\n".join(map(json.dumps, ops)) + "]}")


def counts(compiled, cached, failed):
    return {"compiled": compiled, "cached": cached, "failed": failed}


def start_held(shop, hold, *words, **options):
    hold.touch()
    return subprocess.Popen(
        [shop.kiln, *words], env=shop.environment(HOLD=hold), stdout=subprocess.PIPE, text=True, **options
    )


def test_a_bad_op_is_named_and_the_rest_are_compiled(shop, tmp_path):
    sweep = {"name": "rows", "program": "y = x[2] * 2", "args": {"x": "f32[N]"}, "for": {"N": "1..300"}}
    unused = {"program": "total = 1", "args": {"totl": "i64[]"}}
    write_workload(tmp_path / "bad.json", {"progam": "y = 1"}, sweep, unused)
    done = shop.command("prewarm", "bad.json", "w.json", "--json", "-o", "app.kiln", status=1)
    report = json.loads(done.stdout)
    assert report.pop("error").splitlines() == [
        line.removeprefix("kiln: ") for line in done.stderr.splitlines()
    ]
    assert report == counts(6, 0, 3)
    assert done.stderr.endswith("no bundle was written\n")
    assert (
        "bad.json: op 1 at line 2: unknown field 'progam' in an op (did you mean 'program'?)" in done.stderr
    )
    assert 'bad.json: op 2 "rows" at line 3, with N=1, and 1 more: ' in done.stderr
    assert "does not use the argument 'totl' (did you mean 'total'?)" in done.stderr
    assert not (tmp_path / "app.kiln").exists()


def test_check_lists_what_is_missing_and_compiles_nothing(shop):
    shop.prewarm(2)
    before = shop.compiles()
    done = shop.command("prewarm", "w.json", "--check", status=1)
    assert done.stderr.splitlines() == [
        f"kiln: w.json: op 2 at line 3: the {kind}kernel {KERNEL} for sm_80 is missing"
        for kind in ("", "general ")
    ]
    assert shop.compiles() == before


def test_a_bundle_is_checked_apart_from_the_cache(shop):
    shop.call(2)
    assert "lacks 1 kernels" in shop.command("cache", "export", "app.kiln").stderr
    shop.command("prewarm", "w.json")
    assert shop.json("prewarm", "app.kiln", "--check", status=1) == counts(0, 1, 1)
    shop.command("prewarm", "app.kiln")
    assert shop.json("prewarm", "app.kiln", "--check") == counts(0, 2, 0)
    assert shop.json("prewarm", "w.json", "app.kiln", "--check", status=1) == counts(0, 2, 2)


def test_a_servers_environment_does_not_hinder_its_repair(shop, tmp_path):
    serving = {"KILN_BUNDLE": "app.kiln", "KILN_STRICT": 1, "KILN_RECORD": "calls.json"}
    assert "app.kiln" in shop.json("doctor", status=1, **serving)["launch"]["detail"]
    shop.command("prewarm", "w.json", "-o", "app.kiln", **serving)
    shop.command("doctor", **serving)
    assert not (tmp_path / "calls.json").exists()


def test_a_variable_goes_to_the_ops_that_use_it_and_one_must(shop, tmp_path):
    write_workload(tmp_path / "m.json", {"program": "y = x[2]", "args": {"x": "f32[M]"}, "for": {"M": 8}})
    words = ["prewarm", "w.json", "m.json", "--check", "--for"]
    assert "m.json: op 1 at line 2, with M=2:" in shop.command(*words, "M=2", status=1).stderr
    assert "uses the variable 'm' (did you mean 'M'?)" in shop.command(*words, "m=2", status=2).stderr


def test_ctrl_c_keeps_what_is_done(shop, tmp_path):
    hold = tmp_path / "hold"
    default_signal = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    process = start_held(shop, hold, "prewarm", "w.json", "-j", "2", "--json", **default_signal)
    wait_until(lambda: shop.compiles() == 2)
    process.send_signal(signal.SIGINT)
    hold.unlink()
    assert json.loads(process.communicate(timeout=120)[0]) == counts(2, 0, 0)
    assert process.returncode == -signal.SIGINT
    shop.check_sound(2)
    assert shop.json("prewarm", "w.json") == counts(2, 2, 0)


def test_a_worker_that_dies_costs_one_kernel(shop, tmp_path):
    hold = tmp_path / "hold"
    process = start_held(shop, hold, "prewarm", "w.json", "-j", "1", "--json", stderr=subprocess.PIPE)
    wait_until(lambda: shop.compiles() == 1)
    worker = int((tmp_path / "compiles").read_text())
    assert worker != process.pid
    os.kill(worker, signal.SIGKILL)
    hold.unlink()
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 1
    assert json.loads(output) == counts(3, 0, 1) | {"error": errors.removeprefix("kiln: ").strip()}
    assert f"op 1 at line 2: the kernel {KERNEL} for sm_80 ended its worker: Killed" in errors


def test_only_a_terminal_gets_a_progress_bar(shop):
    assert shop.prewarm(2).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([shop.kiln, "prewarm", "w.json"], env=shop.environment(), stderr=terminal, check=True)
    # A terminal hands its text on in pieces, so a last line marks the end.
    os.write(terminal, b"\n")
    with open(screen, "rb") as lines:
        shown = lines.readline().decode().removesuffix("\r\n")
    os.close(terminal)
    assert f"compiling [{'#' * 15:30}] 1/2" in shown
    assert shown.endswith("\r\033[K")


def test_a_workload_that_is_too_large_is_refused_before_anything_is_planned(shop, tmp_path):
    # To plan the first op would take minutes.
    sweeps = ({"program": "y = n", "args": {"n": "N"}, "for": {"N": f"1..{n}"}} for n in (9_999_999, 2))
    write_workload(tmp_path / "many.json", *sweeps)
    with (tmp_path / "large.json").open("w") as file:
        file.truncate((64 << 20) + 1)
    for name, message in (("many.json", "ten million"), ("large.json", "64 MiB"), ("/dev/zero", "64 MiB")):
        assert message in shop.command("prewarm", "w.json", name, status=1).stderr
    assert not shop.folder.exists()


def test_the_same_content_gives_the_same_bundle(shop, tmp_path):
    shop.command("prewarm", "w.json", "-o", "direct.kiln")
    other = {"KILN_CACHE_DIR": tmp_path / "other"}
    shop.command("prewarm", program_of([3, 5]), **other)
    shop.command("prewarm", "w.json", "-j", "1", **other)
    summary = shop.json("cache", "export", "limited.kiln", "--workload", "w.json", **other)
    assert (summary["entries"], summary["archs"]) == (4, ["sm_80"])
    assert shop.json("cache", "export", "all.kiln", **other)["entries"] == 6
    assert (tmp_path / "direct.kiln").read_bytes() == (tmp_path / "limited.kiln").read_bytes()

    shutil.rmtree(shop.folder)
    assert [shop.json("cache", "import", "all.kiln")["added"] for _ in range(2)] == [6, 0]
    shop.check_sound(6)
    assert shop.json("cache", "stats")["prewarmed"] == 6
    shop.command("cache", "export", "again.kiln")
    assert (tmp_path / "again.kiln").read_bytes() == (tmp_path / "all.kiln").read_bytes()


def test_what_is_refused_changes_nothing(shop, tmp_path):
    shop.command("prewarm", "w.json", "-o", "app.kiln", KILN_CACHE_DIR=tmp_path / "other")
    whole = (tmp_path / "app.kiln").read_bytes()
    (tmp_path / "short.kiln").write_bytes(whole[:-100])
    (tmp_path / "altered.kiln").write_bytes(whole[:-999] + b"!" + whole[-998:])
    write_workload(tmp_path / "empty.json")
    shop.call(2)
    files = {path: contents for path, (contents, *_) in snapshot(tmp_path).items()}
    for words, message in [
        (["cache", "import", "short.kiln"], "truncated or altered"),
        (["cache", "import", "altered.kiln"], "truncated or altered"),
        (["cache", "import", ROOT / "tests/fixtures/outside.kiln"], "'../../outside', which is not an entry"),
        (["cache", "import", "w.json"], "not a bundle"),
        (["cache", "import", "app.kiln", "--cache-limit", "1K"], "the cache's limit is"),
        (["prewarm", "empty.json", "--output", "app.kiln"], "no ops"),
        (["prewarm", "w.json", "--output", "absent/app.kiln"], "cannot write absent/app.kiln: No such file"),
        (["prewarm", "altered.kiln"], "truncated or altered"),
        (["cache", "export", "w.json"], "w.json is not a bundle, and was left as it is"),
        (["prewarm", "w.json", "--output", "w.json"], "w.json is not a bundle, and was left as it is"),
        (["cache", "export", "app.kiln", "--workload", "w.json"], "lacks 3 of the workload's kernels"),
        (["cache", "export", "app.kiln", "--arch", "sm_90"], "no kernels for sm_90"),
    ]:
        assert message in shop.command(*words, status=1).stderr
    assert {path: contents for path, (contents, *_) in snapshot(tmp_path).items()} == files


def test_after_an_upgrade_a_bundle_is_stale_and_can_be_rebuilt(shop, tmp_path):
    bundle = tmp_path / "app.kiln"
    shop.command("prewarm", "w.json", "-o", bundle)
    old = bundle.read_bytes()
    serving = {"KILN_BUNDLE": bundle, "KILN_CACHE_DIR": tmp_path / "empty", "KILN_STRICT": 1}
    assert shop.call(3, **serving).warnings == []
    assert shop.json("prewarm", bundle, KILN_CACHE_DIR=tmp_path / "new") == counts(0, 4, 0)
    assert not (tmp_path / "app.kiln.old").exists()

    shop.kiln = install(tmp_path / "release")
    shop.kiln.write_bytes(shop.kiln.read_bytes().replace(b"over any strides", b"Over any strides"))
    first_line = shop.command("run", program_of([3]), status=1, **serving).stderr.splitlines()[0]
    assert "app.kiln is stale" in first_line
    assert "is stale" in shop.command("prewarm", bundle, "--check", status=1).stderr
    assert shop.json("prewarm", bundle) == counts(4, 0, 0)
    assert (tmp_path / "app.kiln.old").read_bytes() == old
    assert shop.call(3, **serving).warnings == []
    assert "left out 4 kernels" in shop.command("cache", "export", "current.kiln").stderr


# Stands before the emulator, and says that it is another version.
OTHER_VERSION = """
#include <stdlib.h>
int nvrtcVersion(int* major, int* minor) { *major = 12; *minor = atoi(getenv("MINOR")); return 0; }
"""


@pytest.fixture
def upgradable(shop, tmp_path):
    """MINOR chooses the compiler's version. The bundle old.kiln and the cache are from 12.9."""
    (tmp_path / "version.c").write_text(OTHER_VERSION)
    run("cc", "-shared", "-fPIC", "-Wl,--no-as-needed", "version.c", EMULATOR, "-o", "version.so")
    shop.env |= {"KILN_NVRTC": tmp_path / "version.so", "MINOR": 9}
    shop.command("prewarm", "w.json", "-o", "old.kiln")
    return shop


def compilers_in(shop):
    return {entry["compiler"] for entry in shop.indexed()}


def test_a_newer_compiler_builds_again_and_an_older_one_does_not(upgradable, tmp_path):
    shop = upgradable
    assert (
        "4 kernels are from an older NVRTC (12.9)"
        in shop.json("doctor", MINOR=10, status=None)["cache"]["detail"]
    )
    shop.command("cache", "clear")
    shop.command("cache", "import", "old.kiln")
    assert shop.json("run", program_of([2]), MINOR=10)["compiled"] == 0
    for variables in ({"MINOR": 8}, {"MINOR": 9}, {"KILN_NVRTC": "none"}):
        assert shop.json("prewarm", "w.json", **variables) == counts(0, 4, 0)
    assert shop.json("prewarm", "w.json", "--check", MINOR=10) == counts(0, 4, 0)

    assert shop.json("prewarm", "w.json", MINOR=10) == counts(4, 0, 0)
    assert shop.json("cache", "import", "old.kiln")["added"] == 0
    assert compilers_in(shop) == {"12.10"}
    assert "older" not in shop.json("doctor", MINOR=10)["cache"]["detail"]

    other = {"KILN_CACHE_DIR": tmp_path / "other"}
    shop.command("cache", "import", "old.kiln", **other)
    shop.command("prewarm", "old.kiln", MINOR=10, KILN_CACHE_DIR=tmp_path / "empty")
    summary = shop.json("cache", "import", "old.kiln", **other)
    assert (summary["compilers"], summary["added"]) == (["12.10"], 4)


def test_the_library_builds_again_in_a_prewarm_alone(upgradable):
    script = """if True:
        import kiln
        for warm_up in (kiln.preload, kiln.prewarm, kiln.prewarm):
            warm_up("w.json")
            print(kiln.counters().compiled)"""
    env = upgradable.env | {"MINOR": 10}
    assert run(sys.executable, "-c", script, env=env | {"KILN_STRICT": 1}).split() == ["0", "0", "0"]
    assert run(sys.executable, "-c", script, env=env).split() == ["0", "4", "4"]
    assert {entry["compiler"] for entry in upgradable.json("cache", "ls")["entries"]} == {"12.10"}


def test_a_full_recording_counts_every_call_that_it_lacks(shop, tmp_path):
    script = """if True:
        import kiln
        kiln.configure(record="calls.json")
        for n in [*range(100), *range(100)]:
            kiln.prepare(f"y = 1  # {n:60000}")"""
    filler = json.dumps({"program": "#" * ((64 << 20) - 200_000)}, separators=(",", ":"))
    (tmp_path / "calls.json").write_text(f'{{"version": 1, "ops": [\n{filler}\n]}}\n')
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=shop.environment(), capture_output=True, text=True, check=True)
    assert len(json.loads((tmp_path / "calls.json").read_text())["ops"]) == 1 + 3
    assert "kiln: 97 calls are missing" in done.stderr


RANK = """if True:
    import itertools, sys, kiln
    kiln.configure(record="calls.json", strict=True, emulate=True)
    for n in itertools.count():
        for length in (n, 1_000_000 * int(sys.argv[1]) + n):
            try:
                kiln.prepare("y = sum(x) * s", x=kiln.Spec("f32", [length]), s=0.5 + n)
            except kiln.Error:
                print(length, flush=True)"""


def test_ranks_that_are_killed_leave_one_whole_recording(shop, tmp_path):
    logs = [tmp_path / f"rank{rank}" for rank in range(1, 5)]
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", RANK, log.name[-1]], env=shop.environment(), stdout=log.open("w")
        )
        for log in logs
    ]
    try:
        wait_until(lambda: all(log.stat().st_size > 1000 for log in logs))
    finally:
        for rank in ranks:
            time.sleep(0.01)
            rank.kill()
            rank.wait()
    # A write that spans two pages can be cut between them, and the next runtime mends that.
    shop.command("run", "y = 1", KILN_RECORD="calls.json", KILN_STRICT=1, status=1)
    *ops, last = json.loads((tmp_path / "calls.json").read_text())["ops"]
    recorded = [op["args"]["x"] for op in ops]
    assert last["program"] == "y = 1"
    assert len(recorded) == len(set(recorded))
    assert set(recorded) >= {f"f32[{length}]" for log in logs for length in log.read_text().split()}


def test_python_warms_up_logs_and_ends_quietly_with_work_left(shop, tmp_path):
    shop.command("prewarm", "w.json", "-o", "app.kiln", KILN_CACHE_DIR=tmp_path / "other")
    endless = {
        "program": "y = arange(n)",
        "args": {"n": "N"},
        "for": {"N": "1..500"},
        "options": {"exact_shapes": True},
    }
    write_workload(tmp_path / "endless.json", endless)
    script = """if True:
        import pathlib, time, kiln
        bundle, messages = pathlib.Path("app.kiln").read_bytes(), []
        kiln.configure(bundles=[bundle], log=lambda *message: messages.append(message), emulate=True)
        assert kiln.preload(bundle).done()
        expected = kiln.Counters(compiled=0, cached=4, missed=0, fallbacks=0, compile_seconds=0.0)
        assert kiln.counters() == expected
        assert [(level, text[:5]) for level, text in messages] == [("info", "found")] * 4
        failing = kiln.prewarm(b'{"version": 1, "ops": [{"program": "y = q"}]}', background=True)
        try:
            failing.wait()
        except kiln.Error as error:
            print(error.code, messages[-1][0])
        work = kiln.prewarm(pathlib.Path("endless.json"), background=True)
        while kiln.counters().compiled == 0:
            time.sleep(0.01)
        print(work.done())"""
    assert run(sys.executable, "-c", script, env=shop.env) == "name warning\nFalse\n"
    assert len(shop.entries()) < 100


def test_a_child_does_not_wait_for_a_thread_that_its_parent_has(shop, tmp_path):
    script = """if True:
        import os, pathlib, signal, time, kiln
        kiln.configure(emulate=True, fork_safe=True)
        work = kiln.prewarm(b'{"version": 1, "ops": [{"program": "y = 1"}]}', background=True)
        while not pathlib.Path("compiles").read_text():
            time.sleep(0.01)
        if os.fork() == 0:
            signal.alarm(45)
            os.remove("hold")
            kiln.prepare("y = 1")
            print(kiln.counters().cached, flush=True)
            os._exit(0)
        os.wait()
        work.wait()"""
    (tmp_path / "hold").touch()
    assert run(sys.executable, "-c", script, env=shop.env | {"HOLD": tmp_path / "hold"}) == "1\n"
