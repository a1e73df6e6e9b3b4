"""The benchmark's command line."""

import argparse
import importlib.util
import json
import subprocess
import sys
from pathlib import Path

from bench import report, workers
from bench.gemm_sweep import gemm_sweep_rows
from bench.llama import llama_rows
from bench.program_sweep import program_sweep_rows
from bench.sweep import sweep_rows
from bench.workloads import GEMM_SWEEP, OWN_WORKLOADS, PROGRAM_SWEEP, ROOT, SEED, read_rows

HOST = "host"
TUNING = "tuning"
MODELS = ("model-decode", "model-prefill")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench.sh",
        description="With no name, measures everything into docs/benchmarks, and renders the docs from that.",
    )
    parser.add_argument("names", nargs="*", help=f"families, such as reduce; rows; {HOST}; or {TUNING}")
    parser.add_argument("--workloads", type=Path, default=OWN_WORKLOADS, help="a file of other rows")
    parser.add_argument("--output", type=Path, help="write the results here, and leave the docs alone")
    parser.add_argument("--commit", help="the commit to name in the results, where git cannot tell")
    parser.add_argument("--seed", type=int, default=SEED, help="of program-sweep and gemm-sweep")
    parser.add_argument("--render", action="store_true", help="only render the docs from the stored results")
    parser.add_argument("--publish", type=Path, help="only put these results, of whole families, in the docs")
    return parser.parse_args()


def current_commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    return (
        subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()
        or "unknown"
    )


def main() -> int:
    arguments = parse_arguments()
    if arguments.publish:
        run = json.loads(arguments.publish.read_text())
        path = report.path_for(run["device"])
        merged = report.updated(json.loads(path.read_text()), run) if path.exists() else run
        path.write_text(json.dumps(merged, indent=1) + "\n")
    if arguments.render or arguments.publish:
        report.write_docs()
        return 0
    try:
        rows = read_rows(arguments.workloads)
    except (OSError, ValueError) as error:
        sys.exit(f"{arguments.workloads}: {error}")
    if arguments.workloads == OWN_WORKLOADS:
        rows += (
            llama_rows() + sweep_rows() + program_sweep_rows(arguments.seed) + gemm_sweep_rows(arguments.seed)
        )
    names = set(arguments.names)
    families = dict.fromkeys([*(row.family for row in rows), *MODELS, HOST, TUNING])
    if unknown := names - {*families, *(row.name for row in rows)}:
        sys.exit(f"no family or row is named {', '.join(unknown)}; the families are {', '.join(families)}")
    if absent := [name for name in ("torch", "cupy") if importlib.util.find_spec(name) is None]:
        sys.exit(f"the benchmark needs a GPU, and {' and '.join(absent)} in {sys.executable}")

    chosen = [row for row in rows if not names or names & {row.name, row.family}]
    measured = workers.measure_rows(chosen)
    from bench import measure, models, tuning

    measured["rows"] += models.rows_of([family for family in MODELS if not names or family in names])
    results = {"commit": arguments.commit or current_commit(), "seed": arguments.seed}
    results |= measure.completed(measured, with_host=not names or HOST in names)
    if not names or TUNING in names:
        results[TUNING] = tuning.gains(
            [row for row in chosen or rows if row.family not in (PROGRAM_SWEEP, GEMM_SWEEP)]
        )
    print(report.tables(results))
    is_whole = not names and arguments.workloads == OWN_WORKLOADS and not results["failed"]
    output = arguments.output or (report.path_for(results["device"]) if is_whole else None)
    if output is not None:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(json.dumps(results, indent=1) + "\n")
    if output is not None and output.parent == report.PUBLISHED.parent:
        report.write_docs()
    return 1 if results["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
