"""What `kiln tune` gains on the rows, which says how good the planners' own choices are."""

import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.host import output_of
from bench.workloads import Row

TEMPLATES = ["elementwise", "tiled", "reduce_rows", "reduce_columns", "row_program", "gemm"]


def gains(rows: Sequence[Row]) -> dict[str, Any]:
    """By the untuned kernel's template: the untuned time over the tuned one."""
    with tempfile.TemporaryDirectory() as folder:
        workload = Path(folder) / "workload.json"
        workload.write_text(json.dumps({"version": 1, "ops": [row.as_op for row in rows]}))
        report = output_of("kiln", "tune", workload, "--cache-dir", Path(folder) / "cache", "--json")
    ratios = defaultdict(list)
    for result in report["results"]:
        kernel = result["candidates"][0]["kernel"]
        for group in ("all", next(filter(kernel.startswith, TEMPLATES), "segments")):
            ratios[group].append(result["untuned_microseconds"] / result["microseconds"])
    return {
        group: {
            "steps": len(values),
            "mean": round(statistics.geometric_mean(values), 4),
            "highest": round(max(values), 4),
        }
        for group, values in ratios.items()
    }
