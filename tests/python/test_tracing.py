"""A traced function gives what the same Python gives on NumPy's arrays."""

import copy
import dataclasses
import enum
import gc
import inspect
import json
import math
import sys
import weakref
from collections import OrderedDict
from typing import NamedTuple

import numpy as np
import pytest

import kiln
from kiln import Spec
from support import BUILD, IS_FULL, raises, run


def drawn(*shape):
    return np.random.default_rng(shape).integers(-9, 9, shape).astype(np.float32)


def counted(function):
    """The traced function, and a list that grows each time it is traced."""
    traces = []
    return kiln.jit(lambda *args: traces.append(0) or function(*args)), traces


def check(function, *arguments):
    """Its results, and what it leaves in its arguments."""
    on_host = [value.copy() if isinstance(value, np.ndarray) else value for value in arguments]
    on_device = [kiln.asarray(value) if isinstance(value, np.ndarray) else value for value in arguments]
    expected, got = function(*on_host), kiln.jit(function)(*on_device)
    results = zip(got, expected, strict=True) if isinstance(expected, tuple) else [(got, expected)]
    for ours, theirs in [*results, *zip(on_device, on_host, strict=True)]:
        np.testing.assert_array_equal(ours, theirs)


def test_the_text_is_what_one_would_write():
    @kiln.jit
    def layer(x, w, bias, cache, position):
        unused = x * 3  # noqa: F841
        h = kiln.relu(x @ w.T + bias)
        cache[position + 1] = h[0]
        return h - h.max(-1, keepdims=True) * (-2) ** position

    specs = [Spec("f16", shape) for shape in ((4, 8), (6, 8), (6,), (9, 6))]
    assert layer.program(*specs, 3).splitlines() == [
        "_1 = relu(x @ w.T + bias)",
        "cache[position + 1] = _1[0]",
        "y = _1 - max(_1, -1, keepdims=True) * (-2) ** position",
    ]


def test_names_hide_nothing_of_the_language():
    function = kiln.jit(lambda mean, f16, _1, pi, y: (mean.mean() + f16 + _1 + pi + y).astype("f16"))
    assert function(kiln.asarray([1.0, 3.0]), 1, 2, 3, 4).item() == 12


def writes_through_views(x, i):
    row = x[1]
    before = row.copy()
    x[1, ::2] = 7
    x.T[0] += 1
    row *= 2
    x[i] += before
    return row + 0, before


def writes_to_temporaries(x, _):
    t = x * 2
    alias, part, flat = t, t[:, 1:], t.reshape(-1)
    t += 1
    first = part + 0
    part[0] = 0
    flat *= 3
    flat[-1] = 5
    return alias, first, part


def writes_through_a_reshape(x, _):
    turned = x.reshape(2, 6).swapaxes(0, 1)
    turned -= turned.sum(0)
    return x[:, 0] * 1


def loops(x, i):
    total = 0
    for row in x:
        total = total + row * len(x)
    for power in range(1, x.shape[1] - 1):
        total += x[i[0]] ** power
    return total


@pytest.mark.parametrize(
    "function", [writes_through_views, writes_to_temporaries, writes_through_a_reshape, loops]
)
def test_views_updates_and_loops_are_numpy_s(function):
    check(function, drawn(3, 4), np.array([2, 0]))


def test_an_update_keeps_its_dtype_and_its_shape():
    @kiln.jit
    def update(x, v):
        t = x + 1
        t += v
        return t

    assert update(kiln.zeros(3, "f16"), kiln.zeros(3)).dtype == "f16"
    with raises("shape", "in place"):
        update(kiln.zeros(3), kiln.zeros((2, 3)))


def test_two_arguments_may_be_one_tensor():
    @kiln.jit
    def bump(a, b):
        view = a[1:]
        b += 1
        return view * 1

    x = kiln.asarray([1, 2])
    assert bump(x, x).numpy().tolist() == [3]


