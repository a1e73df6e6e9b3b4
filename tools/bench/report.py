"""Renders results as tables, and keeps the docs' marked parts in step with the published ones."""

import json
import re
import statistics
from collections import Counter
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
OWN_TIMES = {
    "kiln_us": "Kiln",
    "kiln_no_pdl_us": "No PDL",
    "kiln_portable_us": "Portable",
    "kiln_invariant_us": "Invariant",
}
EFFICIENCY_BYTES = 8e6  # Below this, latency decides and the floor says little.
WORST_CASES = 10
SWEEP_SPEED_UP = 0.9
WORST_FAMILIES = 5

FAMILIES = {
    "reduce": "Sums and other reductions",
    "map": "Pointwise formulas",
    "layout": "Transposes and permutations",
    "row": "Softmax and norms",
    "pack": "Packing and unpacking segments",
    "grouped": "Activations with segment sums or MX scales",
    "index": "Gathers and indexed writes",
    "program": "Common programs of several operations",
    PROGRAM_SWEEP: "Random programs",
    SWEEP: "Single operations on random shapes",
    "gemm-half": "Large `f16` and `bf16` products",
    "gemm-skinny": "Products with 1 to 128 rows",
    "gemm-odd": "A product with odd extents",
    "gemm-shape": "Products that fit the tiles badly",
    "gemm-llama": "The projections of Llama-3-8B",
    GEMM_SWEEP: "Random products",
    "gemm-tf32": '`f32` products with `precision="tf32"`',
    "gemm-f32": "Exact `f32` products",
    "gemm-split": 'An `f32` product with `precision="split"`',
    "gemm-fp8": "An fp8 product",
    "gemm-dtype": "`f64`, `c64` and `i8` products",
    "gemm-grouped": "`segment_matmul`",
    "gemm-fused": "A product with bias, GELU and residual",
    "gemm-program": "Products fused with other work",
    "gemm-packed": "Quantised weights, few rows",
    "gemm-packed-large": "Quantised weights, 64 rows or more",
    "gemm-scaled": "fp8 products with block scales",
    "attention-prefill": "Attention with many queries",
    "attention-formula": "Attention with custom scores and masks",
    "attention-decode": "Attention with one query",
    "attention-cache": "Attention over paged and ragged caches",
    "scan": "`cumsum`",
    "sort": "`sort` with `argsort`",
    "topk": "`topk`",
    "scatter": "`scatter_add`",
    "histogram": "`bincount`",
    "random": "Normal numbers and dropout",
    "sample": "Sampling tokens",
    "model-decode": "A decoding step of a Llama",
    "model-prefill": "The prefill of a Llama",
}

COLUMNS = """\
Times are in microseconds per launch. [Performance](../performance.md#method) describes the method.

| Column | Meaning |
| --- | --- |
| Kiln | Kiln's time with the default options |
| No PDL | Its time with [dependent launch](../embedding.md#dependent-launch) turned off |
| Portable | Its time with the option `portable`, which runs the kernels that GPUs other than Hopper get |
| Invariant | Its time with the option [`batch_invariant`](../batch-invariance.md) |
| Speed-up | The best peer's time divided by Kiln's. It is bold where Kiln loses. |
| Efficiency | The floor divided by Kiln's time, for rows that are bound by memory and move 8 MB or more. \
The floor is 1.5 µs plus the time that a large copy takes for as many bytes. |"""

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
    "raw_dependent_launch_us": "A raw `cuLaunchKernelEx` with dependent launch, which Kiln uses",
    "prepared_launch_us": "C++: `Operation::launch`",
    "run_us": "C++: `Runtime::run`, output given",
    "assign_us": "C++: `Runtime::assign`",
    "python_launch_us": "Python: `Operation.launch` on PyTorch tensors",
    "python_eval_us": "Python: `kiln.eval` on PyTorch tensors, output given",
    "python_traced_us": "Python: a traced function on PyTorch tensors, output given",
    "torch_add_us": "Python: `torch.add`, output given",
    "cupy_add_us": "Python: `cupy.add`, output given",
    "python_traced_new_us": "Python: a traced function that returns a new PyTorch tensor",
    "torch_add_new_us": "Python: `torch.add` that returns a new tensor",
    "range_new_size_us": "Python: launching a three-step operation at a new size in its range",
    "range_same_size_us": "Python: launching that operation at the same size again",
    "range_prepare_ms": "Preparing that operation for M from 1 to 8,192, with its kernels in memory",
    "warm_first_call_ms": "A program's first call, cached on disk",
    "warm_process_first_call_ms": "A process's first call, cached on disk",
    "cache_20_hit_us": "A hit in a cache of 20 entries",
    "cache_20000_hit_us": "A hit in a cache of 20,000 entries",
    "cache_20_insertion_us": "An insertion into a cache of 20 entries, without the compile",
    "cache_20000_insertion_us": "An insertion into a cache of 20,000 entries, without the compile",
    "cache_20_closing_ms": "Closing a runtime that added a kernel to a cache of 20 entries",
    "cache_20000_closing_ms": "Closing a runtime that added a kernel to a cache of 20,000 entries",
    "cold_first_call_ms": "A program's first call, not cached",
    "cold_process_first_call_ms": "A process's first call, not cached",
    "cold_prepare_ms": "Preparing a program with 20 kernels that are not cached, on {cores} cores",
    "cold_prepare_slowest_ms": "The slowest of those 20 kernels alone",
    "cold_prepare_sum_ms": "All 20 kernels, one after another",
    "bare_nvrtc_ms": "NVRTC alone, on an empty kernel",
    "cupy_cold_ms": "CuPy: a formula's first call, not cached",
    "jiterator_cold_ms": "PyTorch's jiterator: a formula's first call, not cached",
    "prewarm_kernels_per_s": "`kiln prewarm` on {cores} cores",
    "prewarm_activations_ms": "`kiln prewarm` of [45 activation programs](../../examples/activations.json)",
    "prewarm_sweep_ms": "`kiln prewarm` of a matrix product with M from 1 to 16,384, already cached",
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


