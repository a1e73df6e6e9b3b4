"""The CUDA Array Interface, with stand-ins for other libraries that need no GPU."""

import weakref

import numpy as np
import pytest

import kiln
from driver import driver_fixture  # noqa: F401
from support import raises


class Foreign:
    def __init__(self, tensor, **changes):
        self.tensor = tensor
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__ | changes


class Managed(np.ndarray):
    """Like Numba's, it is a NumPy array as well."""


@pytest.mark.parametrize("dtype", ["bool", "u8", "i16", "f16", "f64", "c64"])
def test_a_view_goes_there_and_back(dtype):
    x = kiln.asarray(np.arange(24).reshape(4, 6) % 3, dtype).T[1::2, 1:]
    back = kiln.asarray(Foreign(x))
    assert (back.dtype, back.shape, back.strides) == (dtype, (3, 3), (2, 6))
    assert back.__cuda_array_interface__["data"] == x.__cuda_array_interface__["data"]
    assert (back.numpy() == x.numpy()).all()


def test_what_a_tensor_says_of_itself():
    x = kiln.empty((2, 3), "f32")
    interface = x[:, 1:].__cuda_array_interface__
    assert interface.pop("data") == (x.__cuda_array_interface__["data"][0] + 4, False)
    assert interface == {"version": 3, "shape": (2, 2), "strides": (12, 4), "typestr": "<f4", "stream": 1}
    assert x[:0].__cuda_array_interface__["data"] == (0, False)
    assert not hasattr(kiln.empty(1, "bf16"), "__cuda_array_interface__")
    with pytest.raises(BufferError, match="negative stride"):
        Foreign(x[::-1])


def test_writes_reach_the_producer():
    x = kiln.asarray([1, 2, 3])
    kiln.eval("x += 1", x=Foreign(x, strides=None, stream=None, version=2))
    kiln.asarray(Foreign(x))[0] = 9
    managed = np.zeros(3, np.int64).view(Managed)
    managed.__cuda_array_interface__ = x.__cuda_array_interface__
    kiln.asarray(managed)[1] = 7
    assert x.numpy().tolist() == [9, 7, 4]


def test_it_serves_as_an_operand_and_an_index_with_any_strides_and_shape():
    x = kiln.asarray([2, 0, 1])
    backwards = Foreign(x[2:], shape=(3,), strides=(-8,))
    assert (x + backwards).numpy().tolist() == [3, 0, 3]
    assert x[backwards].numpy().tolist() == [0, 2, 1]
    assert kiln.asarray(Foreign(x[:0])).shape == (0,)
    assert kiln.asarray(Foreign(x[0])).item() == 2


def test_the_producer_lives_as_long_as_its_view():
    producer = Foreign(kiln.asarray([1]))
    alive, view = weakref.ref(producer), kiln.asarray(producer)
    del producer
    assert alive() is not None
    del view
    assert alive() is None


def test_a_read_only_array_is_never_written():
    x = kiln.asarray([1])
    view = kiln.asarray(Foreign(x, data=(x.__cuda_array_interface__["data"][0], True)))
    with raises("argument", "read-only"):
        view += 1
    assert view.__cuda_array_interface__["data"][1]


@pytest.mark.parametrize(
    ("changes", "code", "message"),
    [
        ({"typestr": ">i8"}, "dtype", "no dtype '>i8'"),
        ({"typestr": "<m8"}, "dtype", "no dtype '<m8'"),
        ({"typestr": "|V2"}, "dtype", "no dtype"),
        ({"strides": (6,)}, "argument", "not multiples"),
        ({"mask": object()}, "argument", "mask"),
        ({"version": 4}, "argument", "version 4"),
        ({"data": (4096, False)}, "argument", "not in a GPU's memory"),
        ({"data": 5}, "argument", "malformed"),
        ({"stream": -1}, "argument", "not a CUDA stream"),
    ],
)
def test_what_is_refused(changes, code, message):
    with raises(code, f"'x': .*{message}"):
        kiln.eval("y = x", x=Foreign(kiln.asarray([1, 2]), **changes))


def test_the_stream_is_waited_for_and_waits_in_turn(driver):
    stream = driver.stream()
    x = Foreign(kiln.asarray([1]), stream=stream)
    waits = driver.count_waits(driver.primary, stream)
    kiln.eval("x += 1", x=x)
    assert waits() == (1, 1)


def test_a_consumer_is_told_the_stream_and_is_waited_for_before_the_free(driver):
    home, consumer = driver.stream(), driver.stream()
    waits = driver.count_waits(consumer, home)
    with kiln.use_stream(home):
        x = kiln.empty(1)
    with kiln.use_stream(consumer):
        assert x.__cuda_array_interface__["stream"] == home
    del x
    assert waits() == (1, 1)
