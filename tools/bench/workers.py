"""Measures rows in worker processes, which compile side by side and take turns at the GPU."""

import multiprocessing
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from bench.workloads import Row

MOST_WORKERS = 14  # Each holds a CUDA context and a row's inputs.

_FORK = multiprocessing.get_context("fork")
_TURN = _FORK.Lock()


def _measure(row: Row) -> tuple[str, dict[str, Any]]:
    from bench import measure

    outcome, result = measure.outcome_of(row, _TURN)
    print(outcome, result, file=sys.stderr, flush=True)
    return outcome, result


def measure_rows(rows: Sequence[Row]) -> dict[str, list[dict[str, Any]]]:
    """Call it before importing PyTorch, which may start CUDA, after which no process may fork."""
    results: dict[str, list[dict[str, Any]]] = {"rows": [], "missing": [], "failed": []}
    with ProcessPoolExecutor(max(1, min(len(rows), os.cpu_count() or 1, MOST_WORKERS)), _FORK) as pool:
        # The rows that are slow to compile go first, so that the others fill the gaps at the GPU.
        jobs = {
            row.name: pool.submit(_measure, row)
            for row in sorted(rows, key=lambda row: not row.has_compiled_peer)
        }
    for row in rows:
        error = jobs[row.name].exception()
        outcome, result = ("failed", {"reason": repr(error)}) if error else jobs[row.name].result()
        results[outcome].append({"name": row.name} | result)
    return results
