// How a kernel names a tensor, and a box of it, to the tensor memory accelerator (TMA).
#pragma once

#include "prelude/words.cuh"

namespace kiln {

// The driver encodes it. Kiln's describe planes of rows, and move boxes whose rows are 128 bytes long.
struct alignas(64) TensorMap {
  u64 words[16];
};

template <int Count>
struct TensorMaps {
  TensorMap of[Count];
};

// Where a box starts. Whatever of it lies beyond the tensor is read as zero, and is not written.
struct Corner {
  int column, row, plane;
};

}  // namespace kiln
