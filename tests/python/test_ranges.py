"""Operations that are prepared for ranges of sizes, bound arguments, and recordings that become sweeps."""

import itertools
import json

import numpy as np
import pytest

import kiln
from kiln import Range, Spec
from support import raises


def drawn(*shape):
    return np.random.default_rng(shape).integers(-9, 9, shape).astype(np.float32)


def test_each_size_runs_without_compiling_or_allocating():
    size = Range("M", 0, 40)
    w, cache = kiln.asarray(drawn(8)), kiln.zeros((99, 8))
    program = "y = x * w - sum(x, 0) / x.shape[0]; cache[at : at + x.shape[0]] = x"
    operation = kiln.prepare(program, x=Spec("f32", (size + 1, 8)), w=w, cache=cache, at=0).bind(
        w=w, cache=cache
    )
    assert operation.outputs["y"].shape == (41, 8)
    x, y = kiln.asarray(drawn(41, 8)), kiln.empty((41, 8))
    before = kiln.counters(), kiln.memory_usage().bytes
    for rows in [*range(41, 0, -1), 7, 7]:
        operation.launch(x=x[:rows], at=rows, y=y[:rows])
        assert (kiln.counters(), kiln.memory_usage().bytes) == before
        host = drawn(41, 8)[:rows]
        np.testing.assert_allclose(y[:rows], host * drawn(8) - host.mean(0), atol=1e-5)
        np.testing.assert_array_equal(cache[rows : 2 * rows], host)
    assert operation(x=x[:5], at=0).shape == (5, 8)


def test_two_ranges_with_a_step_a_stride_and_an_integer():
    m, n = Range("M", 2, 9, 3), Range("N", 1, 3)
    operation = kiln.prepare("y = x[:, :n] * 2", x=Spec("f32", (m, 2 * n), (1, m)), n=n)
    for rows, count in [(2, 3), (8, 1), (5, 2)]:
        x = drawn(2 * count, rows)
        np.testing.assert_array_equal(operation(x=kiln.asarray(x).T, n=count), x.T[:, :count] * 2)
    for shape, count, message in [
        ((2, 3), 1, "'x' has in axis 0 the extent 3, which fits no size of the prepared range M = 2..9:3"),
        ((2, 11), 1, "range M = 2..9:3"),
        ((8, 2), 4, "range N = 1..3"),
        ((2, 2), 2, "'n' is 2, but it decides a shape and was prepared as 1"),
        ((2,), 1, r"'x' is f32\[2\]"),
    ]:
        with raises("shape", message):
            operation(x=kiln.empty(shape).T, n=count)


@pytest.mark.parametrize(
    ("code", "message", "shape"),
    [
        ("argument", "the range 'M': 5..4 is no range", (Range("M", 5, 4), 2)),
        ("name", "another range has the same name", (Range("M", 1, 4), Range("M", 2, 4, 2))),
        ("name", "no dtype", (Range("f16", 1, 4), 2)),
        ("limit", "combinations", (Range("M", 1, 2048), Range("N", 2, 2048, 2))),
        ("shape", "with N=3: .*must be even", (1, Range("N", 2, 3))),
    ],
)
def test_a_bad_range_is_refused(code, message, shape):
    with raises(code, message):
        kiln.prepare("y = swiglu(x)", x=Spec("f32", shape))


def test_a_traced_function_is_prepared_for_a_range():
    @kiln.jit
    def centred(x, parts, scale):
        return (x - x.mean(1, keepdims=True)) * parts["gain"] * scale if x.shape[0] > 1 else x

    gain = {"gain": kiln.asarray(drawn(8))}
    prepared = centred.prepare(Spec("f32", (Range("M", 1, 20), 8)), gain, 1.0)
    compiled = kiln.counters().compiled
    for x in (drawn(2, 8), drawn(19, 8)):
        expected = (x - x.mean(1, keepdims=True)) * drawn(8) * 2
        np.testing.assert_array_equal(prepared(kiln.asarray(x), gain, 2.0), expected)
    assert kiln.counters().compiled == compiled
    with raises("shape", r"test_ranges.py, line \d+: Python uses a size"):
        prepared(kiln.empty((1, 8)), gain, 2.0)
    with pytest.raises(TypeError, match="same containers"):
        prepared(kiln.empty((2, 8)), [gain["gain"]], 2.0)


