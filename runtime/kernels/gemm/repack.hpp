#pragma once

#include "runtime/kernels/gemm/gemm.hpp"

namespace kiln {

/// TMA cannot repeat a row or an element, so a copy spells out what these last axes broadcast.
constexpr int kAxesOfTma = 2;

/// Copies a product's operands into the scratch buffer, with aligned rows, for a kernel that cannot read them
/// as they are.
class Repacker {
 public:
  explicit Repacker(const Problem& problem) : candidate_(problem) {}

  View copy(const View& operand, bool k_major);

  /// For mma.sync, which can repeat a row.
  View convert(const View& operand, DType dtype, bool k_major);

  /// `operand` is f32, and indexed by (batch axes, 1, m or n, k). The result has three bf16 pieces in place
  /// of that 1.
  View split(const View& operand);

  /// For the product itself, whose candidates then start with the copies. It refers to this object.
  Problem rest() const { return candidate_.rest(); }

 private:
  View copy_of(const View& source, const View& operand, DType dtype, bool k_major);
  View allocate(const View& like, DType dtype, bool k_major);
  void add_launches(const std::vector<Store>& stores, const View& source);

  CandidateBuilder candidate_;
  bool has_copied_ = false;
};

}  // namespace kiln
