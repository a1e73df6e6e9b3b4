"""PyTorch, CuPy, Numba and JAX on a GPU. A spinning kernel delays a stream, so that missing order shows."""

import functools
import gc
import os
import sys

import numpy as np
import pytest

import kiln
from driver import driver_fixture  # noqa: F401
from support import ROOT, raises, run

N = 1 << 20
PLUS_ONE = "y = x + 1"


@pytest.fixture
def torch(library):
    torch = library("torch")
    # Compiling takes longer than the delay, and would hide a race. So does loading a kernel, which waits.
    x = torch.from_dlpack(kiln.eval(PLUS_ONE, x=torch.zeros(N, device="cuda")))
    kiln.eval("x += 1", x=x.fill_(1))
    x.clone()
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    return torch


@pytest.fixture
def cupy(library):
    return library("cupy")


@pytest.fixture
def jnp(library):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return library("jax.numpy")


def delay(torch):
    torch.cuda._sleep(100_000_000)


def late_fill(torch, value):
    x = torch.zeros(N, device="cuda")
    delay(torch)
    return x.fill_(value)


@pytest.mark.parametrize("name", ["pytorch", "mixture_of_experts"])
def test_the_examples(library, name):
    library("torch")
    assert "agree" in run(sys.executable, ROOT / f"examples/{name}.py")


@pytest.mark.parametrize("name", ["bool", "uint8", "int16", "float16", "bfloat16", "float64", "complex64"])
def test_torch_tensors_go_there_and_back_with_no_copy(torch, name):
    x = (torch.arange(60, device="cuda") % 7).to(getattr(torch, name)).reshape(6, 10).T[1::2, 1:]
    back = torch.from_dlpack(kiln.asarray(x))
    assert (back.data_ptr(), back.stride(), back.dtype) == (x.data_ptr(), x.stride(), x.dtype)
    assert torch.equal(torch.from_dlpack(kiln.eval("y = x", x=x)), x)


@pytest.mark.parametrize(("name", "dtype"), [("float8_e4m3fn", "f8e4m3"), ("float8_e5m2", "f8e5m2")])
def test_fp8_means_what_it_does_to_torch(torch, name, dtype):
    x = torch.linspace(-400, 400, 1001, device="cuda")
    rounded = x.to(getattr(torch, name))
    try:
        rounded.__dlpack__()
    except (BufferError, RuntimeError):
        pytest.skip("this PyTorch does not export fp8")
    assert torch.equal(torch.from_dlpack(kiln.eval("y = cast(x, f32)", x=rounded)), rounded.float())
    assert torch.equal(torch.from_dlpack(kiln.asarray(x, dtype)).float(), rounded.float())


def test_empty_and_rank_0_torch_tensors(torch):
    assert torch.from_dlpack(kiln.eval(PLUS_ONE, x=torch.empty(0, 3, device="cuda"))).shape == (0, 3)
    assert torch.from_dlpack(kiln.eval(PLUS_ONE, x=torch.tensor(2, device="cuda"))).item() == 3


def test_torch_tensors_that_are_refused(torch):
    z = torch.ones(2, device="cuda", dtype=torch.complex64)
    weight = torch.nn.Parameter(torch.ones(2, device="cuda"))
    for x, message in [
        (z.cpu(), "CPU"),
        (z.cpu().pin_memory(), "CPU"),
        (z.conj(), "lazy"),
        (z.conj().imag, "lazy"),
        (weight, "gradient"),
    ]:
        with raises("argument", f"'x': .*{message}"):
            kiln.eval(PLUS_ONE, x=x)
    with torch.no_grad():
        assert kiln.eval(PLUS_ONE, x=weight).numpy().tolist() == [2, 2]


def test_a_call_is_queued_on_torch_s_current_stream_and_does_not_wait(torch):
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        y = kiln.eval(PLUS_ONE, x=kiln.eval(PLUS_ONE, x=late_fill(torch, 3)))
        assert not stream.query()
        assert torch.from_dlpack(y).eq(5).all()


