"""What the commands make of files and flags as other tools write them, and how they report errors."""

import json
import os
import stat

import ml_dtypes
import numpy as np
import pytest

from support import EMULATOR

ON_EMULATOR = {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR}
VALUES = np.array([[1, 0, 3], [4, 0.5, 6]])


@pytest.fixture
def shell(disk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    disk.env |= ON_EMULATOR
    return disk


def copied(shell, argument):
    """The dtype that the command reads, and the values."""
    [output] = shell.json("run", "y = x", f"x={argument}", "--save", "out")["outputs"]
    return output["dtype"], np.load("out/y.npy").tolist()


@pytest.mark.parametrize(
    ("descr", "dtype"),
    [
        (">f4", "f32"),
        (">i2", "i16"),
        (">c16", "c128"),
        ("=f4", "f32"),
        ("<u1", "u8"),
        (">i1", "i8"),
        ("<b1", "bool"),
    ],
)
def test_any_byte_order_is_read(shell, tmp_path, descr, dtype):
    array = (VALUES + 2j * VALUES if dtype == "c128" else VALUES).astype(descr)
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": descr, "fortran_order": True, "shape": (2, 3)})
        file.write(array.tobytes("F"))
    assert copied(shell, "x.npy") == (dtype, array.tolist())


@pytest.mark.parametrize(
    ("dtype", "theirs"),
    [("bf16", ml_dtypes.bfloat16), ("f8e4m3", ml_dtypes.float8_e4m3fn), ("f8e5m2", ml_dtypes.float8_e5m2)],
)
def test_dtypes_that_numpy_lacks_are_read_from_bits_or_from_floats(shell, dtype, theirs):
    array = VALUES.astype(theirs)
    for stored in (array.view(f"i{array.itemsize}"), VALUES * 1.001, array):
        np.save("x.npy", stored)
        assert copied(shell, f"x.npy:{dtype}") == (dtype, VALUES.tolist())
    assert f"FILE.npy:{dtype}" in shell.command("run", "y = x", "x=x.npy", status=1).stderr


@pytest.mark.parametrize(
    ("stored", "suffix", "message"),
    [
        ([("<f4", "<i4")], "", "structured"),
        ([("shape", "<f4"), ("descr", "<f4")], "", "structured"),
        ("<U1", "", "'<U1'"),
        ("<i4", ":bf16", "holds i32"),
        ("<f4", ":bf17", "did you mean 'bf16'"),
    ],
)
def test_other_arrays_are_refused(shell, stored, suffix, message):
    np.save("x.npy", np.zeros(3, stored))
    assert message in shell.command("run", "y = x", f"x=x.npy{suffix}", status=1).stderr


@pytest.mark.parametrize(
    "words",
    [
        ["prewarm", "y = 1", "-o", "out/y.npy"],
        ["cache", "export", "out/y.npy"],
        ["inspect", "y = 1", "--html", "out/y.npy"],
        ["run", "y = 1", "--save", "out"],
    ],
)
def test_an_output_keeps_its_permissions_and_its_link(shell, tmp_path, words):
    shell.command("prewarm", "y = 1")
    link, target = tmp_path / "out/y.npy", tmp_path / "target"
    link.parent.mkdir()
    link.symlink_to("../target")
    shell.command(*words)
    written = target.read_bytes()
    owner = (12, 34) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for mode in (0o600, 0o666):
        target.write_bytes(written[:5])
        target.chmod(mode)
        os.chown(target, *owner)
        shell.command(*words)
        after = target.stat()
        assert (stat.S_IMODE(after.st_mode), after.st_uid, after.st_gid) == (mode, *owner)
        assert link.is_symlink()
        assert target.read_bytes() == written

    target.unlink()
    os.mkfifo(target)
    shell.command(*words, status=1)
    assert target.is_fifo()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", "y = q"], 1, "'q'"),
        (["inspect", "y = ("], 1, "line 1"),
        (["prewarm", "y = q"], 1, "'q'"),
        (["tune", "y = q"], 1, "'q'"),
        (["run", "y = x", "x=absent.npy"], 1, "absent.npy"),
        (["prewarm", "absent.json"], 1, "absent.json"),
        (["cache", "import", "absent.kiln"], 1, "absent.kiln"),
        (["cache", "verify"], 1, "does not exist"),
        (["prewarm", "y = 1", "-o", "absent/app.kiln"], 1, "absent/app.kiln"),
        # Only the draft's name is too long, so these fail after they have compiled.
        (["prewarm", "y = 1", "-o", "a" * 250], 1, "too long"),
        (["tune", "y = 1", "-o", "a" * 250], 1, "too long"),
        (["run", "y = 1", "--no-such-flag"], 2, "--no-such-flag"),
        (["prewarm", "y = 1", "-j", "0"], 2, "--jobs"),
        (["prewarm", "y = 1", "--arch", ";"], 2, "no architecture"),
    ],
)
def test_json_is_one_object_that_has_the_error(shell, words, status, message):
    done = shell.command(*words, "--json", status=status)
    report = json.loads(done.stdout)
    assert message in report["error"]
    assert message in done.stderr
    assert report.get("failed") != 0


@pytest.mark.parametrize(
    ("values", "doubted"),
    [
        ("1..16,384", "16,384"),
        ("1,536..1540", "1,536"),
        ("8,32,768", "32,768"),
        ("1..16, 384", None),
        ("1..64,128", None),
        ("1024,384", None),
    ],
)
def test_a_comma_that_may_separate_thousands_is_a_warning(shell, tmp_path, values, doubted):
    op = {"program": "y = x", "args": {"x": "f32[M]"}, "for": {"M": [values]}}
    (tmp_path / "w.json").write_text(json.dumps({"version": 1, "ops": [op]}))
    for words in (["w.json"], ["y = x", "x=f32[M]", "--for", f"M={values}"]):
        errors = shell.command("inspect", *words, "--source").stderr
        assert f"'{doubted}' is read as two numbers" in errors if doubted else errors == ""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "w.json: it is empty"),
        ('{"version": "1", "ops": []}', "without quotes"),
        (json.dumps({"version": 1, "ops": [{"program": "y = s", "args": {"s": -np.inf}}]}), 'as "inf"'),
    ],
)
def test_a_malformed_workload_says_what_to_write(shell, tmp_path, text, message):
    (tmp_path / "w.json").write_text(text)
    assert message in shell.command("prewarm", "w.json", status=1).stderr


@pytest.mark.usefixtures("machine")
def test_architectures_are_read_as_build_tools_write_them(disk):
    for names in ("80-real;90a-virtual;", "8.0 9.0+PTX", "8.0;9.0a+PTX"):
        done = disk.command("inspect", "y = 1", "--arch", names, "--json")
        assert [op["arch"] for op in json.loads(done.stdout)["ops"]] == ["sm_80", "sm_90"]
        assert done.stderr == ""
    assert "check the architecture sm_99" in disk.command("prewarm", "y = 1", "--arch", "sm_99").stderr


@pytest.mark.parametrize(
    "words",
    [
        ["y = scatter_add(x, i, 1)", "x=f32[5,2]", "i=i64[50]"],
        ["y = bincount(i, 3)", "i=i32[50]"],
        ["y = x[i, j]", "x=f32[50,2]", "i=i64[20]", "j=u8[20]"],
    ],
)
def test_random_indices_stay_in_range(shell, words):
    shell.json("run", *words, "--save", "out")
    assert len(np.unique(np.load("out/y.npy"))) > 1
