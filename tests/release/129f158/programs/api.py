"""Names everything in the Python API of release 129f158. It writes to the working folder. Never edit it."""

import copy
import operator
from pathlib import Path

import numpy as np

import kiln

messages: list[str] = []
kiln.configure(
    cache_dir="cache",
    cache_limit=1 << 30,
    cache_layers=[],
    bundles=[],
    strict=False,
    no_fallback=True,
    record="calls.json",
    log=lambda level, message: messages.append(level),
    memory_limit=1 << 30,
    fork_safe=False,
    emulate=False,
)
assert kiln.__version__[0].isdigit()

# Tensors
host = np.array([[1, 2], [3, 4]], np.int32)
x: kiln.Tensor = kiln.asarray(source=host, dtype="i32", device=0)
y = kiln.empty(shape=(2, 2), dtype=np.int32, device=0)
assert (x.dtype, x.shape, x.strides, x.ndim, x.size, x.device) == ("i32", (2, 2), (2, 1), 2, 4, 0)
assert x.T.strides == x.permute(axes=(1, 0)).strides == (1, 2)
assert x.reshape(shape=-1)[1:3].numpy().tolist() == [2, 3]
assert [len(row) for row in x] == [2, 2]
assert (x[1, 1].item(), int(x[0, 1]), float(x[0, 0]), complex(x[0, 0]), bool(x[0, 0])) == (4, 2, 1, 1, True)
for twin in (x.copy(), copy.copy(x), copy.deepcopy(x)):
    assert np.array_equal(twin.__array__(dtype=None, copy=None), host)
assert x.__dlpack_device__() == (2, 0)
assert "dltensor" in repr(x.__dlpack__(stream=None, max_version=(1, 0), dl_device=(2, 0), copy=False))
assert "i32[2,2]" in repr(x)
assert x in {x}

y[...] = x
y += x
assert np.array_equal(y, 2 * host)
assert np.array_equal(10 - x, 10 - host)
assert np.array_equal(x[kiln.asarray([1, 0])], host[[1, 0]])
for name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "matmul",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
):
    apply = getattr(operator, f"__{name}__")
    assert np.array_equal(apply(x, x), apply(host, host))
    assert all(hasattr(x, form) for form in (f"__r{name}__", f"__i{name}__"))
for apply in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
    assert np.array_equal(apply(x, 3), apply(host, 3))
for apply in (operator.neg, operator.pos, operator.abs, operator.invert):
    assert np.array_equal(apply(x), apply(host))

# Programs
options = kiln.Options(
    dependent_launch=False, candidate=0, exact_shapes=True, fast_math=True, portable=True, line_info=True
)
spec = kiln.Spec(dtype="i32", shape=(2, 2), strides=(2, 1), align=16, device=0)
operation: kiln.Operation = kiln.prepare("y = x * s", options, x=spec, s=3)
output = operation.outputs["y"]
assert (output.dtype, output.shape, output.strides, output.align) == ("i32", (2, 2), None, 16)
with kiln.use_stream(stream=0):
    operation.launch(x=x, s=5, y=y)
    kiln.synchronize(device=0)
assert np.array_equal(y, 5 * host)
assert np.array_equal(operation(x=x, s=2), kiln.eval("y = x * s", options, x=x, s=2))

# The application's own code
Path("two.cuh").write_text("#define TWO 2\n")
kiln.define_function(
    name="scaled",
    source='#include "two.cuh"\ntemplate <class T> __device__ T scaled(T x, T y) { return TWO * x + y; }',
    arity=2,
    headers=[Path("two.cuh")],
    takes_integers=True,
)
kiln.define_kernel(
    name="reverse",
    arguments="const T* x, T* y, i32 n",
    source="""#include "one.cuh"
    extern "C" __global__ void reverse(const T* x, T* y, int n) {
      using kiln::i8, kiln::u8, kiln::i16, kiln::i32, kiln::i64, kiln::f8e4m3, kiln::f8e5m2, kiln::f16;
      using kiln::bf16, kiln::f32, kiln::f64, kiln::c64, kiln::c128;
      struct Add { __device__ T operator()(T a, T b) const { return a + b; } };
      const int i = threadIdx.x;
      T* staged = (T*)kiln::dynamic_shared_memory();
      if (i < n) staged[i] = x[i];
      const T threads = kiln::reduce_block<THREADS>(T(ONE), Add());
      const c64 z = sqrt(exp(log(c64{4, 0})));
      const bool is_right = kiln::convert<f16>(1.0f).bits == 0x3c00 && z.re > 1.9f && z.im == 0;
      if (i < n && is_right) y[i] = staged[n - 1 - i] + threads;
    }""",
    headers={"one.cuh": "#define ONE 1\n"},
    parameters=["T", "THREADS"],
)
program = "reverse(scaled(x, 1), y, 4, grid=(1, 1, 1), block=32, shared_bytes=16, T=i32, THREADS=32)"
assert kiln.eval(program, x=x, y=y) is None
assert y.numpy().tolist() == [[41, 39], [37, 35]]

# Errors
try:
    kiln.eval("y = x[9]", x=x)
except kiln.Error as error:
    found = (error.code, error.log)
assert found == ("shape", "")
assert str(kiln.Error(code="io", message="text", log="log")) == "text"

# Warming up, and counts
workload = b'{"version": 1, "ops": [{"program": "y = 1"}]}'
warmup: kiln.Warmup = kiln.prewarm(workload, background=True)
warmup.wait()
assert warmup.done()
assert kiln.preload(workload, background=False, device=0).done()
counters: kiln.Counters = kiln.counters()
assert counters.compiled == counters.missed > 0
assert (counters.cached, counters.fallbacks) == (0, 0)
assert counters.compile_seconds > 0
usage: kiln.MemoryUsage = kiln.memory_usage(device=0)
assert 0 < usage.bytes <= usage.peak_bytes
assert usage.pool_bytes > 0
assert "info" in messages
assert "y = x * s" in Path("calls.json").read_text()
print("passed")
