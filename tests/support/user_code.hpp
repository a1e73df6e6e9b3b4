// The functions and kernels that the tests of user code share.
#pragma once

#include "kiln/user_code.hpp"

namespace kiln::test {

inline UserFunction mix(const std::string& weight = "2") {
  return {.name = "mix",
          .arity = 2,
          .source = {"mix.cu",
                     "#include \"lib/weight.cuh\"\n"
                     "template <class T>\n"
                     "__device__ T mix(T x, T y) { return x * T(N) + y; }\n"},
          .headers = {{"lib/weight.cuh", "#pragma once\n#define N " + weight}}};
}

inline UserKernel axpy() {
  return {.name = "axpy",
          .arguments = "f32 a, const T* x, T* y, i32 n",
          .source = {"axpy.cu", R"(
extern "C" __global__ void axpy(float a, const T* x, T* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = kiln::convert<T>(a * kiln::convert<float>(x[i]) + kiln::convert<float>(y[i]));
})"},
          .parameters = {"T"}};
}

}  // namespace kiln::test
