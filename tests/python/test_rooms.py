"""The folders keep to the design in docs/architecture.md."""

import graphlib
import re

from support import ROOT

FOLDERS = ("base", "cache", "runtime", "templates", "tools")
SOURCES = [
    path for name in FOLDERS for path in (ROOT / name).rglob("*") if path.suffix in (".cpp", ".hpp", ".cuh")
]


def folder_of(path):
    return path.parent.relative_to(ROOT).as_posix()


def included_folders():
    graph = {}
    for path in SOURCES:
        roots = (ROOT, ROOT / "templates")
        names = re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
        included = {folder_of(root / name) for root in roots for name in names if (root / name).exists()}
        graph.setdefault(folder_of(path), set()).update(included - {folder_of(path)})
    return graph


def files_with(pattern):
    return {path.relative_to(ROOT).as_posix() for path in SOURCES if re.search(pattern, path.read_text())}


def test_no_folders_include_each_other():
    order = list(graphlib.TopologicalSorter(included_folders()).static_order())
    assert order.index("base") < order.index("runtime/plan") < order.index("runtime/api")


def test_planning_reaches_no_file_and_no_driver():
    graph = included_folders()
    reached = {folder for folder in graph if re.match("runtime/(plan|kernels)", folder)}
    while more := set().union(*(graph[folder] for folder in reached)) - reached:
        reached |= more
    assert "runtime/syntax" in reached
    assert not reached & {"cache", "runtime/compile", "runtime/cuda", "runtime/dispatch"}


def test_a_family_of_kernels_has_one_name_on_both_sides():
    planners = {path.name for path in (ROOT / "runtime/kernels").iterdir() if path.is_dir()}
    templates = {path.name for path in (ROOT / "templates").iterdir()}
    assert planners - {"user"} == templates - {"prelude", "functions", "hopper"}


def test_the_library_reads_the_environment_in_one_place():
    assert {name for name in files_with(r"getenv\(") if not name.startswith("tools/emulator")} == {
        "base/environment.cpp"
    }


def test_no_tool_asks_for_the_kind_of_a_step():
    assert {name for name in files_with(r"[.>]anchor\b|is_pointwise") if name.startswith("tools")} == set()
