#pragma once

#include "runtime/ir/node.hpp"

namespace kiln {

/// The formula of weights that are stored as codes of 2, 4 or 8 bits, cut into three by what each part
/// depends on. gemm/decoder.cuh says how kernels use them.
struct Decoding {
  /// A group of weights along K is a multiple of this, and so is K.
  static constexpr Int kSlice = 16;

  int bits;

  /// What depends on a code alone. Its variables are the `byte`, and the code's `place` in that.
  NodePtr entry;

  /// For each of the product's Bs, what a group of weights shares, such as its scale. Each value takes 4
  /// bytes. The axes are `rows`, which count through those of all B's matrices, and then `groups`.
  std::vector<Roots> shared;
  Dims rows, groups;
  Int group_size;

  /// The f32 that rounds to the weight. Its variables are the `entry`, and the members of `shared`.
  NodePtr weight = {};

  /// `weight` then works on two halves at once, as a u32, and gives the same bits.
  bool is_in_pairs = false;

  /// Where the entry of a code of 4 or 8 bits is (code ^ flip) + offset, and the work is in pairs.
  struct Linear {
    int flip, offset;
  };
  std::optional<Linear> linear = {};

  int codes_per_byte() const { return 8 / bits; }

  /// Kernels get the shared values as Pair<first, Pair<second, ...>>.
  static std::string shared_variable(std::size_t number, std::size_t count);
  std::string shared_pattern() const;

  /// All that it reads, beside the codes.
  Roots roots() const;
};

}  // namespace kiln
