"""kiln.eval and kiln.prepare."""

import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kiln
from support import BUILD, raises, run


def test_eval_returns_one_tensor_several_or_none():
    x = kiln.asarray([1, 2, 3])
    assert kiln.eval("y = sum(x)", x=x).item() == 6
    assert [y.item() for y in kiln.eval("z = max(x); a = sum(x)", x=x)] == [3, 6]
    assert kiln.eval("x += 1", x=x) is None
    assert x.numpy().tolist() == [2, 3, 4]


def test_any_name_may_be_an_argument_s():
    arguments = {"program": 1, "options": 2, "self": 4}
    assert kiln.eval("y = program + options + self", **arguments).item() == 7
    assert kiln.prepare("y = program + options + self", **arguments)(**arguments).item() == 7


@pytest.mark.parametrize(
    ("scalar", "dtype"),
    [(True, "bool"), (np.True_, "bool"), (2**63 - 1, "i64"), (np.float16(0.5), "f32"), (1 + 2j, "c64")],
)
def test_scalars(scalar, dtype):
    y = kiln.eval("y = s", s=scalar)
    assert (y.dtype, y.item()) == (dtype, scalar)


def test_a_new_scalar_compiles_nothing():
    x = kiln.asarray(np.ones(5, np.int16))
    kiln.eval("y = x * s - 3", x=x, s=1)
    before = kiln.counters()
    assert kiln.eval("y = x * s - 3", x=x, s=9).numpy().tolist() == [6] * 5
    assert kiln.counters() == before
    assert before.compiled > 0


def test_bad_calls():
    with raises("syntax", "line 1, column"):
        kiln.eval("y = é")
    with raises("name", "'q' is not an argument"):
        kiln.eval("y = q")
    with raises("name", "does not use the argument 'out'"):
        kiln.eval("y = 1", out=kiln.empty(()))
    with pytest.raises(TypeError, match="the program comes first"):
        kiln.eval(kiln.empty(1))
    with pytest.raises(TypeError, match="a GPU's ordinal"):
        kiln.empty(1, device="cuda:0")
    with raises("argument", "'s': an integer scalar must fit"):
        kiln.eval("y = s", s=2**63)
    with pytest.raises(TypeError, match="'x' is a list"):
        kiln.eval("y = x", x=[1])
    with pytest.raises(TypeError, match="passed by name"):
        kiln.eval("y = x", kiln.empty(1))
    with raises("argument", "already started"):
        kiln.configure()


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(kiln.Error("compile", "message", "log")))
    assert (error.code, str(error), error.log) == ("compile", "message", "log")


def test_a_fault_is_raised_once_by_the_next_wait():
    kiln.eval("p = pack_segments(x, n, 2)", x=kiln.asarray([1, 2]), n=kiln.asarray([-1]))
    with raises("device_fault", "a length is negative"):
        kiln.synchronize()
    kiln.synchronize()


def test_an_operation_from_specs():
    op = kiln.prepare("y = sum(x * s, 1)", kiln.Options(candidate=99), s=0, x=kiln.Spec("i32", (2, 3)))
    assert op.outputs == {"y": kiln.Spec("i64", (2,), device=0)}
    before = kiln.counters()
    x, y = kiln.asarray([[1, 2, 3], [4, 5, 6]], "i32"), kiln.empty(2, "i64")
    assert op(s=1, x=x).numpy().tolist() == [6, 15]
    op.launch(y=y, x=x, s=2)
    assert y.numpy().tolist() == [12, 30]
    assert kiln.counters() == before
    with pytest.raises(TypeError, match=r"takes \(s, x, y\), but was given \(x, s\)"):
        op.launch(x=x, s=2)
    with raises("shape", r"'x' is i32\[1,3\], but was prepared as i32\[2,3\]"):
        op(s=1, x=x[:1])


def test_threads_share_an_operation_and_its_workspace():
    op = kiln.prepare("x[1:] = x[:-1]", x=kiln.Spec("i64", (64,)))

    def shift(start):
        x = kiln.asarray(np.arange(start, start + 64))
        for _ in range(20):
            op(x=x)
        return x.numpy()[-1] - start

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(shift, range(0, 8000, 1000))) == [43] * 8


@pytest.mark.parametrize("call", ["eval", "prepare"])
def test_the_gil_is_released_while_compiling(tmp_path, call):
    # The compiler goes on only once a Python thread has answered it.
    (tmp_path / "cxx").write_text("""#!/bin/sh
        touch asked
        timeout 20 sh -c "until [ -f answered ]; do sleep 0.01; done" && exec c++ "$@"
        """)
    (tmp_path / "cxx").chmod(0o755)
    script = f"""if True:
        import os, threading, time, kiln
        def answer():
            while not os.path.exists("asked"):
                time.sleep(0.01)
            open("answered", "w").close()
        kiln.configure(cache_dir="cache", emulate=True)
        threading.Thread(target=answer, daemon=True).start()
        kiln.{call}("y = 1")
        print(kiln.counters().compiled)"""
    env = {"KILN_EMULATOR_CXX": tmp_path / "cxx", "PYTHONPATH": BUILD / "python"}
    assert run(sys.executable, "-c", script, cwd=tmp_path, env=env) == "1\n"
    assert (tmp_path / "answered").exists()


def test_the_interpreter_ends_quietly_while_a_daemon_thread_is_in_kiln(tmp_path):
    script = """if True:
        import threading, kiln
        kiln.configure(cache_dir="cache", emulate=True)
        x, has_begun = kiln.asarray([1] * 1000), threading.Event()
        def work():
            while (x + x).numpy().any():
                has_begun.set()
        threading.Thread(target=work, daemon=True).start()
        print(has_begun.wait())"""
    for _ in range(3):
        assert (
            run(sys.executable, "-c", script, cwd=tmp_path, env={"PYTHONPATH": BUILD / "python"}) == "True\n"
        )


def test_the_stub_matches_the_extension():
    stub = (BUILD / "python/kiln/_native.pyi").read_text()
    scope = {}
    exec("from __future__ import annotations\n" + stub, scope)
    for name in ("Array", "Engine", "Guard", "Prepared"):
        declared, real = scope[name], getattr(kiln._native, name)
        members = {*dir(declared), *inspect.get_annotations(declared)}
        assert {m for m in members if m[0] != "_"} == {m for m in dir(real) if m[0] != "_"}