def _compared(results: Results) -> dict[str, list[Results]]:
    """The rows that have a peer, by family. The sweep is left out, since it runs only PyTorch eager."""
    families = {name: [row for row in rows if row["peers_us"]] for name, rows in _families(results).items()}
    names = [name for name in FAMILIES | families if families.get(name) and name != SWEEP]
    return {name: families[name] for name in names}


def _speed_ups(results: Results) -> dict[str, list[float]]:
    return {name: list(filter(None, map(_speed_up, rows))) for name, rows in _compared(results).items()}


def _best_peer(row: Results) -> str:
    return PEERS[min(row["peers_us"], key=row["peers_us"].get)]


def _lost(ratios: Iterable[float]) -> int:
    return sum(ratio < 1 for ratio in ratios)


def _losses(speed_ups: dict[str, list[float]]) -> str:
    ratios = [ratio for family in speed_ups.values() for ratio in family]
    losing = sorted((min(family), name) for name, family in speed_ups.items() if _lost(family))
    worst = ", ".join(f"{name} ({_ratio(ratio)})" for ratio, name in losing[:WORST_FAMILIES])
    count = f"Kiln is slower than the best peer in {_lost(ratios)} of these {len(ratios)} rows."
    return f"{count} The families with the lowest speed-ups are: {worst}." if losing else count


def summary(results: Results, page: str = "") -> str:
    """Each family beside its best peers, with a link to its table on `page`."""
    speed_ups, compared = _speed_ups(results), _compared(results)
    lines = [
        [
            f"[{name}]({page}#{name})",
            FAMILIES.get(name, ""),
            ", ".join(peer for peer, _ in Counter(map(_best_peer, compared[name])).most_common()),
            f"{_lost(ratios)} of {len(ratios)}",
            *map(_ratio, (min(ratios), statistics.geometric_mean(ratios), max(ratios))),
        ]
        for name, ratios in speed_ups.items()
    ]
    header = ["Family", "What", "Best peers", "Rows lost", "Lowest speed-up", "Geometric mean", "Highest"]
    return f"{_losses(speed_ups)}\n\n{_table(header, lines, text_columns=3)}"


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
        f"- {PEERS[peer]} is left out of {row['name']}: {reason}."
        for row in rows
        for peer, reason in row.get("peers_left_out", {}).items()
    ]
    notes += [
        f"- The relative error in {row['name']} is {errors['kiln']:.1e} for Kiln "
        f"and {errors[peer]:.1e} for {PEERS[peer]}."
        for row in rows
        for peer in ("cublas", "cudnn")
        if (errors := row.get("relative_errors", {})).keys() >= {"kiln", peer}
    ]
    if "kiln_invariant_us" in own:
        cost = statistics.geometric_mean(row["kiln_invariant_us"] / row["kiln_us"] for row in rows) - 1
        notes.append(f"- Batch invariance costs {cost:.1%} in geometric mean.")
    table = _table(header[:columns], [line[:columns] for line in lines])
    return "\n".join([table, "", *notes]).rstrip()


