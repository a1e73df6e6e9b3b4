"""What `kiln tune` gains on the rows, which says how good the planners' own choices are."""

import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.host import output_of
from bench.workloads import ROOT, Row


def _family_of(kernel: str) -> str:
    """A kernel's name starts with that of its template, which lies in its family's folder."""
    templates = [path for path in ROOT.glob("templates/*/*.cuh") if kernel.startswith(path.stem)]
    return max(templates, key=lambda path: len(path.stem)).parent.name


def gains(rows: Sequence[Row]) -> dict[str, Any]:
    """By the untuned kernel's family: the untuned time over the tuned one."""
    with tempfile.TemporaryDirectory() as folder:
        workload = Path(folder) / "workload.json"
        workload.write_text(json.dumps({"version": 1, "ops": [row.as_op for row in rows]}))
        report = output_of("kiln", "tune", workload, "--cache-dir", Path(folder) / "cache", "--json")
    ratios = defaultdict(list)
    for result in report["results"]:
        for group in ("all", _family_of(result["candidates"][0]["kernel"])):
            ratios[group].append(result["untuned_microseconds"] / result["microseconds"])
    return {
        group: {
            "steps": len(values),
            "mean": round(statistics.geometric_mean(values), 4),
            "highest": round(max(values), 4),
        }
        for group, values in ratios.items()
    }
