// What is included before a user's source. docs/user-kernels.md lists the names that it may rely on.
#pragma once

#include "prelude/block_reduce.cuh"
#include "prelude/complex.cuh"

namespace kiln {

// Every thread of a block that lies along x must call it, and each gets the same bits.
template <int Threads, class T, class Merge>
KILN_DEVICE T reduce_block(T value, Merge merge) {
  static_assert(Threads >= kWarpSize && (Threads & (Threads - 1)) == 0,
                "the threads are 32, 64, ... or 1024");
  __shared__ T exchange[Threads];
  T values[1] = {value};
  reduce_across_lanes<Threads>(merge, values, {Threads}, exchange, 1);
  if (thread_index() == 0) exchange[0] = values[0];
  sync_block();
  value = exchange[0];
  sync_block();
  return value;
}

// Left to C++, a function of floats would quietly take doubles and integers too, and lose their bits.
template <class T, class Result>
KILN_DEVICE T user_result(Result result) {
  static_assert(is_same<T, Result>, "a function must return T, the type of its operands");
  return result;
}

}  // namespace kiln