def test_a_guard_may_fail_and_still_lead_to_the_prepared_program():
    prepared = kiln.jit(lambda x: x / int((x * 2).shape[1])).prepare(Spec("f32", (Range("M", 2, 8), 4)))
    np.testing.assert_array_equal(prepared(kiln.asarray(drawn(3, 4))), drawn(3, 4) / 4)


def test_bound_values_are_left_out_of_calls():
    x, y = kiln.asarray([1, 2]), kiln.empty(2, "i64")
    operation = kiln.prepare("y = x * s", x=x, s=1)
    bound = operation.bind(x=x).bind(s=3, y=y)
    x += 1
    bound.launch()
    assert y.numpy().tolist() == [6, 9]
    assert operation.bind(s=2)(x=x).numpy().tolist() == [4, 6]
    with pytest.raises(TypeError, match=r"takes \(\), but was given \(s\)"):
        bound.launch(s=4)
    with pytest.raises(TypeError, match="the output 'y' is bound"):
        operation.bind(y=y)(x=x, s=1)
    with pytest.raises(TypeError, match="no 'z'"):
        operation.bind(z=1)


def condensed(disk, tmp_path, ops):
    (tmp_path / "calls.json").write_text(json.dumps({"version": 1, "ops": ops}))
    report = disk.json("condense", tmp_path / "calls.json", "-o", tmp_path / "calls.json")
    result = json.loads((tmp_path / "calls.json").read_text())["ops"]
    assert report == {"ops_read": len(ops), "ops_written": len(result)}
    return result


SIZES = [48, 8, 16, 40, 400, 24, 32, 96]


def test_many_sizes_become_a_sweep_for_each_weight(disk, tmp_path):
    def op(m, n):
        x = {"dtype": "f16", "shape": [m, 64], "strides": [1, m]}
        return {
            "program": "y = (x @ w.T)[i]",
            "args": {"x": x, "w": f"f16[{n},64]", "i": f"i32[{2 * m + 1}]"},
        }

    rare = [{"program": "y = -x", "args": {"x": f"f32[{m}]"}} for m in (1, 2, 3)]
    first, second, *rest = condensed(disk, tmp_path, [op(m, n) for n in (32, 96) for m in SIZES] + rare)
    assert rest == rare
    assert first["for"] == second["for"] == {"M": "8..400:8"}
    assert second["args"] == {
        "x": {"dtype": "f16", "shape": ["M", 64], "strides": [1, "M"]},
        "w": "f16[96,64]",
        "i": {"dtype": "i32", "shape": ["2*M+1"]},
    }
    assert disk.command("prewarm", tmp_path / "calls.json", "--arch", "sm_90", "--check", status=1).stdout


def test_sizes_stay_apart_if_the_program_refuses_one_between(disk, tmp_path):
    ops = [
        {"program": "y = reshape(x, (n, -1))", "args": {"x": "f32[1024]", "n": str(2**k)}} for k in range(9)
    ]
    assert condensed(disk, tmp_path, ops) == ops


def test_launch_takes_its_keywords_in_any_order():
    given = {"first": kiln.asarray(np.full(3, 5.0)), "second": 2.0, "out": kiln.asarray(np.zeros(3))}
    operation = kiln.prepare("out = first - second", first=given["first"], second=2.0)
    for number, order in enumerate(itertools.permutations(given)):
        # A name that is put together is not the interned one.
        operation.launch(**{"".join(list(name)): given[name] for name in order} | {"second": float(number)})
        assert given["out"].numpy().tolist() == [5 - number] * 3
    with pytest.raises(TypeError, match="by name"):
        operation.launch(*given.values())
    with pytest.raises(TypeError, match=r"takes \(first, second, out\), but was given \(first, second, y\)"):
        operation.launch(first=given["first"], second=1.0, y=given["out"])
    with pytest.raises(TypeError, match=r"was given \(\)"):
        operation.launch()
