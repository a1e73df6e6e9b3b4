"""Compiling and loading a workload ahead of its calls."""

import atexit
import functools

from kiln import _native
from kiln._call import place
from kiln._engine import Resource, engine, native_resource

# Between these waits, Python can answer Ctrl-C.
_SECONDS_PER_WAIT = 0.1


class Warmup:
    """Work in the background. It goes on if this is dropped, and stops when the interpreter ends."""

    __module__ = "kiln"

    def __init__(self, work: _native.Warmup) -> None:
        self._work = work

    def done(self) -> bool:
        return self._work.ends_within(0)

    def wait(self) -> None:
        """Raises kiln.Error if some kernels could not be had. The others are ready all the same."""
        while not self._work.ends_within(_SECONDS_PER_WAIT):
            pass
        self._work.check()


@functools.cache
def _stop_at_exit() -> None:
    atexit.register(lambda: engine().stop_warming_up())


def _warm_up(workload: Resource, device: int | None, background: bool) -> Warmup:
    warmup = Warmup(engine().warm_up(*native_resource(workload), device))
    _stop_at_exit()
    if not background:
        warmup.wait()
    return warmup


def prewarm(workload: Resource, /, *, background: bool = False) -> Warmup:
    """Compiles a workload, or the one in a bundle, into the cache. It is a path, or else bytes."""
    return _warm_up(workload, None, background)


def preload(workload: Resource, /, *, background: bool = False, device: int | None = None) -> Warmup:
    """Like prewarm, but it loads them onto a GPU, by default the current one."""
    return _warm_up(workload, place(device)[0], background)
