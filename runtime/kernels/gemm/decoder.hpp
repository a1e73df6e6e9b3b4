// What the planners of the kernels that decode weights share: gemm/decoder.cuh and gemm/entry_table.cuh.
#pragma once

#include "runtime/kernels/gemm/gemm.hpp"

namespace kiln {

inline int entry_table_bytes(const Decoding& decoding) { return decoding.linear ? 0 : 32 << 10; }

/// Adds a `Decoder` as the field `decoder`. `codes` and `half` are the dtypes that it takes and gives.
void add_decoder(LaunchBuilder& builder, const Decoding& decoding, DType codes, DType half);

/// Of the `SharedValues` of a stage.
int shared_value_bytes(const Decoding& decoding, int rows, int k);

/// Their operands lie along K, in whole chunks.
Candidates plan_gemm_packed(const Problem& problem, const ProductShape& shape, Offer offer);
Candidates plan_gemm_packed_mma(const Problem& problem, const ProductShape& shape);

}  // namespace kiln
