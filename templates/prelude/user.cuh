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

}  // namespace kiln

// Functions stand outside namespace kiln, whose other names differ from kernel to kernel.
namespace kiln_user {

// NOLINTBEGIN(misc-unused-using-decls)
using kiln::bf16, kiln::c128, kiln::c64, kiln::convert, kiln::f16, kiln::f32, kiln::f64, kiln::f8e4m3,
    kiln::f8e5m2;
using kiln::i16, kiln::i32, kiln::i64, kiln::i8, kiln::u16, kiln::u32, kiln::u64, kiln::u8;
// NOLINTEND(misc-unused-using-decls)

}  // namespace kiln_user
