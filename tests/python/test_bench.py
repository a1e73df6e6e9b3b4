"""The benchmark's rows, its reports, and the checks that it makes before timing."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest

from bench import gemm_sweep, llama, program_sweep, report, sweep, workloads
from support import ROOT, run

ROWS = (
    workloads.read_rows(workloads.OWN_WORKLOADS)
    + llama.llama_rows()
    + sweep.sweep_rows()
    + program_sweep.program_sweep_rows()
    + gemm_sweep.gemm_sweep_rows()
)


def bench(*arguments, **keywords):
    path = ":".join(filter(None, sys.path))
    return run(sys.executable, "-m", "bench", *arguments, env={"PYTHONPATH": path}, **keywords)


@pytest.fixture
def published():
    return json.loads(report.PUBLISHED.read_text())


def test_the_docs_are_rendered_from_the_published_results():
    stale = [path for path, text in report.rendered_docs().items() if path.read_text() != text]
    assert stale == [], "run tools/bench.sh --render"


def test_every_row_is_published_or_listed(published):
    names = [row["name"] for key in ("rows", "missing", "failed") for row in published[key]]
    assert sorted(name for name in names if not name.startswith("model-")) == sorted(row.name for row in ROWS)
    assert {"model-decode/1b", "model-decode/8b", "model-prefill/1b", "model-prefill/8b"} <= set(names)
    assert published["seed"] == workloads.SEED
    dots = ElementTree.parse(ROOT / "docs/benchmarks/h100.svg").findall("{*}circle")
    assert len(dots) == sum(
        bool(row["peers_us"]) and not row["name"].startswith("sweep/") for row in published["rows"]
    )


def test_a_run_of_one_family_replaces_it_and_names_its_commit(published):
    rows = [row | {"kiln_us": 1} for row in published["rows"] if row["name"].startswith("map/")]
    run = {"commit": "abc1234", "seed": 99, "rows": rows, "missing": [], "failed": [], "host": {}}
    merged = report.updated(published, run)
    assert [row["name"] for row in merged["rows"]] == [row["name"] for row in published["rows"]]
    assert [row for row in merged["rows"] if row not in published["rows"]] == rows
    assert (merged["seed"], merged["host"]) == (published["seed"], published["host"])
    assert report.tables(merged).count("abc1234") == 1


def test_a_losing_row_is_shown_against_its_best_peer(published):
    row = {"name": "map/slow", "kiln_us": 40, "kiln_no_pdl_us": 41, "floor_us": 8, "bytes": 10**8}
    text = report.tables(published | {"rows": [row | {"peers_us": {"torch": 50, "cupy": 10}}]})
    assert "| slow | 40.0 | 41.0 | 50.0 | 10.0 | **0.25** | 0.20 |" in text


def test_the_summary_counts_losses_and_names_the_best_peers(published):
    peers = [{"torch": 50, "cupy": 10}, {"torch": 160, "cupy": 170}, {"torch": 40}, {}]
    rows = [{"name": f"map/{n}", "kiln_us": 40, "peers_us": times} for n, times in enumerate(peers)]
    text = report.summary(published | {"rows": rows}, "card.md")
    assert "in 1 of these 3 rows" in text
    assert "map (**0.25**)" in text
    assert "(card.md#map) | Pointwise formulas | PyTorch, CuPy | 1 of 3 | **0.25** | 1.00 | 4.00 |" in text


def test_a_drawn_case_with_no_peer_is_listed_but_is_no_loss(published):
    cases = {"lost": {"torch": 20}, "won": {"torch": 80}, "alone": {}}
    rows = [
        {"name": f"program-sweep/{case}", "case": case, "kiln_us": 40, "peers_us": times}
        for case, times in cases.items()
    ]
    text = report.tables(published | {"rows": rows})
    assert "slower than a peer in 1 of 3 cases" in text
    assert re.findall(r"^\| (lost|won|alone) ", text, re.MULTILINE) == ["alone", "lost"]


def test_a_host_cost_that_the_run_lacks_is_shown_as_not_measured(published):
    text = report.tables(published | {"host": {"cores": 16, "run_us": 3.5}})
    assert "| C++: `Runtime::run`, output given | 3.50 µs |" in text
    assert "| C++: `Runtime::assign` | not measured |" in text


def test_the_sweep_has_the_sizes_and_the_variety_that_the_docs_say(published):
    drawn = [row for row in published["rows"] if row["name"].startswith("sweep/")]
    sizes = [row["bytes"] for row in drawn]
    assert len(sizes) == 200
    assert all(8e6 <= size <= 500e6 for size in sizes)
    rows = sweep.sweep_rows()
    assert [row.description for row in rows] == [row["case"] for row in drawn]
    assert sum(bool(row.offsets) for row in rows) > 30
    assert sum(row.tensors["x"][1][-1] % 2 for row in rows) > 30


def test_every_row_uses_all_its_arguments():
    for row in ROWS:
        assert {*row.tensors, *row.scalars} <= set(re.findall(r"\w+", row.program)), row.name


def test_what_a_program_assigns():
    row = workloads.Row("row", "_t = x; q, s = f(_t); w[1:, 0] += q; q = 1", {}, {}, None)
    assert row.assigned == ["q", "s", "w"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"for": {}}, "nothing else"), ({"args": {"x": "f16[M]"}}, "'x' is neither"), ({"fill": "odd"}, "fill")],
)
def test_a_row_that_cannot_be_timed_as_written_is_refused(tmp_path, change, message):
    (tmp_path / "rows.json").write_text(
        json.dumps({"ops": [{"name": "a", "program": "y = 1", "args": {}} | change]})
    )
    with pytest.raises(ValueError, match=message):
        workloads.read_rows(tmp_path / "rows.json")


def test_the_check_catches_one_wrong_element(library):
    torch, data = library("torch"), library("bench.data")
    reference = torch.randn(1000, 100, dtype=torch.float64, device="cuda")
    result = reference.half()
    assert data.error_of(ROWS[0], [result], [reference]) <= 1
    for wrong in (reference[7, 7] + 0.05, float("nan")):
        result[7, 7] = wrong
        assert data.error_of(ROWS[0], [result], [reference]) > 1


def test_a_row_is_measured_and_an_unknown_function_is_missing(library, tmp_path):
    library("torch"), library("cupy")
    arguments = {"a": "f16[64,32]", "b": "f16[32,16]"}
    ops = [
        {"name": f"gemm/{name}", "program": f"c = {name}(a, b)", "args": arguments}
        for name in ("matmul", "nothing")
    ]
    (tmp_path / "rows.json").write_text(json.dumps({"ops": ops}))
    bench("gemm", "--workloads", tmp_path / "rows.json", "--output", tmp_path / "out.json")
    results = json.loads((tmp_path / "out.json").read_text())
    assert [(row["bytes"], list(row["peers_us"])) for row in results["rows"]] == [(7168, ["cublas"])]
    assert [row["name"] for row in results["missing"]] == ["gemm/nothing"]
