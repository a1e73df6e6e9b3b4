"""Traced functions and operators inside PyTorch, and the arrays that other libraries get back."""

import json
import os
import socket
import sys

import numpy as np
import pytest

import kiln
from support import ROOT, raises, run


@pytest.fixture
def torch(library):
    return library("torch")


@kiln.jit
def scaled_rows(x, scale):
    return (x * scale).sum(1)


@pytest.mark.parametrize("name", ["torch", "cupy", "jax.numpy", "numba.cuda"])
def test_results_are_arrays_of_the_caller_s_library(library, name):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    module, host = library(name), np.float32([[1, 2], [3, 4]])
    x = (
        module.to_device(host)
        if name == "numba.cuda"
        else module.asarray(host, **{"device": "cuda"} if name == "torch" else {})
    )
    for y in (scaled_rows(x, 2), scaled_rows.prepare(x, 2)(x, 2), kiln.sum(kiln.add(x, x), 1)):
        assert type(y) is type(x)
        assert kiln.asarray(y).numpy().tolist() == [6, 14]


def test_warm_calls_refuse_what_first_calls_do(torch):
    z = torch.ones(4, dtype=torch.complex64, device="cuda") * 1j
    weight = torch.nn.Parameter(torch.ones(4, device="cuda"))
    for _ in range(2):
        with torch.no_grad():
            assert kiln.add(weight, z.imag).tolist() == [2] * 4
        for value, message in [
            (weight, "gradient"),
            (z.conj(), "lazy"),
            (z.conj().imag, "lazy"),
            (torch.ones(4).cpu(), "CPU"),
        ]:
            with raises("argument", message):
                kiln.eval("y = x + 1", x=value)


def test_a_traced_function_runs_in_either_kind_of_graph(torch):
    x = torch.zeros(2, 3, device="cuda")
    scaled_rows(x, 2)
    with torch.cuda.graph(theirs := torch.cuda.CUDAGraph()):
        first = scaled_rows(x, 2)
    with kiln.capture() as ours:
        second = scaled_rows(x, 3)
    x.fill_(1)
    theirs.replay()
    ours.replay()
    assert (first.tolist(), second.tolist()) == ([6, 6], [9, 9])


@kiln.jit
def remember(x, cache, position, negate):
    cache[position] = x[0]
    return (-x if negate else x).reshape(-1), x[:3].sum(1)


@pytest.fixture(scope="module")
def operators(library):
    library("torch")
    x = kiln.Spec("f32", (4, 8))
    return (
        kiln.torch_op("kiln_test::rows", "y = sum(x * s, 1)", x=x, s=1.0),
        kiln.torch_op("kiln_test::remember", remember, x=x, cache=x, position=0, negate=True),
    )


def test_an_operator_declares_its_shapes_and_its_writes(torch, operators):
    x, cache = torch.rand(5, 8, device="cuda"), torch.zeros(9, 8, device="cuda")
    assert "Tensor(a1!) cache" in str(torch.ops.kiln_test.remember.default._schema)
    for operator, arguments in zip(operators, [(x, 2.0), (x, cache, 3, False)], strict=True):
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_operators_work_inside_torch_compile(torch, operators, mode):
    @torch.compile(fullgraph=True, mode=mode)
    def model(x, cache):
        flat, sums = operators[1](x * 2, cache, 1, True)
        return operators[0](flat.view(x.shape), 0.5) + cache[1].sum(), sums

    cache = torch.zeros(4, 8, device="cuda")
    torch._dynamo.mark_static_address(cache)
    for rows in (5, 5, 5, 5, 2):
        x = torch.rand(rows, 8, device="cuda")
        torch.testing.assert_close(model(x, cache), (2 * x[0].sum() - x.sum(1), 2 * x[:3].sum(1)))


def test_a_size_that_results_are_multiples_of_stays_dynamic(torch, operators):
    graphs = []
    backend = lambda graph, _: graphs.append(graph) or graph  # noqa: E731
    model = torch.compile(lambda x: operators[0](x, 1.0) + 1, dynamic=True, fullgraph=True, backend=backend)
    for rows in (5, 7, 300):
        assert model(torch.ones(rows, 8, device="cuda")).tolist() == [9] * rows
    assert len(graphs) == 1


def test_an_operator_may_not_return_its_argument(torch):
    with raises("argument", "only new tensors"):
        kiln.torch_op("kiln_test::same", kiln.jit(lambda x: x), x=kiln.Spec("f32", (4,)))


def test_ranks_share_a_cache_and_a_recording(torch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {
        "KILN_CACHE_DIR": tmp_path / "cache",
        "KILN_RECORD": tmp_path / "calls.json",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=4",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    output = run(sys.executable, *launcher, ROOT / "examples/tensor_parallel.py", env=env)
    kernels = len(json.loads((tmp_path / "cache/index.json").read_text())["entries"])
    assert f"4 ranks agree with PyTorch, and compiled {kernels} kernels between them" in output
    [op] = json.loads((tmp_path / "calls.json").read_text())["ops"]
    assert op["for"] == {"M": "1..64"}
