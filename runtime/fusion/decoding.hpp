// Finds the codes in the formula of a product's weights, and cuts the formula for gemm/decoder.cuh.
#pragma once

#include "runtime/fusion/read_through.hpp"
#include "runtime/ir/steps/decoding.hpp"

namespace kiln {

struct PackedMatrix {
  View codes;  ///< [batch..., n, bytes]
  Decoding decoding;
};

/// `weights` are halves, whose axes are those of `shape`, [batch..., n, k], or splits of them. Nothing,
/// unless they are a function of one tensor of codes that lie along K, and of what groups of them share.
std::optional<PackedMatrix> as_packed(const ShapedValue& weights, const Dims& shape);

/// Whether one decoder serves both.
bool decode_alike(const PackedMatrix& x, const PackedMatrix& y);

}  // namespace kiln
