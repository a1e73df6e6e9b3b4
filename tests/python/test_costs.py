"""kiln-fit-costs, on what `kiln tune` reports."""

import json
import re

from support import BUILD, EMULATOR, ROOT, run


def fit(timings, arch, rounds):
    printed = run(BUILD / "bin/kiln-fit-costs", timings, arch, "--rounds", str(rounds))
    constants = {name: float(value) for name, value in re.findall(r"\.(\w+) = (.+),", printed)}
    return printed, constants


def test_a_card_that_waits_longer_for_its_loads_is_fitted_so(disk, tmp_path):
    report = disk.json("tune", "y = sum(x, 1)", "x=f32[4,3000]", KILN_DRIVER=EMULATOR, KILN_NVRTC=EMULATOR)
    for candidate in report["results"][0]["candidates"]:
        candidate["microseconds"] = 5
    timings = tmp_path / "timings.json"
    timings.write_text(json.dumps(report))
    _, before = fit(timings, "sm_80", 0)
    printed, after = fit(timings, "sm_80", 8)
    assert "over 1 of 1 steps" in printed
    first_error, last_error = map(float, re.findall(r"error ([\d.]+)", printed))
    assert last_error < first_error / 2
    assert after["batch"] > before["batch"]
    assert after["tensor_clocks"] == before["tensor_clocks"]


def test_the_constants_of_an_h100_choose_well_among_its_own_timings():
    printed, _ = fit(ROOT / "tools/costs/h100.json", "sm_90", 0)
    matched, steps = map(int, re.search(r"over (\d+) of (\d+) steps", printed).groups())
    assert matched > 0.9 * steps > 60
    assert float(re.search(r"regret ([\d.]+)%", printed)[1]) < 4
