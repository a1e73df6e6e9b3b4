"""Processes that race for a cache, die in it, or find it moved."""

import os
import random
import signal
import sys
import time

import pytest

from caches import backdate, install, program_of, snapshot, wait_until
from support import BUILD, run

# docs/cache.md states 3 s. The rest is for the peer's own compile on a busy machine, and is far below the
# 60 s for which it would wait on a holder that lives.
TAKEOVER_BOUND = 15


def test_16_processes_compile_8_kernels_once_each(disk, is_emulated):
    disk.is_emulated = is_emulated
    orders = [random.Random(seed).sample(range(2, 10), 8) for seed in range(16)]
    calls = [disk.start(*order) for order in orders]
    assert sum(call.finish().compiled for call in calls) == 8
    assert not any(call.warnings for call in calls)
    assert disk.compiles() == (8 if is_emulated else 0)
    disk.check_sound(8)
    assert sorted(disk.entry_folder.iterdir()) == disk.entries()


@pytest.fixture
def holder(disk, tmp_path):
    """A process that is compiling the kernel for 2, and goes on until its `hold` is removed."""
    hold = tmp_path / "hold"
    hold.touch()
    with disk.start(2, HOLD=hold) as call:
        call.hold = hold
        wait_until(disk.compiles)
        yield call
        call.kill()
        hold.unlink(missing_ok=True)


def test_a_peer_waits_out_a_long_compile_but_not_for_another_kernel(disk, holder):
    peer = disk.start(2)
    assert disk.call(3).compiled == 1
    time.sleep(4)  # Longer than a lease lasts if it is not renewed.
    assert peer.poll() is None
    holder.hold.unlink()
    assert (holder.finish().compiled, peer.finish().compiled) == (1, 0)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["SIGKILL", "SIGSTOP"])
def test_one_peer_takes_over_from_a_holder_that_falls_silent(disk, holder, number):
    peers = [disk.start(2) for _ in range(4)]
    holder.send_signal(number)
    start = time.monotonic()
    assert sum(peer.finish().compiled for peer in peers) == 1
    assert time.monotonic() - start < TAKEOVER_BOUND
    if number == signal.SIGSTOP:
        holder.hold.unlink()
        holder.send_signal(signal.SIGCONT)
        assert not holder.finish().warnings
    disk.check_sound(1)
    assert list(disk.entry_folder.iterdir()) == disk.entries()


def test_200_kills_at_random_moments_leave_a_cache_that_serves(disk):
    factors, draw = range(2, 6), random.Random(7)
    disk.call(*factors)
    # With room for three, processes go on storing and evicting.
    disk.env["KILN_CACHE_LIMIT"] = disk.entries()[0].stat().st_size * 7 // 2
    disk.command("cache", "clear")
    start = time.monotonic()
    disk.call(2, 3)
    lifetime = time.monotonic() - start

    kills = 0
    while kills < 200:
        chosen = draw.sample(factors, 2)
        if kills % 2:
            call = disk.start(*chosen)
            time.sleep(draw.uniform(0, lifetime))
            call.kill()
        else:
            # A clock seldom hits the few microseconds between two calls to the file system.
            call = disk.start(*chosen, FAULT="kill", FAULT_AT=draw.randint(1, 150))
        if call.wait() == 0:
            call.finish()
            continue
        assert call.returncode == -signal.SIGKILL, call.communicate()
        call.communicate()
        kills += 1
        problems = disk.json("cache", "verify", status=None)["problems"]
        assert all(problem["problem"].startswith("is out of date") for problem in problems)
        # In place of waiting for each to lapse. Some stay, so that takeovers are interrupted too.
        for lease in disk.entry_folder.glob("*.lease*"):
            backdate(lease, 10) if kills % 10 < 2 else lease.unlink()

    del disk.env["KILN_CACHE_LIMIT"]
    assert not disk.call(*factors).warnings
    assert disk.call(*factors, KILN_NVRTC="none").compiled == 0
    for file in disk.folder.rglob("*"):
        backdate(file, 120)
    disk.command("cache", "prune")
    disk.check_sound(4)
    assert set(snapshot(disk.folder)) == {disk.index, *disk.entries()}


def test_moving_the_cache_or_the_installation_hits(disk, tmp_path):
    disk.call(2)
    disk.env["KILN_CACHE_DIR"] = disk.folder.rename(tmp_path / "moved")
    disk.kiln = install(tmp_path / "elsewhere")
    assert disk.call(2, KILN_NVRTC="none").compiled == 0


@pytest.mark.parametrize(
    ("old", "new", "compiled"),
    [
        (b"Bandwidth comes from loads", b"bandwidth comes from loads", 1),
        (b"constexpr bool is_same = false;", b"constexpr bool is_same =false ;", 1),
        (b"--fmad=false", b"--fmad=true\0", 1),
        (b"Splits take turns", b"splits take turns", 0),
    ],
    ids=["its template", "a header of a header", "a compiler option", "another kernel's template"],
)
def test_a_release_that_differs_misses(disk, tmp_path, old, new, compiled):
    disk.call(2)
    disk.kiln = install(tmp_path / "release")
    program = disk.kiln.read_bytes()
    assert old in program
    disk.kiln.write_bytes(program.replace(old, new))
    assert disk.call(2).compiled == compiled


@pytest.mark.usefixtures("machine")
def test_a_changed_option_or_architecture_misses(disk):
    # Each brings a general kernel too, except that exact_shapes has none of its own.
    variations = [
        (["sm_90"], 2),
        (["sm_89"], 2),
        (["sm_90", "--option", "fast_math=true"], 2),
        (["sm_90", "--option", "exact_shapes=true"], 1),
    ]
    for is_first in (True, False):
        for flags, kernels in variations:
            report = disk.json("prewarm", "y = x * 2", "x=f32[9]", "--arch", *flags)
            assert report["compiled"] == kernels * is_first
    assert sorted(entry["arch"] for entry in disk.indexed()) == ["sm_89"] * 2 + ["sm_90"] * 5


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="this test needs two cores")
def test_a_call_compiles_its_kernels_side_by_side(disk, tmp_path):
    (hold := tmp_path / "hold").touch()
    call = disk.start(2, 3, HOLD=hold)
    wait_until(lambda: disk.compiles() == 2)
    hold.unlink()
    assert call.finish().compiled == 2


def test_python_takes_a_limit_and_layers_and_leaves_a_complete_index(disk, tmp_path):
    disk.call(2)
    layer = disk.folder.rename(tmp_path / "layer")
    limit = next(layer.rglob("*.cubin")).stat().st_size * 3 // 2
    script = f"""if True:
        import kiln
        kiln.configure(cache_limit={limit}, cache_layers=["{layer}"], emulate=True)
        kept = [kiln.eval(program) for program in {[program_of([factor]) for factor in (2, 3, 4)]}]
        print(kiln.counters().compiled, kiln.counters().cached)"""
    assert run(sys.executable, "-c", script, env=disk.env | {"PYTHONPATH": BUILD / "python"}) == "2 1\n"
    disk.check_sound(1)
