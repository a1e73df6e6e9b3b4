"""Renders results as tables, and keeps the docs' marked parts in step with the published ones."""

import json
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bench.chart import speed_up_chart
from bench.workloads import GEMM_SWEEP, OWN_WORKLOADS, PROGRAM_SWEEP, ROOT, SWEEP, read_rows

PUBLISHED = ROOT / "docs/benchmarks/h100.json"
PEERS = {
    "torch": "PyTorch",
    "compile": "torch.compile",
    "cupy": "CuPy",
    "cub": "CUB",
    "cublas": "cuBLAS",
    "int4": "PyTorch's int4",
    "cudnn": "cuDNN",
    "flash": "FlashAttention-2",
    "flex": "FlexAttention",
}
OWN_TIMES = {"kiln_us": "Kiln", "kiln_no_pdl_us": "Off", "kiln_portable_us": "Portable"}
EFFICIENCY_BYTES = 8e6  # Below this, latency decides and the floor says little.
WORST_CASES = 10
SWEEP_SPEED_UP = 0.9

HEADLINE_ROWS = [
    "reduce/sum-f16-1000x8x2048-axis1",
    "map/sliced-complex-1000000",
    "pack/128x200x128",
    "layout/transpose-f16",
    "row/softmax",
    "gemm-half/bf16-4096x4096x4096-nt",
]

HOST_COSTS = {
    "raw_launch_us": "A raw `cuLaunchKernelEx`",
    "raw_dependent_launch_us": "The same as a dependent launch, which Kiln's are",
    "prepared_launch_us": "C++: `Operation::launch`",
    "run_us": "C++: `Runtime::run`, output given",
    "assign_us": "C++: `Runtime::assign`",
    "python_launch_us": "Python: `Operation.launch` on PyTorch's tensors",
    "python_eval_us": "Python: `kiln.eval` on the same, output given",
    "python_traced_us": "Python: a traced function on the same, output given",
    "torch_add_us": "Python: `torch.add`, output given",
    "cupy_add_us": "Python: `cupy.add`, output given",
    "python_traced_new_us": "Python: a traced function that returns a new tensor of PyTorch's",
    "torch_add_new_us": "Python: `torch.add` that does the same",
    "range_new_size_us": "Python: a launch of three steps at a new size of its range",
    "range_same_size_us": "The same at the size of the launch before",
    "range_prepare_ms": "`prepare` of those for M from 1 to 8,192, with their kernels in memory",
    "warm_first_call_ms": "A program's first call, cached on disk",
    "warm_process_first_call_ms": "The same, as a process's first",
    "cache_20_hit_us": "A hit in a cache of 20 entries",
    "cache_20000_hit_us": "The same with 20,000",
    "cache_20_insertion_us": "An insertion, less the compile, with 20",
    "cache_20000_insertion_us": "The same with 20,000",
    "cache_20_closing_ms": "Closing a runtime that has added a kernel, with 20",
    "cache_20000_closing_ms": "The same with 20,000",
    "cold_first_call_ms": "A program's first call, not cached",
    "cold_process_first_call_ms": "The same, as a process's first",
    "cold_prepare_ms": "`prepare` of a program with 20 kernels that are not cached, on {cores} cores",
    "cold_prepare_slowest_ms": "The slowest of those alone",
    "cold_prepare_sum_ms": "All of them, one after another",
    "bare_nvrtc_ms": "NVRTC alone, on an empty kernel",
    "cupy_cold_ms": "CuPy's first call of that formula, not cached",
    "jiterator_cold_ms": "The same for PyTorch's jiterator",
    "prewarm_kernels_per_s": "`kiln prewarm` on {cores} cores",
    "prewarm_activations_ms": "The same, for all [45 activation programs](../examples/activations.json)",
    "prewarm_sweep_ms": "The same, for a matrix product with M from 1 to 16,384 that is already cached",
}
UNITS = {"us": "µs", "ms": "ms", "s": "kernels a second"}

Results = dict[str, Any]


def path_for(device: str) -> Path:
    """From "NVIDIA H100 80GB HBM3", h100.json."""
    model = re.search(r"\w*\d\w*", device.lower())
    return PUBLISHED.with_stem(model[0] if model else "gpu")


def _figure(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 1000 else 0}f}"


def _ratio(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.2f}" if value >= 1 else f"**{value:.{2 if value < 0.99 else 3}f}**"