def test_a_result_is_taken_and_used_on_other_streams(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        y = kiln.eval(PLUS_ONE, x=late_fill(torch, 3))
    with torch.cuda.stream(torch.cuda.Stream()):
        taken = torch.from_dlpack(y).clone()
        delay(torch)
        kiln.eval("x += 1", x=y)
    assert (y.numpy() == 5).all()
    torch.cuda.synchronize()
    assert taken.eq(4).all()


def test_a_result_is_not_reused_while_another_stream_reads_it(torch):
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(first):
        x = torch.zeros(N, device="cuda")
        y = kiln.eval(PLUS_ONE, x=x)
    with torch.cuda.stream(second):
        taken = torch.from_dlpack(y)
        delay(torch)
        copy = taken.clone()
    del y, taken
    with torch.cuda.stream(first):
        kiln.eval(PLUS_ONE, x=x.fill_(8))
    torch.cuda.synchronize()
    assert copy.eq(1).all()


def test_use_stream_keeps_order_with_torch_s(torch):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = late_fill(torch, 3)
        with kiln.use_stream(torch.cuda.Stream()):
            kiln.eval("x += 1", x=x)
        assert x.eq(4).all()


def test_one_operation_on_two_streams_takes_turns_on_its_workspace(torch):
    op = kiln.prepare("x[1:] = x[:-1]", x=kiln.Spec("f32", (N,)))
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    a, b = torch.zeros(N, device="cuda"), torch.zeros(N, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(first):
        delay(torch)
        op(x=a)
    with torch.cuda.stream(second):
        op(x=b)
    second.synchronize()
    assert first.query()


def test_a_captured_sum_takes_other_lengths(torch):
    x, lengths = torch.ones(90000, 8, device="cuda"), torch.zeros(3, dtype=torch.int32, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = torch.from_dlpack(kiln.eval("y = segment_sum(x, n)", x=x, n=lengths))
    for value, given in enumerate([[90000, 0, 0], [5, 70000, 9], [0, 1, 89999]], 1):
        x.fill_(value)
        lengths.copy_(torch.tensor(given))
        graph.replay()
        assert y.tolist() == [[value * length] * 8 for length in given]


def test_calls_are_captured_in_torch_s_graphs(torch):
    x, bias = torch.zeros(8, 4096, device="cuda"), kiln.asarray(np.ones(8, np.float32))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = torch.from_dlpack(kiln.eval("y = sum(x, 1)", x=x) + bias * 2) * 2
    for value in (1, 2):
        x.fill_(value)
        graph.replay()
        assert y.tolist() == [2 * (4096 * value + 2)] * 8


def test_cupy_arrays_go_there_and_back_with_no_copy(cupy):
    x = cupy.arange(24, dtype="f4").reshape(4, 6)[::-1, ::-2]
    back = cupy.from_dlpack(kiln.asarray(x)[::-1, ::-1])
    assert (back.data.ptr, back.strides) == (x[::-1, ::-1].data.ptr, (24, 8))
    assert (cupy.from_dlpack(kiln.eval(PLUS_ONE, x=x)) == x + 1).all()
    with raises("argument", "not multiples"):
        kiln.eval(PLUS_ONE, x=cupy.ndarray(2, "f4", x.data, strides=(6,)))


def test_cupy_s_stream_is_used_and_kept_alive(torch, cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(N, "f4")
        x.fill(1)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            delay(torch)
        x.fill(3)
        y = kiln.eval(PLUS_ONE, x=x)
        assert not stream.done
    del stream
    gc.collect()
    assert (y.numpy() == 4).all()


def test_two_libraries_on_two_streams(torch, cupy):
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        y = cupy.zeros(N, "f4")
        kiln.eval(PLUS_ONE, x=torch.zeros(N, device="cuda"), y=y)
        kiln.eval(PLUS_ONE, x=late_fill(torch, 3), y=y)
        assert (y.get() == 4).all()


def test_jax_arrays_go_there_and_back_with_no_copy_and_are_never_written(jnp):
    x = jnp.arange(N, dtype="float32")
    assert jnp.from_dlpack(kiln.eval(PLUS_ONE, x=x))[-1] == N
    owned = kiln.eval(PLUS_ONE, x=x)
    taken = jnp.from_dlpack(owned)
    owned[0] = 7
    kiln.synchronize()
    assert taken[0] == 7
    with raises("argument", "'x' is read-only"):
        kiln.eval("x += 1", x=x)


def test_jax_does_not_reuse_an_array_that_a_call_has_yet_to_read(torch, jnp):
    jnp.full(N, 1.0).block_until_ready()
    delay(torch)
    y = kiln.eval(PLUS_ONE, x=jnp.full(N, 3.0))
    others = [jnp.full(N, 9.0).block_until_ready() for _ in range(4)]
    assert (y.numpy() == 4).all(), others


def test_jax_takes_any_view(jnp):
    x = kiln.asarray(np.arange(64, dtype="f4").reshape(8, 8))
    for view in (x[0, 1:], x[:, ::2], x[::-1], x.T):
        for take in (jnp.from_dlpack, jnp.asarray):
            assert (np.asarray(take(view) + 1) == view.numpy() + 1).all()


def test_jax_s_asarray_outlives_the_tensor(jnp):
    taken = jnp.asarray(kiln.asarray(np.ones(N, "f4")))
    others = [kiln.asarray(np.zeros(N, "f4")) for _ in range(4)]
    assert taken.sum() == N, others


@pytest.mark.parametrize("kind", ["green_stream", "stream_of_new_context"])
@pytest.mark.parametrize("is_prepared", [False, True])
def test_a_stream_of_another_context_keeps_order_both_ways(torch, driver, kind, is_prepared):
    stream, y = getattr(driver, kind)(), torch.zeros(N, device="cuda")
    spin = 'extern "C" __global__ void spin(float*) { for (auto t = clock64(); clock64() - t < 1e8;); }'
    kiln.define_kernel("spin", "f32* y", spin)
    program = f"spin(y, grid=1, block=1); {PLUS_ONE}"
    with kiln.use_stream(stream):
        op = kiln.prepare(program, x=y.clone(), y=y)
        call = op.launch if is_prepared else functools.partial(kiln.eval, program)
        call(x=y.clone(), y=y)
        x = torch.zeros(N, device="cuda")
        for _ in range(3):
            delay(torch)
        call(x=x.fill_(5), y=y)
    assert y.clone().eq(6).all()


def test_a_green_stream_s_result_is_not_reused_while_the_default_stream_reads_it(torch, driver):
    green, x = driver.green_stream(), kiln.asarray(np.zeros(N, "f4"))
    with kiln.use_stream(green):
        other = kiln.asarray(np.full(N, 8, "f4"))
        taken = torch.from_dlpack(kiln.eval(PLUS_ONE, x=x))
    delay(torch)
    copy = taken.clone()
    del taken
    with kiln.use_stream(green):
        kiln.eval(PLUS_ONE, x=other)
    assert copy.eq(1).all()


def test_a_capture_uses_dropped_memory_again(torch):
    size = 64 << 20
    start, before = torch.zeros(size // 4, device="cuda"), kiln.memory_usage().bytes
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        v = start
        for _ in range(32):
            v = torch.from_dlpack(kiln.eval(PLUS_ONE, x=v))
    assert kiln.memory_usage().bytes - before <= 2 * size
    for value in (1, 50):
        start.fill_(value)
        graph.replay()
        assert v.eq(value + 32).all()


def test_cupy_and_torch_view_a_tensor_and_wait_for_it(torch, cupy):
    for take in (cupy.asarray, functools.partial(torch.as_tensor, device="cuda")):
        with torch.cuda.stream(torch.cuda.Stream()):
            y = kiln.eval(PLUS_ONE, x=late_fill(torch, 3))
        view = take(y[1::2])
        assert view[-1].item() == 4
        view[0] = 9
        assert y[:3].numpy().tolist() == [4, 9, 4]


def test_cupy_s_managed_memory(cupy):
    x = cupy.ndarray(4, "f4", cupy.cuda.malloc_managed(16))
    kiln.eval("x = 3", x=x)
    assert (kiln.asarray(x).device, x.tolist()) == (0, [3] * 4)


def test_numba_arrays_go_there_and_back_with_no_copy_and_in_order(torch, library):
    cuda = library("numba.cuda")
    side = torch.cuda.Stream()
    x = cuda.to_device(np.zeros(N, "f4"), stream=cuda.external_stream(side.cuda_stream))
    filled = torch.as_tensor(x, device="cuda")
    with torch.cuda.stream(side):
        delay(torch)
        filled.fill_(3)
    kiln.eval("x += 1", x=x)
    y = kiln.eval(PLUS_ONE, x=x)
    assert (y.numpy() == 5).all()
    cuda.as_cuda_array(y).copy_to_device(np.ones(N, "f4"))
    assert (y.numpy() == 1).all()
    for host in (cuda.managed_array(4, "f4"), cuda.mapped_array(4, "f4")):
        kiln.asarray(host)[:] = 7
        assert host.tolist() == [7] * 4
