"""Compiles rows in worker processes, into each library's cache on disk, so that measuring need not."""

import contextlib
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

from bench.workloads import Row

MOST_WORKERS = 14  # Each holds a CUDA context and a row's tensors.


def _compile(row: Row) -> None:
    from bench import measure

    measure.compile_only(row)


@contextlib.contextmanager
def compiling(rows: Sequence[Row]) -> Iterator[None]:
    """Enter it before importing PyTorch, which takes long and may start CUDA, after which none may fork."""
    slow = [row for row in rows if not row.is_bare_product]
    workers = max(1, min(len(slow), os.cpu_count() or 1, MOST_WORKERS))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        jobs = {row.name: pool.submit(_compile, row) for row in slow}
        yield
    for name, job in jobs.items():
        if job.exception() is not None:
            print(f"{name} was not compiled ahead: {job.exception()}", file=sys.stderr)
