"""kiln inspect: its figures, its warnings and its page. None of it needs a GPU."""

import html
import json
import re
import shutil

import pytest

from caches import KILN
from support import EMULATOR, ROOT, run

HOSTILE = "y = x + 1  # </script><img src=x onerror=\"document.title='run'\"><!-- &amp; \x1b[2J"


@pytest.fixture(scope="module")
def inspect(machine, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")

    def command(*words, status=0):
        return run(KILN, "inspect", *words, "--arch", "sm_90", "--cache-dir", cache, status=status)

    return command


def report_of(inspect, *words):
    return json.loads(inspect(*words, "--json"))


def report_in(page):
    text = page.read_text()
    assert text.count("</script>") == 2
    assert not re.search(r"<(img|link)|(src|href)=|@import", text.split("<script")[0])
    return json.loads(re.search(r'type="application/json">([^<]*)</script>', text)[1])


def test_a_product_fits_on_one_screen(inspect):
    call = ("c = relu(a @ w.T + bias)", "a=bf16[4096,2048]", "bias=bf16[8192]", "w=bf16[8192,2048]")
    report = report_of(inspect, *call)
    [step], [kernel] = report["steps"], report["kernels"]
    assert (step["fused"], step["reads"], step["writes"]) == (
        ["matmul", "add", "relu"],
        ["a", "w", "bias"],
        ["c"],
    )
    assert step["bytes"] == 2 * (4096 * 2048 + 8192 * 2048 + 8192 + 4096 * 8192)
    assert step["operations"] == 4096 * 8192 * (2 * 2048 + 2)
    assert (step["bound"], step["warnings"], step["timings"]) == ("arithmetic", [], [])
    assert (kernel["blocks"], kernel["blocks_per_sm"], kernel["occupancy"]) == (
        132,
        1,
        kernel["threads"] / 2048,
    )
    assert kernel["reasons"].keys() <= kernel["constants"].keys()
    assert "kTileM" in kernel["reasons"]

    screen = inspect(*call)
    assert len(screen.splitlines()) <= 24
    assert max(map(len, screen.splitlines())) <= 110
    assert all(
        part in screen for part in (kernel["key"], kernel["name"], "registers", "occupancy", "112.0 MiB")
    )
    assert inspect(kernel["key"]) == screen


@pytest.mark.parametrize(
    ("call", "size", "operations", "bound"),
    [
        (("y = sum(x * x, 1)", "x=f32[4096,1024]"), 4 * 4096 * 1025, 2 * 4096 * 1024, "memory"),
        (("y = x[1:] - x[:-1]", "x=f32[1001]"), 4 * 2001, 1000, "launch"),
        (("y = x[:100] + x[1:101]", "x=f32[9999]"), 4 * 201, 100, "launch"),
        (("y = t[i]", "t=f32[100000,8]", "i=i32[10]"), 40 + 2 * 320, 0, "launch"),
        (("y = unpack_segments(p, n, 30)", "p=f32[10,50,4]", "n=i32[10]"), 40 + 2 * 480, 0, "launch"),
    ],
)
def test_work_counts_each_byte_once(inspect, call, size, operations, bound):
    [step] = report_of(inspect, *call)["steps"]
    assert (step["bytes"], step["operations"], step["bound"]) == (size, operations, bound)


@pytest.mark.parametrize(
    ("call", "warning"),
    [
        (
            ("y = x[1:] * 2", "x=f32[1000001]"),
            "x moves 4 bytes at a time, since it is misaligned: it starts at",
        ),
        (
            ("y = x[:, ::2] * 2", "x=f32[1000,2000]"),
            "x moves 4 bytes at a time, since neighbours .* 2 elements",
        ),
        (("y = z / sum(x)", "x=f32[9000000]", "z=f32[9]"), r"temp1 is a temporary: f32\[\]"),
        (("a = max(x, 0); b = var(x, 1)", "x=f32[900,900]"), "x is read again, .* with step 1"),
        (("y = x * w", "x=f16[4096,4096]", "w=f32[4096]"), "w promotes x from f16 to f32, so y is"),
        (
            ("y = sum(x * w, 1)", "x=f32[64,64]", "w=f64[64]"),
            "x from f32 to f64, so the arithmetic",
        ),
        (("y = (a @ a) * w", "a=f16[512,512]", "w=f32[512]"), "w promotes a computed value from f16 to f32"),
        (("y = cast(x, f32) * w", "x=f16[4096,4096]", "w=f32[4096]"), None),
        (("y[:] = x * w", "x=f16[4096,4096]", "w=f32[4096]", "y=f32[4096,4096]"), None),
        (("q = x @ a; k = x @ a.T", "x=f16[4096,1024]", "a=f16[1024,1024]"), None),
        (("x[:] = x * 2; y = x[::-1] + 1", "x=f32[900,900]"), None),
        (("y = cast(x * w, f16)", "x=f16[4096,4096]", "w=f32[4096]"), None),
        (("y = x * 2", "x=f32[64]", "--option", "candidate=99"), "general kernel"),
        (("y = x * 2", "x=f32[1000001]"), None),
        (("y = cast(x, f16)", "x=f32[1000,3]"), None),
        (("y = sum(x, 1)", "x=f16[1000,4099]"), None),
    ],
)
def test_warnings_name_what_costs_speed_and_nothing_else(inspect, call, warning):
    warnings = [one for step in report_of(inspect, *call)["steps"] for one in step["warnings"]]
    assert len(warnings) == (warning is not None)
    assert all(re.search(warning, one) for one in warnings)


def test_a_product_names_the_operand_that_it_promotes(inspect):
    steps = report_of(inspect, "y = matmul(x, w, 'tf32')", "x=f32[512,4096]", "w=bf16[4096,4096]")["steps"]
    assert "x promotes w from bf16 to f32, so temp1 is" in steps[0]["warnings"][0]


def test_a_programs_floor_counts_each_argument_once(inspect):
    call = ("y = x / sum(x)", "x=f32[9000000]")
    report = report_of(inspect, *call)
    [op], [reduction, division] = report["ops"], report["steps"]
    assert op["bytes"] == 2 * 4 * 9000000
    assert op["floor_microseconds"] == pytest.approx(division["floor_microseconds"], abs=0.01)
    assert reduction["bytes"] + division["bytes"] > 3 * 4 * 9000000
    assert f"{op['floor_microseconds']:.1f} us for the whole program" in inspect(*call)


def test_calls_of_one_class_are_shown_once_with_their_count(inspect, tmp_path):
    recorded = [{"program": "y = x * 2", "args": {"x": f"f32[{n}]"}} for n in range(4097, 6145)]
    sweep = {"program": "z = w * 2", "args": {"w": "f32[N]"}, "for": {"N": "4097..5000"}}
    general = recorded[0] | {"options": {"candidate": 99}}
    workload = tmp_path / "w.json"
    workload.write_text(json.dumps({"version": 1, "ops": [*recorded, sweep, general]}))
    ops = report_of(inspect, workload)["ops"]
    assert [(op["signature"]["args"], op["count"]) for op in ops] == [
        ({"w": "f32[5000]"}, 1024 + 904),
        ({"x": "f32[6144]"}, 1024),
        ({"x": "f32[4097]"}, 1),
    ]
    assert re.findall(r"calls +(\d+)", inspect(workload)) == ["1928", "1024"]


def test_a_spill_is_a_warning(inspect, tmp_path):
    source = """extern "C" __global__ void __launch_bounds__(1024, 2) crowded(float* x) {
      float held[64];
      for (int i = 0; i < 64; ++i) held[i] = ((volatile float*)x)[i];
      for (int i = 0; i < 64; ++i) ((volatile float*)x)[i] = held[63 - i];
    }"""
    definition = {
        "define": "crowded",
        "source": {"name": "crowded.cu", "text": source},
        "arguments": "f32* x",
    }
    op = {"program": "crowded(x, grid=1, block=1024)", "args": {"x": "f32[64]"}, "uses": [definition]}
    (tmp_path / "w.json").write_text(json.dumps({"version": 1, "ops": [op]}))
    report = report_of(inspect, tmp_path / "w.json")
    [step], [kernel] = report["steps"], report["kernels"]
    assert kernel["spill_bytes"] > 0
    assert "bound" not in step
    assert [f"crowded spills {kernel['spill_bytes']} bytes" in warning for warning in step["warnings"]] == [
        True
    ]


def test_line_information_names_lines_of_the_saved_files(inspect, tmp_path):
    call = ("y = x * 3", "x=f32[64]")
    assert ".loc" not in inspect(*call, "--ptx")
    ptx = inspect(*call, "--ptx", "--option", "line_info=true", "--save", tmp_path)
    saved = {path.name: path.read_text().splitlines() for path in tmp_path.rglob("*.cu*")}
    files = {number: saved[name] for number, name in re.findall(r'\.file\s+(\d+) ".*/([^"/]+)"', ptx)}
    lines = "\n".join(
        files[number][int(line) - 1] for number, line in re.findall(r"\.loc\s+(\d+) (\d+)", ptx)
    )
    assert all(part in lines for part in ("  kernel.run();", "pdl_wait();", "out0.store("))

    (tmp_path / "pointwise/elementwise.cuh").write_text("mine")
    inspect(*call, "--save", tmp_path, status=1)
    assert (tmp_path / "pointwise/elementwise.cuh").read_text() == "mine"


def test_the_variable_adds_line_information_to_every_call(disk, tmp_path):
    disk.call(2, KILN_LINE_INFO=1, KILN_RECORD=tmp_path / "calls.json")
    assert "line_info" not in (tmp_path / "calls.json").read_text()
    assert b"--generate-line-info" in disk.entries()[0].read_bytes()


def test_a_page_holds_its_report_and_code_and_replaces_only_a_page(inspect, tmp_path):
    page = tmp_path / "page.html"
    for _ in range(2):
        inspect(HOSTILE, "x=f32[N]", "--for", "N=60..64,128", "--html", page)
    report = report_in(page)
    [code] = report["code"].values()
    assert [op["signature"]["program"] for op in report["ops"]] == [HOSTILE] * 2
    assert [op["signature"]["args"]["x"] for op in report["ops"]] == ["f32[64]", "f32[128]"]
    assert ".entry elementwise_add_f32" in code["ptx"]
    assert "struct Config" in code["source"]
    assert "struct Elementwise" in report["templates"][code["templates"][-1]]
    assert "\x1b" not in inspect(HOSTILE, "x=f32[64]")

    workload = tmp_path / "workload.json"
    workload.write_text("{}")
    inspect("y = 1", "--html", workload, status=1)
    assert workload.read_text() == "{}"


def test_a_page_of_a_cache_shows_kernels_of_another_release_too(disk, tmp_path):
    disk.command("cache", "import", ROOT / "tests" / "fixtures" / "stale-1.kiln")
    disk.prewarm(2)
    disk.command("inspect", "--html", tmp_path / "page.html", KILN_NVRTC="none")
    report = report_in(tmp_path / "page.html")
    assert {kernel["key"] for kernel in report["kernels"]} == {entry["key"] for entry in disk.indexed()}
    assert sum("step" in kernel for kernel in report["kernels"]) == 2
    assert all("There is no PTX" in code["ptx"] for code in report["code"].values())


def test_a_browser_sorts_the_table_and_keeps_text_as_text(disk, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("this test needs chromium")
    page = tmp_path / "page.html"
    disk.env |= {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR}
    call = (HOSTILE, "x=f32[N]", "--for", "N=90,1000,8")
    disk.command("tune", *call)
    disk.command("inspect", *call, "--html", page)
    click = "[...document.querySelectorAll('th button')].find((one) => one.textContent == 'Bytes').click()"
    page.write_text(f"{page.read_text()}<script>{click}</script>")
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path}/profile",
    ]
    shown = run(browser, *flags, "--dump-dom", page.as_uri()).split('<script id="report"')[0]
    assert "<img" not in shown
    assert "<title>Kiln: " in shown
    assert shown.count(f'<td class="code">{html.escape(HOSTILE, quote=False)}</td>') == 3
    assert re.findall(r">x=f32\[(\d+)\]</td>", shown) == ["8", "90", "1000"]
    assert shown.count("<circle") == 3
