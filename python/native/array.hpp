// What a Python tensor holds.
#pragma once

#include "kiln/kiln.hpp"
#include "runtime/cuda/resolved_stream.hpp"

namespace kiln::python {

/// What a call must do so that the memory's owner does not reuse or read it too early.
enum class Guard : std::uint8_t {
  none,  ///< The owner works in order on the array's stream.
  hold,  ///< It may reuse the memory on a stream of its own: keep the array until the call has run.
  wait,  ///< It may also read there what the call writes: wait for the call.
};

struct Array {
  Tensor tensor;

  /// All work on the memory is in order with this stream. A call on another one forks from it and joins it.
  cuda::ResolvedStream home;
  Guard guard = Guard::none;

  Array view(const Tensor& viewed) const { return {viewed, home, guard}; }
};

}  // namespace kiln::python