def test_new_numbers_and_sizes_neither_trace_nor_compile():
    def step(x, scale, position):
        rows, columns = (x * 2).shape
        return x.reshape(rows * 2, columns // 2)[position] * scale / rows

    function, traces = counted(step)
    function(kiln.asarray(drawn(4, 8)), 0.5, 1)
    compiled = kiln.counters().compiled
    for x, scale, position in [(drawn(4, 8), 2.0, 7), (drawn(8, 8), np.float32(4), 0)]:
        np.testing.assert_array_equal(function(kiln.asarray(x), scale, position), step(x, scale, position))
    # NumPy's number is another type, and so has a trace of its own.
    assert (len(traces), kiln.counters().compiled) == (2, compiled)


@pytest.mark.parametrize(
    ("body", "trace_count"),
    [
        (lambda x, n: x + 1 if n > 2 else x - 1, 2),
        (lambda x, n: x * math.sqrt(x.shape[0]), 2),
        (lambda x, n: np.float32(2) * n * x * np.sqrt(divmod(x.shape[0], 5)[1]), 1),
        (lambda x, n: x * len(x[:n] + 1), 4),
        (lambda x, n: x * len(x[n : n + 2] + 1), 2),
        (lambda x, n: x * {1: 5, 3: 6, 4: 7}[n], 3),
    ],
)
def test_a_value_that_python_uses_is_checked_in_later_calls(body, trace_count):
    function, traces = counted(body)
    for length, n in [(9, 1), (9, 3), (9, 4), (4, 3), (9, 1), (4, 3)]:
        x = drawn(length)
        np.testing.assert_array_equal(function(kiln.asarray(x), n), body(x, n))
    assert len(traces) == trace_count


class Pair(NamedTuple):
    low: object
    high: object


@dataclasses.dataclass
class Layer:
    weight: object
    shift: float
    kind: str = "plain"


def test_containers_go_in_and_come_out():
    @kiln.jit
    def model(x, layers, *, named):
        for layer in layers:
            x = x * layer.weight + layer.shift if layer.kind == "plain" else -x
        return {"pair": Pair(x, x), "same": named["kept"], "rows": x.shape[0] + 1, "rest": [None, "text"]}

    x = kiln.asarray([1.0, 2.0])
    result = model(x, [Layer(x, 1.0), Layer(x, 0.0, "negate")], named={"kept": x})
    assert result["pair"].low.numpy().tolist() == [-2, -5]
    assert result["pair"].high is result["pair"].low
    assert result["same"] is x
    assert (result["rows"], result["rest"]) == (3, [None, "text"])
    with pytest.raises(TypeError, match="hashable"):
        model(x, [], named={"kept": {1}})


def test_a_method_reads_and_writes_the_tensors_of_its_object():
    class Average:
        def __init__(self):
            self.total, self.table = kiln.zeros(2), kiln.asarray([10.0, 20.0], "f32")

        @kiln.jit
        def add(self, i):
            self.total += kiln.jit(kiln.sqrt)(self.table * self.table)[i]

    average = Average()
    total, table = average.total, average.table
    average.add(kiln.asarray([1, 0]))
    table[0] = 1
    average.add(kiln.asarray([0, 0]))
    assert total.numpy().tolist() == [21, 11]
    assert average.total.numpy().tolist() == [21, 11]


class State:
    def __init__(self):
        self.parts = {"keys": kiln.zeros(2)}

    @kiln.jit
    def read(self):
        return self.parts["keys"] + 1

    @kiln.jit
    def grow(self):
        self.parts["keys"] = kiln.concat([self.parts["keys"]] * 2)


def test_an_object_has_its_own_traces_and_takes_them_with_it():
    state = State()
    state.read()
    shallow, deep = copy.copy(state), copy.deepcopy(state)
    shallow.parts = {"keys": kiln.full(2, 5.0)}
    deep.parts["keys"][...] = 2
    assert [one.read()[0].item() for one in (state, shallow, deep)] == [1, 6, 3]
    alive = weakref.ref(state.parts["keys"])
    del state
    gc.collect()
    assert alive() is None


def test_changes_that_later_calls_would_lose_are_refused():
    state, x = State(), kiln.zeros(2)
    with raises("argument", "leaves one of its values in an object"):
        state.grow()
    assert state.parts["keys"].numpy().tolist() == [0, 0]
    with raises("argument", "leaves one of its values in an object"):
        kiln.jit(lambda x: type("Box", (), {"__init__": lambda self: setattr(self, "x", x + 1)})())(x)
    for change in (lambda d: d.update(m=d["m"] + 1), lambda d: d.update(n=d["n"] + 1), lambda d: d.clear()):
        with raises("argument", "changes a container"):
            kiln.jit(change)(OrderedDict(m=x, n=0))


def test_enums_copies_host_data_and_late_attributes_mean_what_they_do_in_python():
    mode = enum.IntEnum("Mode", "ADD SUBTRACT")

    @kiln.jit
    def function(x, how, layer):
        own, total = copy.copy(x), kiln.asarray([10, 20])
        own += layer.extra
        total += own
        return total + 1 if how is mode.ADD else total - 1

    x, layer = kiln.asarray([1, 2]), Layer(None, 0.0)
    layer.extra = 100
    assert [function(x, mode.ADD, layer).numpy().tolist() for _ in range(2)] == [[112, 123]] * 2


def test_long_arithmetic_on_numbers_is_worked_out_once():
    @kiln.jit
    def root(x, square):
        guess = square
        for _ in range(600):
            guess = (guess + square / guess) / 2
        return x + (1 if guess > 2.5 else 0)

    assert [root(kiln.asarray([0]), square).item() for square in (9.0, 4.0, 16.0)] == [1, 0, 1]


def test_a_number_that_is_traced_for_each_value_gets_a_warning():
    function, x = kiln.jit(lambda x, n: x + min(int(n), 0)), kiln.asarray([0])
    with pytest.warns(RuntimeWarning, match="each new one is traced") as caught:
        assert [function(x, n).item() for n in range(20)] == [0] * 20
    assert [warning.filename for warning in caught] == [__file__]


def test_attention_takes_lambdas_that_see_tensors_and_numbers():
    def attend(q, b, cap):
        return kiln.attention(
            q,
            q,
            q,
            score=lambda s, b, h, i, j: cap * kiln.tanh(s / cap),
            mask=lambda n, h, i, j: (b[i] == b[j]) & (j <= i),
            return_lse=True,
        )

    q, b = kiln.asarray(drawn(1, 1, 5, 4) / 4), kiln.asarray([0, 0, 1, 1, 1])
    text = (
        "o, l = attention(q, q, q, score=lambda s, n, h, i, j: cap * tanh(s / cap), "
        "mask=lambda n, h, i, j: (b[i] == b[j]) & (j <= i), return_lse=True)"
    )
    for function in (kiln.jit(attend), attend):
        for cap in (0.5, 2.0):
            for ours, written in zip(function(q, b, cap), kiln.eval(text, q=q, b=b, cap=cap), strict=True):
                np.testing.assert_array_equal(ours, written)


@pytest.mark.parametrize("use", [bool, int, float, np.asarray, lambda x: x.item(), lambda x: [1, 2][x]])
def test_a_branch_on_a_tensor_names_the_user_s_line(use):
    def function(x):
        return x if use(x.sum() > 0) else -x

    with raises("argument", r"test_tracing.py, line \d+: Python needs a tensor's value.*kiln.where"):
        kiln.jit(function)(kiln.zeros(2))


def test_an_error_arises_at_the_line_that_makes_it():
    def function(x):
        y = (x + 1) * 2
        return y @ x

    with raises("shape", r"'\(x \+ 1\) \* 2' is f32\[2,3\], 'x' is f32\[2,3\]") as caught:
        kiln.jit(function)(kiln.zeros((2, 3)))
    assert any("y @ x" in str(entry.statement) for entry in caught.traceback)


def test_a_missing_argument_is_shown_among_the_others():
    with pytest.raises(TypeError, match=r"normal\(seed, shape.*missing a required argument: 'shape'"):
        kiln.normal((4, 512))


def test_what_a_trace_cannot_do_is_refused():
    kept, x = [], kiln.zeros((2, 3))
    kiln.jit(lambda x: kept.append(x * 2))(x)
    for use in (lambda: kept[0] + 1, lambda: kiln.jit(lambda x: x + kept[0])(x)):
        with raises("argument", "used outside"):
            use()
    with raises("argument", "cannot write through reshape"):
        kiln.jit(lambda x: x.reshape(-1).__setitem__(0, 1))(x)
    with raises("argument", "CPU's memory.*kiln.asarray"):
        kiln.jit(lambda x: x + np.ones(3))(x)
    with raises("argument", "needs a tensor's value"):
        kiln.jit(lambda y: y * x[0, 0].item())(x)


def test_a_value_of_numbers_alone_promotes_as_a_number_does():
    @kiln.jit
    def scaled(x, s):
        y = x * kiln.exp(s)
        return kiln.zeros(1, y.dtype), y

    assert [y.dtype for y in scaled(kiln.zeros(1, "bf16"), 0.0)] == ["bf16", "bf16"]


def test_every_function_of_the_language_is_declared_with_its_parameters():
    declared = {name: value for name, value in vars(kiln._functions).items() if name[0] != "_"}
    parameters = {name: list(inspect.signature(function).parameters) for name, function in declared.items()}
    builtins = dict(kiln._native.builtins())
    assert parameters == {
        name: [*given, *["offsets"] * ("lengths" in given)] for name, given in builtins.items()
    }
    assert all(function.__doc__ and getattr(kiln, name) is function for name, function in declared.items())
    assert not declared.keys() & kiln.__all__


def test_functions_and_methods_work_at_once():
    host = drawn(3, 4)
    x = kiln.asarray(host)
    np.testing.assert_array_equal(x.sum(1, keepdims=True), host.sum(1, keepdims=True))
    np.testing.assert_array_equal(kiln.concat([x, x], axis=1), np.concatenate([host, host], 1))
    np.testing.assert_array_equal(kiln.clip(x, None, 2), np.minimum(host, 2))
    np.testing.assert_array_equal(kiln.topk(x, 2)[0], -np.sort(-host)[:, :2])
    np.testing.assert_array_equal(kiln.segment_sum(x, offsets=kiln.asarray([0, 1, 3]))[1], host[1:].sum(0))
    np.testing.assert_array_equal(kiln.full((2,), -1.5, np.float16), np.float16([-1.5, -1.5]), strict=True)
    np.testing.assert_array_equal(kiln.reshape(x.T, -1), host.T.ravel())
    assert kiln.quantize_mx(x, "f4e2m1")[0].shape == (3, 2)


def test_a_user_s_function_and_kernel_join_a_trace():
    halve = kiln.define_function("halve", "template <class T> __device__ T halve(T x) { return x / 2; }")
    source = 'extern "C" __global__ void count_up(T* y, T by) { y[threadIdx.x] += by * threadIdx.x; }'
    count_up = kiln.define_kernel("count_up", "T* y, T by", source, parameters=["T"])

    @kiln.jit
    def function(x):
        t = halve(x)
        count_up(t, 2, grid=1, block=x.shape[0])
        count_up(x[1:], 1, grid=1, block=2)
        return t + x

    assert function(kiln.asarray([2.0, 4.0, 6.0], "f32")).numpy().tolist() == [3, 8, 14]


def test_a_model_may_have_hundreds_of_arguments():
    weights = [kiln.asarray(np.full(4, i)) for i in range(300)]
    assert kiln.jit(lambda parts: sum(parts))(weights).numpy().tolist() == [sum(range(300))] * 4


def in_a_process(script, tmp_path, is_emulated, **env):
    start = f"import kiln\nkiln.configure(cache_dir='cache', emulate={is_emulated})\nif True:"
    return run(
        sys.executable, "-c", start + script, cwd=tmp_path, env={"PYTHONPATH": BUILD / "python", **env}
    )


def test_it_is_recorded_and_prewarmed_like_any_program(tmp_path, is_emulated):
    script = """
        print(kiln.jit(lambda x, s: (x * s).sum(1))(kiln.asarray([[1, 2]]), 3).item())"""
    assert in_a_process(script, tmp_path, is_emulated, KILN_RECORD="calls.json") == "9\n"
    [op] = json.loads((tmp_path / "calls.json").read_text())["ops"]
    assert op["program"] == "y = sum(x * s, 1)"
    (tmp_path / "cache").rename(tmp_path / "first")
    in_a_process(" kiln.prewarm('calls.json')", tmp_path, is_emulated)
    assert in_a_process(script, tmp_path, is_emulated, KILN_STRICT=1, KILN_NO_FALLBACK=1) == "9\n"


def test_memory_stays_bounded_under_ever_new_sizes(tmp_path, is_emulated):
    calls = 1_000_000 if IS_FULL or not is_emulated else 20_000
    script = f"""
        import resource
        @kiln.jit
        def count(total, x):
            total += x[0]
        total, x = kiln.asarray([0]), kiln.full({calls}, 1)
        for n in range(1, {calls} + 1):
            count(total, x[:n])
            if n in (5000, {calls}):
                print(total.item(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"""
    output = in_a_process(script, tmp_path, is_emulated, KILN_CALL_CACHE_LIMIT="1MiB")
    _, early, total, late = map(int, output.split())
    assert total == calls
    assert late - early < 2048
