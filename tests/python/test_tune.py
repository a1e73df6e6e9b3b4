"""kiln tune, and what later calls, prewarms and bundles make of it."""

import json
import shutil

import pytest

from caches import KILN
from support import EMULATOR, run

DOUBLE = ("y = x * 2.0", "x=f32[1000]")
ON_EMULATOR = {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR}

# The emulator's compiler, which first edits the candidate that has 512 threads, or the others.
MEDDLER = """#!/bin/sh
for word; do source=$flag flag=$object object=$word; done
if grep -q 'kThreads = 512' "$source"; then edit='{of_512}'; else edit='{of_others}'; fi
sed -i "$edit" "$source"
exec {compiler} "$@"
"""
SLOW_DOWN = r"s/^  kernel.run();/  for (volatile int i = 0; i < 50000; i = i + 1) {} &/"


def meddle(disk, script, of_512="", of_others=""):
    compiler = disk.env.setdefault("TRUE_COMPILER", disk.env["KILN_EMULATOR_CXX"])
    script.write_text(MEDDLER.format(compiler=compiler, of_512=of_512, of_others=of_others))
    script.chmod(0o755)
    disk.env |= ON_EMULATOR | {"KILN_EMULATOR_CXX": script}


@pytest.fixture
def rigged(disk, tmp_path):
    """The candidate with 512 threads is by far the fastest."""
    meddle(disk, tmp_path / "meddler", of_others=SLOW_DOWN)
    return disk


def tunings(disk):
    return sorted(disk.entry_folder.glob("*.tuning"))


def threads_of(disk, *call, **variables):
    """Of the kernel that a call really runs."""
    log = disk.command("run", *call, KILN_LOG=1, **variables).stderr
    [key] = [line.split(" as ")[1][:32] for line in log.splitlines() if " as " in line]
    source = disk.command("inspect", key, "--source", **variables).stdout
    return int(source.split("kThreads = ")[-1].split(",")[0])


def test_the_winner_serves_later_calls_of_its_class_until_it_is_forgotten(rigged):
    assert threads_of(rigged, *DOUBLE) == 256
    assert "is not tuned" in rigged.command("tune", *DOUBLE, "--check", status=1).stderr
    assert tunings(rigged) == []

    report = rigged.json("tune", "y = x * 2.0", "x=f32[N]", "--for", "N=990..1000")
    [result] = report["results"]
    assert "N=1000" in result["place"]
    assert result["winner"] > 0
    assert report["mean_gain"] > 1.01
    assert result["microseconds"] == min(candidate["microseconds"] for candidate in result["candidates"])
    # The untuned kernel, the winner and the tuning: no loser is kept.
    rigged.check_sound(3)

    assert threads_of(rigged, "doubled = v * 2.0", "v=f32[900]") == 512
    assert threads_of(rigged, "y = x * 2.0", "x=f32[2000]") == 256
    assert "tuned  " in rigged.command("inspect", *DOUBLE).stdout
    assert rigged.json("inspect", tunings(rigged)[0].name[:32])["kernels"][0]["threads"] == 512

    before = tunings(rigged)[0].read_bytes()
    again = rigged.json("tune", *DOUBLE)
    assert (again["tuned"], again["cached"], tunings(rigged)[0].read_bytes()) == (0, 1, before)
    rigged.command("tune", *DOUBLE, "--check")

    tunings(rigged)[0].write_bytes(before.replace(b"winner", b"wonner"))
    damaged = rigged.command("run", *DOUBLE)
    assert "tuning" in damaged.stderr
    assert "checksum" in damaged.stderr
    tunings(rigged)[0].write_bytes(before)

    assert rigged.json("tune", *DOUBLE, "--forget")["forgotten"] == 1
    assert threads_of(rigged, *DOUBLE) == 256
    rigged.check_sound(2)


def test_prewarms_and_bundles_carry_tunings(rigged, tmp_path):
    tuned, prewarmed, exported = (tmp_path / f"{name}.kiln" for name in ("tuned", "prewarmed", "exported"))
    rigged.command("tune", *DOUBLE, "--output", tuned)
    for kernel in rigged.entries():
        kernel.unlink()
    # The winner, the untuned kernel for other cards, and the general one. This needs no GPU.
    counts = rigged.json("prewarm", *DOUBLE, "--arch", "sm_80", "--output", prewarmed, KILN_DRIVER="none")
    assert counts == {"compiled": 3, "cached": 0, "failed": 0}
    assert rigged.json("cache", "export", exported)["tunings"] == 1
    shutil.rmtree(rigged.folder)

    for bundle in (tuned, prewarmed, exported):
        assert threads_of(rigged, *DOUBLE, KILN_BUNDLE=bundle, KILN_STRICT=1, KILN_NO_FALLBACK=1) == 512
        rigged.command("prewarm", bundle, "--check")
    assert "still apply" in rigged.command("tune", *DOUBLE, "--forget", KILN_BUNDLE=tuned, status=1).stderr

    # A rebuild elsewhere keeps them.
    rigged.command("prewarm", tuned, "--output", tmp_path / "rebuilt.kiln")
    assert (tmp_path / "rebuilt.kiln").read_bytes() == tuned.read_bytes()
    rigged.command("cache", "clear")
    assert tunings(rigged) == []
    rigged.command("cache", "import", tuned)
    assert threads_of(rigged, *DOUBLE) == 512


