"""Every benchmark row's candidates are those in tests/plans, so no change to what a GPU runs goes unseen.

After a change that was meant, tools/renew_plans.sh writes them again, and the diff shows what it did.
"""

import difflib
import itertools
import json
import os

import pytest

from bench import llama, sweep, workloads
from support import BUILD, ROOT, run

ROWS = workloads.read_rows(workloads.OWN_WORKLOADS) + llama.llama_rows() + sweep.sweep_rows()


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("family", sorted({row.family for row in ROWS}))
def test_the_plans_are_as_pinned(family, arch, tmp_path):
    workload = tmp_path / "rows.json"
    workload.write_text(
        json.dumps({"version": 1, "ops": [row.as_op for row in ROWS if row.family == family]})
    )
    plans = run(BUILD / "bin/kiln-print-plans", workload, arch)
    pinned = ROOT / "tests/plans" / arch / f"{family}.txt"
    if "KILN_TEST_RENEW_PLANS" in os.environ:
        pinned.parent.mkdir(exist_ok=True)
        pinned.write_text(plans)
    changes = difflib.unified_diff(pinned.read_text().splitlines(), plans.splitlines(), lineterm="")
    assert not "\n".join(itertools.islice(changes, 40)), "if this was meant, run tools/renew_plans.sh"
