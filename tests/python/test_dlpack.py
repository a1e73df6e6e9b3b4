"""The DLPack protocol, with stand-ins for other libraries that need no GPU."""

import ctypes
import sys
import types
import weakref

import numpy as np
import pytest

import kiln
from driver import driver_fixture  # noqa: F401
from support import BUILD, EMULATOR, ROOT, raises, run

# Byte offsets in DLManagedTensorVersioned.
MAJOR, FLAGS, DATA, DEVICE_TYPE, DEVICE_ID, STRIDES = 0, 24, 32, 40, 44, 64
READ_ONLY, COPIED = 1, 2
MANAGED = 13

pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def field(capsule, offset, kind=ctypes.c_int32):
    return kind.from_address(pointer_of(capsule, b"dltensor_versioned") + offset)


class Foreign:
    """Another library's array, whose capsules `alter` may change."""

    def __init__(self, values, alter=lambda capsule: None):
        self.tensor, self.alter = kiln.asarray(values), alter

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, *, stream=None, max_version=None):
        self.stream = stream
        capsule = self.tensor.__dlpack__(stream=stream, max_version=max_version)
        self.alter(capsule)
        return capsule


class Unversioned(Foreign):
    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class Streamless(Foreign):
    """As TensorFlow is."""

    def __dlpack__(self, *, stream=None, max_version=None):
        if stream is not None:
            raise RuntimeError("no stream")
        return super().__dlpack__()


class Bare(Foreign):
    def __dlpack__(self):
        return super().__dlpack__()


class Jax(Unversioned):
    __module__ = "jaxlib._jax"


def setting(offset, value):
    return lambda capsule: setattr(field(capsule, offset), "value", value)


@pytest.mark.parametrize("kind", [Foreign, Unversioned])
def test_an_array_is_used_in_place(kind):
    x = kind([1, 2, 3])
    kiln.eval("x += 1", x=x)
    kiln.asarray(x)[0] = 9
    assert x.tensor.numpy().tolist() == [9, 3, 4]
    assert x.stream == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: Jax([1, 2]),
        lambda: Foreign([1, 2], setting(FLAGS, READ_ONLY)),
        lambda: Foreign([1, 2], setting(FLAGS, COPIED)),
    ],
)
def test_a_read_only_array_is_read_and_never_written(make):
    x, other = make(), kiln.asarray([5, 5])
    assert kiln.eval("y = sum(x)", x=x).item() == 3
    with raises("argument", "'x' is read-only"):
        kiln.eval("other += 1; x += 1", other=other, x=x)
    with raises("argument", "'y' is read-only"):
        kiln.prepare("y = other + 1", other=other).launch(other=other, y=x)
    view = kiln.asarray(x)[1:]
    with raises("argument", "read-only"):
        view += 1
    assert (x.tensor.numpy().tolist(), other.numpy().tolist()) == ([1, 2], [5, 5])
    assert field(capsule := view.__dlpack__(max_version=(1, 0)), FLAGS).value == READ_ONLY, capsule
    with pytest.raises(BufferError, match="read-only"):
        view.__dlpack__()


@pytest.mark.parametrize("array", [np.ones(3), np.array(1.0)])
def test_a_cpu_array_is_refused(array):
    for call in (kiln.eval, kiln.prepare):
        with raises("argument", "'x': it is in the CPU's memory"):
            call("y = x", x=array)


def test_an_array_on_another_gpu_is_refused():
    here, there = kiln.asarray([1]), Foreign([1], setting(DEVICE_ID, 1))
    for call in (kiln.eval, kiln.prepare):
        with raises("argument", "'b' is on GPU 1, but this call runs on GPU 0"):
            call("y = a + b", a=here, b=there)
    with raises("argument", "'b' is on GPU 1"):
        kiln.prepare("y = a + b", a=here, b=kiln.asarray([1]))(a=here, b=there)
    with raises("argument", "on GPU 0, and not on GPU 1"):
        kiln.asarray(here, device=1)
    with raises("no_device", "there is no GPU 99"):
        kiln.empty(1, device=99)


def test_a_call_runs_on_the_gpu_of_its_arrays(is_emulated):
    try:
        x = kiln.asarray([1, 2], device=1)
    except kiln.Error:
        assert not is_emulated
        pytest.skip("this test needs two GPUs")
    for y in (
        x * 2,
        *(kiln.prepare("y = x * 2", x=like)(x=x) for like in (x, kiln.Spec("i64", 2, device=1))),
    ):
        assert (y.device, y.numpy().tolist()) == (1, [2, 4])
    assert kiln.empty(1).device == 0


def test_a_later_major_version_is_refused():
    with raises("argument", "speaks DLPack 2"):
        kiln.eval("y = x", x=Foreign([1], setting(MAJOR, 2)))


def test_a_negative_stride_that_was_divided_as_unsigned():
    def as_cupy_does(capsule):
        field(capsule, DATA, ctypes.c_uint64).value += 16
        ctypes.c_int64.from_address(field(capsule, STRIDES, ctypes.c_void_p).value).value = (2**64 - 8) // 8

    x = Foreign(kiln.asarray([1, 2, 3]), as_cupy_does)
    assert kiln.eval("y = x", x=x).numpy().tolist() == [3, 2, 1]


def test_a_producer_s_memory_is_held_until_the_call_has_run_and_no_longer():
    class Token:
        pass

    # A stream's owner lives exactly as long as the memory that was allocated on it.
    stream = Token()
    stream.cuda_stream = 2
    alive = weakref.ref(stream)
    with kiln.use_stream(stream):
        x = Jax([1, 2])
    y = kiln.eval("y = x + 1", x=x)
    del x, stream
    assert alive() is not None
    assert y.numpy().tolist() == [2, 3]
    assert alive() is None