def test_a_bundles_tuning_beats_the_caches_and_is_never_lost_unsaid(rigged, tmp_path):
    bundle, untuned = tmp_path / "tuned.kiln", tmp_path / "untuned.kiln"
    rigged.command("prewarm", *DOUBLE, "--output", untuned)
    rigged.command("tune", *DOUBLE, "--output", bundle)
    rigged.command("tune", untuned, "--check", status=1)
    rigged.command("cache", "clear")
    assert rigged.json("tune", bundle, "--check")["cached"] == rigged.json("tune", bundle)["cached"] == 1

    meddle(rigged, tmp_path / "meddler", of_512=SLOW_DOWN)
    rigged.command("tune", *DOUBLE, "--option", "line_info=true")
    assert threads_of(rigged, *DOUBLE, KILN_STRICT=1, KILN_NO_FALLBACK=1) != 512
    assert threads_of(rigged, *DOUBLE, KILN_BUNDLE=bundle) == 512
    rigged.command("cache", "import", bundle)
    assert threads_of(rigged, *DOUBLE) == 512

    before = bundle.read_bytes()
    tunings(rigged)[0].write_bytes(b"")
    errors = rigged.command("prewarm", *DOUBLE, "--output", bundle).stderr
    assert "is empty, and is ignored" in errors
    assert "loses 1 of its tunings" in errors
    assert (tmp_path / "tuned.kiln.old").read_bytes() == before


@pytest.mark.usefixtures("machine")
def test_the_emulators_tunings_and_kernels_do_not_pass_for_a_gpus(disk, tmp_path):
    bundle = tmp_path / "app.kiln"
    disk.command("tune", *DOUBLE, "--emulate")
    assert (
        "tuning"
        not in disk.command("prewarm", *DOUBLE, "--arch", "sm_80", "--output", bundle).stdout.split(": ")[1]
    )
    assert disk.json("inspect", *DOUBLE, "--arch", "sm_80")["steps"][0]["timings"] == []
    before = bundle.read_bytes()
    assert "loses its kernels for sm_80" in disk.command("tune", bundle, "-o", bundle, "--emulate").stderr
    assert (tmp_path / "app.kiln.old").read_bytes() == before


def test_what_does_not_fit_the_cache_fails_and_a_bad_size_stops_no_other(disk, tmp_path):
    assert "limit" in disk.command("tune", *DOUBLE, "--emulate", "--cache-limit", "2K", status=1).stderr
    call = ("y = x[5] * 2.0", "x=f32[N]", "--for", "N=1,2,9", "--emulate")
    done = disk.command("tune", *call, "--output", tmp_path / "app.kiln", status=1)
    assert "1 tuned, 0 cached, 1 failed" in done.stdout
    assert "no bundle was written" in done.stderr


@pytest.mark.parametrize(
    "fault",
    [r"s/(2\.0)/(2.001)/", r"s/^  kernel.run();/  if (thread_index() != 7) kernel.run();/"],
    ids=["slightly wrong", "partly unwritten"],
)
def test_a_wrong_candidate_is_named_and_nothing_is_stored(disk, tmp_path, fault):
    meddle(disk, tmp_path / "meddler", of_512=fault)
    errors = disk.command("tune", *DOUBLE, status=1).stderr
    assert "twice the threads" in errors
    assert "differ in" in errors
    assert tunings(disk) == []


def test_every_kind_of_step_is_tuned_and_a_bad_op_stops_no_other(tmp_path, is_emulated):
    def tensor(dtype, shape, strides, align):
        return {"dtype": dtype, "shape": shape, "strides": strides, "align": align}

    ops = [
        {
            "program": "x[i] += y",
            "args": {"x": tensor("f16", [9, 6], [-7, 1], 2), "i": "i8[5]", "y": "f16[5,6]"},
        },
        {"program": "y = t[cast(i, i32)]", "args": {"t": "f32[4,4]", "i": tensor("i64", [3, 2], [1, 0], 8)}},
        {"program": "y = x[9]", "args": {"x": "f32[2]"}, "name": "out of range"},
        {"program": "y = (a @ a.T > 0) / sum(a)", "args": {"a": "f64[20,40]"}},
    ]
    if not is_emulated:
        ops += [
            {
                "program": "y = segment_sum(x, n)",
                "args": {"x": "bf16[9000,72]", "n": "i32[50]"},
                "fill": "skewed",
            },
            {
                "program": "y = pack_segments(x, cast(n, i64), 9)",
                "args": {"x": "u8[900,5]", "n": "i32[2000]"},
            },
            {"program": "y = softmax(matmul(a, a.T, precision='tf32'), 0).T", "args": {"a": "f32[300,999]"}},
            {"program": "y = argmax(abs(x), 0); z = var(x)", "args": {"x": "c64[5000,33]"}},
        ]
    workload = tmp_path / "workload.json"
    workload.write_text(json.dumps({"version": 1, "ops": ops}))
    flags = ["--json", "--cache-dir", tmp_path / "cache", *["--emulate"] * is_emulated]
    recording = tmp_path / "calls.json"
    report = json.loads(run(KILN, "tune", workload, *flags, env={"KILN_RECORD": recording}, status=1))
    assert report["failed"] == 1
    assert not recording.exists()
    assert {result["signature"]["program"] for result in report["results"]} == {
        op["program"] for op in ops if "name" not in op
    }
