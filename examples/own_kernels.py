"""A function that fuses into Kiln's kernels, and a kernel of our own after them."""

import numpy as np

import kiln

kiln.define_function(
    "softclip",
    "template <class T> __device__ T softclip(T x, T top) { return top * tanh(x / top); }",
    arity=2,
)

HISTOGRAM = """
extern "C" __global__ void histogram(const T* x, int n, int* counts) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    const int bin = (kiln::convert<float>(x[i]) + 1) / 2 * BINS;
    atomicAdd(counts + min(max(bin, 0), BINS - 1), 1);
  }
}
"""
kiln.define_kernel("histogram", "const T* x, i32 n, i32* counts", HISTOGRAM, parameters=["T", "BINS"])

PROGRAM = """
y = softclip(mean(x, 1), 1)
counts = cast(arange(8) * 0, i32)
histogram(y, y.shape[0], counts, grid=4, block=128, BINS=8)
"""

x = np.random.default_rng(0).normal(size=(1000, 4)).astype(np.float32)
y, counts = kiln.eval(PROGRAM, x=kiln.asarray(x))
np.testing.assert_allclose(y.numpy(), np.tanh(x.mean(1)), atol=1e-6)
np.testing.assert_array_equal(counts.numpy(), np.histogram(y.numpy(), 8, (-1, 1))[0])
print("Kiln and NumPy agree:", counts.numpy())
