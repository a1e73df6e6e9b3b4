// An application that owns its context, stream and memory, and has Kiln take a step in them.
// With the runtime API it is the same: wrap what cudaMalloc and cudaStreamCreate give.
#include <cuda.h>

#include <array>
#include <bit>
#include <iostream>
#include <kiln/kiln.hpp>

void check(CUresult status) {
  if (status != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(status));
}

int main() try {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  check(cuInit(0));
  check(cuDeviceGet(&device, 0));
  check(cuDevicePrimaryCtxRetain(&context, device));
  check(cuCtxPushCurrent(context));
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));

  // Three particles, each a position and a velocity.
  std::array<float, 6> particles = {0, 1, 10, 2, 20, 4};
  CUdeviceptr buffer = 0;
  check(cuMemAlloc(&buffer, sizeof(particles)));
  check(cuMemcpyHtoDAsync(buffer, particles.data(), sizeof(particles), stream));

  kiln::Runtime rt;
  const auto state = kiln::Tensor::wrap(std::bit_cast<void*>(buffer), kiln::f32, {3, 2});
  const kiln::Operation step = rt.prepare("state[:, 0] += dt * state[:, 1]", {{"state", state}, {"dt", 0.0}});

  // A launch never compiles, allocates or waits, whatever the scalar's value.
  for (const double dt : {0.5, 0.25}) step.launch({state, dt}, kiln::Stream::wrap(stream));

  check(cuMemcpyDtoHAsync(particles.data(), buffer, sizeof(particles), stream));
  check(cuStreamSynchronize(stream));
  for (std::size_t i = 0; i < particles.size(); i += 2) std::cout << particles[i] << '\n';

  check(cuMemFree(buffer));
  check(cuStreamDestroy(stream));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