def _sweep_tables(rows: Sequence[Results]) -> str:
    def efficiency(row: Results) -> float:
        return float(row["floor_us"] / row["kiln_us"])

    kinds: dict[str, list[Results]] = {"all": list(rows)}
    for row in rows:
        kinds.setdefault(row["name"].rpartition("-")[2], []).append(row)
    by_kind = [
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
            _table(["Kind", "Cases", "Lowest speed-up", "Median", "Lowest efficiency", "Median"], by_kind),
            f"The {WORST_CASES} least efficient cases, and any with a speed-up below {SWEEP_SPEED_UP:.2f}:",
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
    alone = sum(not row["peers_us"] for row in rows)
    count = f"Kiln is slower than a peer in {len(losing) - alone} of {len(rows)} cases, listed below."
    note = f" The list starts with {alone} more, for which no peer gave a correct result." if alone else ""
    return f"{count}{note}\n\n{table}"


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
    return _table(["Kernels", "Steps", "Untuned time ÷ tuned time, geometric mean", "Highest"], lines)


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
    return published | lists | sections | seed | {"commit": run["commit"], "commits": commits}


def _commits(results: Results) -> dict[str, str]:
    parts = [*_families(results), *(key for key in ("tuning", "host") if results.get(key))]
    return {part: results.get("commits", {}).get(part, results["commit"]) for part in parts}


def tables(results: Results, has_summary: bool = True) -> str:
    software = ", ".join(f"{name} {version}" for name, version in results["software"].items())
    parts = [
        f"Measured on an {results['device']}, with {software}. "
        f"A large copy moved {results['copy_bytes_per_us'] / 1e6:.2f} TB/s."
        + (f" The random programs and products have the seed {results['seed']}." if "seed" in results else "")
    ]
    commits = _commits(results)
    if has_summary and _speed_ups(results):
        parts.append(summary(results))
    for name, rows in _families(results).items():
        table_of = {SWEEP: _sweep_tables, PROGRAM_SWEEP: _losses_table, GEMM_SWEEP: _losses_table}.get(
            name, _family_table
        )
        what = f"{FAMILIES[name]}. " if name in FAMILIES else ""
        parts.append(f"## {name}\n\n{what}Measured at commit `{commits[name]}`.\n\n{table_of(rows)}")
    for key, title in (("failed", "Rows that failed"), ("missing", "Rows that Kiln cannot run")):
        if results[key]:
            lines = [
                [row["name"], re.sub(r"^line \d+, column \d+: | \('.*|; the dtypes.*", "", row["reason"])]
                for row in results[key]
            ]
            parts.append(f"## {title}\n\n{_table(['Row', 'Why'], lines, text_columns=2)}")
    for key, title, table in (("tuning", "Tuning", _tuning_table), ("host", "Host costs", _host_table)):
        if results.get(key):
            parts.append(f"## {title}\n\nMeasured at commit `{commits[key]}`.\n\n{table(results[key])}")
    return "\n\n".join(parts)


def _headlines(results: Results) -> str:
    defined = {row.name: row for row in read_rows(OWN_WORKLOADS)}
    measured = {row["name"]: row for row in results["rows"]}
    lines = []
    for name in HEADLINE_ROWS:
        dtype, shape = next(iter(defined[name].tensors.values()))
        tensor = f"`{dtype}[{','.join(map(str, shape))}]`"
        lines.append(
            [
                f"`{defined[name].program}`",
                tensor,
                _best_peer(measured[name]),
                _figure(min(measured[name]["peers_us"].values())),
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


def _page_of(path: Path) -> str:
    """The published card's summary is in performance.md, and any other card's on its own page."""
    results = json.loads(path.read_text())
    source = f"`tools/bench.sh` generates this page from [{path.name}]({path.name})."
    parts = [
        f"# Results on an {results['device']}",
        f"{source} {COLUMNS}",
        tables(results, path != PUBLISHED),
    ]
    return "\n\n".join(parts) + "\n"


def rendered_docs() -> dict[Path, str]:
    results = json.loads(PUBLISHED.read_text())
    readme, performance = ROOT / "README.md", ROOT / "docs/performance.md"
    pages = {path.with_suffix(".md"): _page_of(path) for path in PUBLISHED.parent.glob("*.json")}
    return pages | {
        readme: _with_generated(readme, _headlines(results)),
        performance: _with_generated(performance, summary(results, f"benchmarks/{PUBLISHED.stem}.md")),
        PUBLISHED.with_suffix(".svg"): speed_up_chart(_speed_ups(results), results["device"]),
    }


def write_docs() -> None:
    for path, text in rendered_docs().items():
        path.write_text(text)