def test_exports_to_the_cpu_and_as_copies():
    x = kiln.asarray([1, 2])
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 2]
    with pytest.raises(BufferError):
        np.from_dlpack(x, device="cpu", copy=False)

    class Copying(Foreign):
        def __dlpack__(self, **keywords):
            return self.tensor.__dlpack__(copy=True, **keywords)

    copy = kiln.asarray(Copying(x[::-1]))
    x[0] = 7
    assert copy.numpy().tolist() == [2, 1]
    with pytest.raises(BufferError, match="negative stride"):
        x[::-1].__dlpack__()


def test_a_call_on_another_stream_forks_and_joins_and_a_consumer_waits(driver):
    home, other = driver.stream(), driver.stream()
    waits = driver.count_waits(other, home)
    with kiln.use_stream(home):
        x = kiln.asarray([1, 2]) + 1
        op = kiln.prepare("x += 1", x=x)
    assert waits() == (0, 0)
    with kiln.use_stream(other):
        kiln.eval("y = a + b", a=x, b=x)
        assert waits() == (1, 1)
        op(x=x)
        assert waits() == (2, 2)
        x.__dlpack__(stream=other)
        assert waits() == (3, 2)
    del x
    assert waits() == (3, 3)


def test_only_a_stream_is_a_stream():
    for bad in (None, -1, "0", True):
        with pytest.raises(TypeError, match="not a CUDA stream"), kiln.use_stream(bad):
            pass


@pytest.mark.parametrize("kind", [Streamless, Bare])
def test_a_producer_that_takes_no_stream_is_ordered_by_the_default_one(kind, driver):
    x, stream = kind([1, 2]), driver.stream()
    assert kiln.eval("y = x + 1", x=x).numpy().tolist() == [2, 3]
    waits = driver.count_waits(stream, driver.primary)
    with kiln.use_stream(stream):
        kiln.eval("y = x + 1", x=x)
    assert waits() == (1, 1)


def test_a_producer_s_own_error_is_raised():
    with pytest.raises(ZeroDivisionError):
        kiln.eval("y = x", x=Foreign([1], lambda capsule: 1 / 0))


def test_cupy_12_s_current_stream_is_used(monkeypatch, driver):
    stream = types.SimpleNamespace(ptr=driver.stream())
    cuda = types.SimpleNamespace(
        get_current_stream=lambda: stream, Device=lambda: types.SimpleNamespace(id=0)
    )
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda))
    assert kiln.empty(1).__cuda_array_interface__["stream"] == stream.ptr


def test_a_managed_array_is_on_the_gpu_that_the_driver_names(is_emulated):
    if not is_emulated:
        pytest.skip("this test needs the emulator's two GPUs")

    def as_managed(capsule):
        field(capsule, DEVICE_TYPE).value, field(capsule, DEVICE_ID).value = MANAGED, 0

    y = kiln.eval("y = x + 1", x=Foreign(kiln.asarray([1], device=1), as_managed))
    assert (y.device, y.item()) == (1, 2)


def test_only_a_copy_is_flagged_as_one():
    x = kiln.asarray([1, 2])
    for keywords, flags in [
        ({}, 0),
        ({"copy": False}, 0),
        ({"copy": True}, COPIED),
        ({"dl_device": (1, 0)}, COPIED),
    ]:
        assert field(capsule := x.__dlpack__(max_version=(1, 0), **keywords), FLAGS).value == flags, capsule


@pytest.mark.parametrize(
    ("kind", "name"), [(Foreign, "used_dltensor_versioned"), (Unversioned, "used_dltensor")]
)
def test_a_consumed_capsule_is_renamed_and_no_longer_holds_the_memory(kind, name):
    kiln.synchronize()
    capsules, before = [], kiln.memory_usage().bytes
    view = kiln.asarray(kind([1, 2], capsules.append))
    assert f'"{name}"' in repr(capsules[0])
    assert kiln.memory_usage().bytes == before + 16
    del view
    assert kiln.memory_usage().bytes == before


def test_jax_gets_a_copy_of_a_view_that_it_would_refuse():
    def as_jax(expression, x):
        return eval(expression, {"__name__": "jax._src.dlpack", "x": x})

    x = kiln.empty((4, 8), "f32")
    for view, flags in [
        (x, 0),
        (x.T, 0),
        (x[1], 0),
        (x[0, 1:], COPIED),
        (x[:, :4], COPIED),
        (x[::-1], COPIED),
    ]:
        assert field(capsule := as_jax("x.__dlpack__(max_version=(1, 0))", view), FLAGS).value == flags, (
            capsule
        )
    assert not as_jax("hasattr(x, '__cuda_array_interface__')", x)


def test_a_c_program_with_a_dlpack_0_header_runs(tmp_path):
    include = ("-I", ROOT / "include")
    macros = run("cc", "-E", "-dM", *include, ROOT / "include/kiln/kiln.h", status=None)
    if "#define DLPACK_VERSION " not in macros:
        pytest.skip("this test needs the system to have a dlpack.h from before version 1")
    run("cc", "-c", *include, ROOT / "examples/row_sums.c", cwd=tmp_path)
    run("c++", "row_sums.o", BUILD / "lib/libkiln.a", "-pthread", "-ldl", cwd=tmp_path)
    emulated = {"KILN_DRIVER": EMULATOR, "KILN_NVRTC": EMULATOR, "KILN_CACHE_DIR": tmp_path / "cache"}
    assert list(map(float, run(tmp_path / "a.out", env=emulated).split())) == [3, 7.5]
