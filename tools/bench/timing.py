"""Times work on the GPU, so that neither the host's pace nor L2 counts."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

MOST_LAUNCHES = 64
ROTATED_BYTES = 256 << 20
ROUNDS = 7
ROUND_US = 10_000  # Slow rows get fewer launches.
SWEEP_ROUND_US = 2_000  # Its rows are many.
CYCLES_PER_SECOND = 2e9  # Near enough, since a hold that proves too short is lengthened.


def set_count(bytes_per_set: int) -> int:
    return min(math.ceil(ROTATED_BYTES / max(bytes_per_set, 1)), MOST_LAUNCHES)


class Contender:
    """A function, and the sets of arguments that it rotates through."""

    def __init__(
        self, function: Callable[..., Any], sets: Sequence[dict[str, Any]], round_us: float = ROUND_US
    ) -> None:
        self.function = function
        self.sets = itertools.cycle(enumerate(sets))
        # Keeping its results makes a peer's allocator rotate the outputs too.
        self.results = [None] * len(sets)
        self._queue(len(sets) + 1)
        torch.cuda.synchronize()
        start = time.perf_counter()
        self._queue(1)
        self.host_seconds = time.perf_counter() - start
        self.launches = max(1, min(int(round_us / self.microseconds(1)), MOST_LAUNCHES))

    def _queue(self, launches: int) -> None:
        for index, arguments in itertools.islice(self.sets, launches):
            self.results[index] = self.function(**arguments)

    def microseconds(self, launches: int) -> float:
        """A spinning kernel holds the stream until all the launches are queued."""
        for attempt in range(8):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            hold = (launches * self.host_seconds + 200e-6) * 2**attempt
            torch.cuda._sleep(int(hold * CYCLES_PER_SECOND))
            start.record()
            self._queue(launches)
            end.record()
            was_held = not start.query()
            end.synchronize()
            if was_held:
                return float(1000 * start.elapsed_time(end) / launches)
            # The driver's queue may be full, if each call launches many kernels.
            if attempt > 1 and launches > 1:
                self.launches = launches = launches // 2
        raise RuntimeError("it waits for the GPU, so it cannot be queued")


def race(contenders: dict[str, Contender]) -> dict[str, float]:
    """Each one's median. They take turns, since a hot card slows down."""
    rounds = [
        {name: one.microseconds(one.launches) for name, one in contenders.items()} for _ in range(ROUNDS)
    ]
    return {name: round(statistics.median(times[name] for times in rounds), 3) for name in contenders}


def copy_bytes_per_us() -> float:
    """Read and written, by a copy of 1 GB."""
    source = torch.randn(1 << 28, device="cuda")
    copy = Contender(torch.empty_like(source).copy_, [{"other": source}])
    return float(2 * source.nbytes / race({"copy": copy})["copy"])
