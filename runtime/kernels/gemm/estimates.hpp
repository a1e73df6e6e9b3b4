// How long a product's launches take, in microseconds. Only the order of the estimates matters.
#pragma once

#include "runtime/kernels/gemm/pipeline.hpp"

namespace kiln {

/// Of a launch that memory limits.
double streaming_microseconds(double bytes, const Target& target);

struct PortableTile {
  int m, n;
  double speed;         ///< On a full GPU, relative to the fastest.
  double fewest_tiles;  ///< An SM with fewer takes as long, since it cannot hide its waits.
};

/// Ends the candidate of a portable kernel on `cores`, whose fastest tile takes `microseconds_per_result`
/// along all of K.
Candidate finish_portable(CandidateBuilder& candidate, const ProductShape& shape, const PortableTile& tile,
                          double microseconds_per_result, std::string_view cores);

/// Of the kernels of gemm/few_rows.cuh. `prologue_instructions` are those of all the threads of one block.
double few_rows_microseconds(const Product& product, Int tiles, double prologue_instructions, bool is_ordered,
                             const Target& target);

/// Of gemm_packed, of whose blocks an SM holds `blocks_per_sm`.
double packed_microseconds(const ProductShape& shape, int tile_m, int tile_n, int splits, int blocks_per_sm,
                           const Target& target);

double persistent_microseconds(const ProductShape& shape, const Pipeline& pipeline, bool has_light_epilogue,
                               const Target& target);
double split_k_microseconds(const ProductShape& shape, const Pipeline& pipeline, int splits,
                            const Target& target);

}  // namespace kiln
