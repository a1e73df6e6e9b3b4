"""Streams of other contexts than the current one. test_libraries.py shows their order on a GPU."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import kiln
from driver import driver_fixture  # noqa: F401
from support import raises


@pytest.fixture(params=["green_stream", "stream_of_new_context"])
def stream(request, driver):
    return getattr(driver, request.param)()


def test_calls_and_frees_keep_order_with_the_default_stream(driver, stream):
    x = kiln.asarray([5, 5])
    waits = driver.count_waits(stream, driver.primary)
    with kiln.use_stream(stream):
        y = kiln.eval("y = x + 1", x=x)
        assert waits() == (1, 1)
        op = kiln.prepare("x += 1", x=x)
        op.launch(x=x)
        assert waits() == (2, 2)
        assert x.numpy().tolist() == [6, 6]
        assert waits() == (3, 2)
    y += 1
    assert waits() == (4, 3)
    y.__dlpack__(stream=1)
    assert waits() == (4, 4)
    del y
    assert waits() == (5, 4)


def test_a_tensor_remembers_whose_default_stream_it_was_made_on(driver, stream):
    context = driver.context_of(stream)
    with driver.current(context):
        x = kiln.asarray([1, 2]) + 1
    waits = driver.count_waits(context, driver.primary)
    x += 1
    assert waits() == (1, 1)
    assert x.numpy().tolist() == [3, 4]


def test_an_operation_is_prepared_for_the_stream_in_use(stream):
    x = kiln.asarray([1, 2, 3])
    with kiln.use_stream(stream):
        op = kiln.prepare("x = x[::-1] * 2; y = x + 1", x=x)
        op.launch(x=x, y=op(x=x))
        assert op(x=x).numpy().tolist() == [25, 17, 9]
    assert x.numpy().tolist() == [24, 16, 8]


def test_an_operation_runs_in_green_contexts_and_in_no_other(driver):
    x = kiln.asarray([1, 2, 3])
    op = kiln.prepare("x = x[::-1] * 2", x=x)
    with kiln.use_stream(driver.green_stream()):
        op(x=x)
    with kiln.use_stream(driver.stream_of_new_context()), raises("argument", "another context"):
        op(x=x)
    assert x.numpy().tolist() == [6, 4, 2]


def test_threads_share_a_green_context_that_is_current_to_one_of_them(driver):
    stream = driver.green_stream()

    def work(x):
        with kiln.use_stream(stream):
            return kiln.prepare("y = x * 2", x=x)(x=x + 1).item()

    with driver.current(driver.context_of(stream)), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, map(kiln.asarray, range(20)))) == list(range(2, 42, 2))