def _table(header: Sequence[str], lines: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    rule = ["---" if column < text_columns else "---:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines))


def _speed_up(row: Results) -> float | None:
    return min(row["peers_us"].values()) / row["kiln_us"] if row["peers_us"] else None


def _efficiency(row: Results) -> str:
    is_bound_by_arithmetic = row["name"].startswith(
        ("gemm", "attention-prefill", "attention-formula", "model-prefill")
    )
    is_bound_by_arithmetic &= not row["name"].startswith("gemm-packed/")
    is_bound_by_memory = row["bytes"] >= EFFICIENCY_BYTES and not is_bound_by_arithmetic
    return f"{row['floor_us'] / row['kiln_us']:.2f}" if is_bound_by_memory else ""


def _families(results: Results) -> dict[str, list[Results]]:
    families: dict[str, list[Results]] = {}
    for row in results["rows"]:
        families.setdefault(row["name"].partition("/")[0], []).append(row)
    return families


def _speed_ups(results: Results) -> dict[str, list[float]]:
    """Over the best peer, so without the sweep, which has only one."""
    families = {name: list(filter(None, map(_speed_up, rows))) for name, rows in _families(results).items()}
    return {name: ratios for name, ratios in families.items() if ratios and name != SWEEP}


def _summary(results: Results) -> str:
    lines = [
        [name, str(len(ratios)), *map(_ratio, (min(ratios), statistics.geometric_mean(ratios), max(ratios)))]
        for name, ratios in _speed_ups(results).items()
    ]
    return _table(["Family", "Rows", "Lowest speed-up", "Geometric mean", "Highest"], lines)


def _family_table(rows: Sequence[Results]) -> str:
    peers = [peer for peer in PEERS if any(peer in row["peers_us"] for row in rows)]
    own = [key for key in OWN_TIMES if key in rows[0]]
    lines = [
        [
            row["name"].partition("/")[2] or row["name"],
            *(_figure(row[key]) for key in own),
            *(_figure(row["peers_us"][peer]) if peer in row["peers_us"] else "" for peer in peers),
            _ratio(_speed_up(row)),
            _efficiency(row),
        ]
        for row in rows
    ]
    header = [
        "Row",
        *(OWN_TIMES[key] for key in own),
        *(PEERS[peer] for peer in peers),
        "Speed-up",
        "Efficiency",
    ]
    columns = len(header) - (0 if any(map(_efficiency, rows)) else 1)
    notes = [
        f"\n\n{PEERS[peer]} is left out of {row['name']}: {reason}"
        for row in rows
        for peer, reason in row.get("peers_left_out", {}).items()
    ]
    notes += [
        f"\n\nThe relative error of {row['name']} is {errors['kiln']:.1e}, "
        f"and that of {PEERS[peer]} {errors[peer]:.1e}."
        for row in rows
        for peer in ("cublas", "cudnn")
        if (errors := row.get("relative_errors", {})).keys() >= {"kiln", peer}
    ]
    return _table(header[:columns], [line[:columns] for line in lines]) + "".join(notes)


def _sweep_tables(rows: Sequence[Results]) -> str:
    def efficiency(row: Results) -> float:
        return float(row["floor_us"] / row["kiln_us"])

    kinds: dict[str, list[Results]] = {"all": list(rows)}
    for row in rows:
        kinds.setdefault(row["name"].rpartition("-")[2], []).append(row)
    summary = [
        [
            kind,
            str(len(cases)),
            *(_ratio(pick(filter(None, map(_speed_up, cases)))) for pick in (min, statistics.median)),
            *(f"{pick(map(efficiency, cases)):.2f}" for pick in (min, statistics.median)),
        ]
        for kind, cases in kinds.items()
    ]
    ranked = sorted(rows, key=efficiency)
    worst = [
        [row["case"], _figure(row["kiln_us"]), _ratio(_speed_up(row)), f"{efficiency(row):.2f}"]
        for rank, row in enumerate(ranked)
        if rank < WORST_CASES or (_speed_up(row) or 0) < SWEEP_SPEED_UP
    ]
    return "\n\n".join(
        [
            _table(["Kind", "Cases", "Lowest speed-up", "Median", "Lowest efficiency", "Median"], summary),
            f"The {WORST_CASES} least efficient, and any other with a speed-up below {SWEEP_SPEED_UP:.2f}:",
            _table(["Case", "Kiln", "Speed-up", "Efficiency"], worst),
        ]
    )


def _losses_table(rows: Sequence[Results]) -> str:
    peers = [peer for peer in PEERS if any(peer in row["peers_us"] for row in rows)]
    losing = sorted((row for row in rows if (_speed_up(row) or 0) < 1), key=lambda row: _speed_up(row) or 0)
    lines = [
        [
            row["case"],
            _figure(row["kiln_us"]),
            *(_figure(row["peers_us"][peer]) if peer in row["peers_us"] else "" for peer in peers),
            _ratio(_speed_up(row)),
        ]
        for row in losing
    ]
    table = _table(["Case", "Kiln", *(PEERS[peer] for peer in peers), "Speed-up"], lines)
    return f"Kiln is slower than a peer in {len(losing)} of {len(rows)} cases:\n\n{table}"


def _host_cost(host: Results, key: str) -> str:
    """A run may be older than one of the measurements."""
    return f"{_figure(host[key])} {UNITS[key.rpartition('_')[2]]}" if key in host else "not measured"


def _host_table(host: Results) -> str:
    lines = [[label.format(**host), _host_cost(host, key)] for key, label in HOST_COSTS.items()]
    return _table(["What", "Cost"], lines)


def _tuning_table(groups: Results) -> str:
    lines = [
        [name, str(group["steps"]), f"{group['mean']:.3f}", f"{group['highest']:.2f}"]
        for name, group in groups.items()
    ]
    return _table(["Kernels", "Steps", "Untuned over tuned time, geometric mean", "Highest"], lines)


def updated(published: Results, run: Results) -> Results:
    """With what the run has measured in place of the same. `commits` says where each part was measured."""
    names = {row["name"] for row in run["rows"] + run["missing"] + run["failed"]}
    lists = {
        key: [row for row in published[key] if row["name"] not in names] + run[key]
        for key in ("rows", "missing", "failed")
    }
    order = list(_families(published) | _families(run))
    lists["rows"].sort(key=lambda row: order.index(row["name"].partition("/")[0]))
    sections = {key: run[key] for key in ("tuning", "host") if run.get(key)}
    commits = _commits(published) | _commits(run)
    seed = {"seed": run["seed"]} if _families(run).keys() & {PROGRAM_SWEEP, GEMM_SWEEP} else {}
    return published | lists | sections | seed | {"commits": commits}


def _commits(results: Results) -> dict[str, str]:
    parts = [*_families(results), *(key for key in ("tuning", "host") if results.get(key))]
    return {part: results.get("commits", {}).get(part, results["commit"]) for part in parts}


def tables(results: Results) -> str:
    software = ", ".join(f"{name} {version}" for name, version in results["software"].items())
    parts = [
        f"Measured on an {results['device']}, with {software}. "
        f"A large copy moved {results['copy_bytes_per_us'] / 1e6:.2f} TB/s."
        + (f" Programs and products were drawn from the seed {results['seed']}." if "seed" in results else "")
    ]
    commits = _commits(results)
    if _speed_ups(results):
        parts.append(_summary(results))
    for name, rows in _families(results).items():
        table_of = {SWEEP: _sweep_tables, PROGRAM_SWEEP: _losses_table, GEMM_SWEEP: _losses_table}.get(
            name, _family_table
        )
        parts.append(f"### {name}\n\nAt commit `{commits[name]}`.\n\n{table_of(rows)}")
    for key, title in (("failed", "Rows that failed"), ("missing", "Rows that Kiln cannot run")):
        if results[key]:
            lines = [
                [row["name"], re.sub(r"^line \d+, column \d+: | \('.*|; the dtypes.*", "", row["reason"])]
                for row in results[key]
            ]
            parts.append(f"### {title}\n\n{_table(['Row', 'Why'], lines, text_columns=2)}")
    if results.get("tuning"):
        parts.append(f"### Tuning\n\nAt commit `{commits['tuning']}`.\n\n{_tuning_table(results['tuning'])}")
    if results["host"]:
        parts.append(f"### Host costs\n\nAt commit `{commits['host']}`.\n\n{_host_table(results['host'])}")
    return "\n\n".join(parts)


def _headlines(results: Results) -> str:
    defined = {row.name: row for row in read_rows(OWN_WORKLOADS)}
    measured = {row["name"]: row for row in results["rows"]}
    lines = []
    for name in HEADLINE_ROWS:
        dtype, shape = next(iter(defined[name].tensors.values()))
        peer, time = min(measured[name]["peers_us"].items(), key=lambda item: item[1])
        tensor = f"`{dtype}[{','.join(map(str, shape))}]`"
        lines.append(
            [
                f"`{defined[name].program}`",
                tensor,
                PEERS[peer],
                _figure(time),
                _figure(measured[name]["kiln_us"]),
            ]
        )
    return _table(
        ["Program", "First argument", "Best peer", "Its time, µs", "Kiln's, µs"], lines, text_columns=3
    )


def _with_generated(page: Path, text: str) -> str:
    before, start, rest = page.read_text().partition("<!-- generated by tools/bench.sh -->\n")
    _, end, after = rest.partition("\n<!-- end -->")
    if not end:
        raise ValueError(f"{page} has lost the marks around its generated part")
    return before + start + text + end + after


def _page_of(results: Results) -> str:
    introduction = "[Performance](../performance.md) explains the columns and the method."
    return f"# {results['device']}\n\n{introduction}\n\n## Results\n\n{tables(results)}\n"


def rendered_docs() -> dict[Path, str]:
    results = json.loads(PUBLISHED.read_text())
    readme, performance = ROOT / "README.md", ROOT / "docs/performance.md"
    other_cards = {
        path.with_suffix(".md"): _page_of(json.loads(path.read_text()))
        for path in PUBLISHED.parent.glob("*.json")
        if path != PUBLISHED
    }
    return other_cards | {
        readme: _with_generated(readme, _headlines(results)),
        performance: _with_generated(performance, tables(results)),
        PUBLISHED.with_suffix(".svg"): speed_up_chart(_speed_ups(results), results["device"]),
    }


def write_docs() -> None:
    for path, text in rendered_docs().items():
        path.write_text(text)
