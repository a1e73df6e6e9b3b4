"""Streams, events, graphs and copies from the host, with no other library."""

import gc

import ml_dtypes
import numpy as np
import pytest

import kiln
from support import raises


def test_a_graph_replays_its_calls_on_new_values():
    step = kiln.jit(lambda x, w: (x * w).sum(1))
    x, w, count = kiln.zeros((2, 3)), kiln.asarray([1, 2, 3], "f32"), kiln.asarray([0])
    with kiln.capture() as graph:
        y = step(x + 1, w)
        count += 1
    assert count.item() == 0
    del w
    gc.collect()
    others = [kiln.full(3, 99.0) for _ in range(4)]
    for value, stream in [(1, kiln.Stream()), (2, 0)]:
        x.copy_from(np.full((2, 3), value, np.float32))
        with kiln.use_stream(stream):
            graph.replay()
        assert (y.numpy().tolist(), count.item()) == ([6 * (value + 1)] * 2, value)
    assert others[0].numpy().tolist() == [99] * 3


def test_a_graph_keeps_what_an_earlier_capture_of_its_stream_made():
    stream, x, y = kiln.Stream(), kiln.asarray([1, 2]), kiln.empty(2, "i64")
    with kiln.capture(stream) as first:
        made = x + 1
    with kiln.capture(stream) as second:
        y[...] = made
    first.replay()
    kiln.synchronize()
    before = kiln.memory_usage().bytes
    del first, made
    second.replay()
    assert (y.numpy().tolist(), kiln.memory_usage().bytes) == ([2, 3], before)


def test_a_capture_uses_dropped_tensors_again():
    x = kiln.zeros(1 << 14)
    before = kiln.memory_usage().bytes
    with kiln.capture() as graph:
        for _ in range(20):
            x = x + 1
    assert kiln.memory_usage().bytes - before < 4 * (4 << 14)
    graph.replay()
    assert x[0].item() == 20


def test_a_capture_that_fails_leaves_its_stream_usable():
    x, stream = kiln.asarray([1]), kiln.Stream(-1)
    with raises("argument", "while the stream is being captured"), kiln.capture(stream) as graph:
        (x + 1).item()
    with raises("argument", "has not ended, or has failed"):
        graph.replay()
    with raises("argument", "default stream"), kiln.capture(0):
        pass
    with kiln.capture(stream), raises("argument", "already"), kiln.capture(stream):
        pass
    with kiln.use_stream(stream):
        assert (x + 1).item() == 2


def test_an_event_orders_two_streams():
    first, second = kiln.Stream(), kiln.Stream()
    with kiln.use_stream(first):
        x = kiln.full(9, 4)
        ready = kiln.Event()
    ready.hold_back(second)
    done = kiln.Event(second)
    done.synchronize()
    assert ready.is_reached()
    second.synchronize()
    assert x.numpy().tolist() == [4] * 9


def test_a_copy_from_pinned_memory_keeps_its_source():
    x = kiln.zeros((3, 2), "i32")
    source = kiln.pinned((2, 3), "i32")
    source[...] = [[1, 2, 3], [4, 5, 6]]
    x.T.copy_from(source, wait=False)
    del source
    assert x.numpy().tolist() == [[1, 4], [2, 5], [3, 6]]
    x[0].copy_from([8, 9])
    assert x[0].numpy().tolist() == [8, 9]
    with raises("dtype", "cannot copy float64"):
        x.copy_from(np.zeros((3, 2)))
    with raises("shape", r"shape \[2\]"):
        x.copy_from(np.zeros(2, np.int32))


def test_bf16_comes_in_as_its_bits_or_from_ml_dtypes():
    host = np.array([[1.5, -2], [3, 0.25]], ml_dtypes.bfloat16)
    for tensor in (
        kiln.asarray(host),
        kiln.asarray(host.view(np.uint16)).view("bf16"),
        kiln.asarray(host.view(np.uint8)).view("bf16"),
    ):
        assert (tensor.dtype, tensor.numpy().tolist()) == ("bf16", host.tolist())


def test_a_view_as_another_dtype_is_numpy_s():
    host = np.arange(24, dtype=np.int16).reshape(3, 8)
    x = kiln.asarray(host)
    for dtype in (np.uint8, np.int64):
        np.testing.assert_array_equal(x[::-1, 4:].view(dtype), host[::-1, 4:].view(dtype), strict=True)
    x.view("i32")[0] = 0
    assert x[0].numpy().tolist() == [0] * 8


@pytest.mark.parametrize(
    ("code", "message", "index", "dtype"),
    [
        ("shape", "contiguous rows", np.s_[:, ::2], "u8"),
        ("shape", "whole elements", np.s_[:, :3], "i32"),
        ("shape", "contiguous rows", np.s_[0, 0], "u8"),
        ("argument", "not aligned", np.s_[:, 1:3], "i32"),
        ("dtype", "0 or 1", np.s_[:], "bool"),
    ],
)
def test_a_view_that_the_bytes_do_not_allow_is_refused(code, message, index, dtype):
    with raises(code, message):
        kiln.empty((3, 8), "i16")[index].view(dtype)
