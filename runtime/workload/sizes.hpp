// The signatures that ranges of sizes make of one.
#pragma once

#include <map>

#include "base/integers.hpp"
#include "kiln/signature.hpp"
#include "kiln/size_range.hpp"
#include "runtime/core/overlaps.hpp"

namespace kiln {

/// Each is planned, and its launches are kept.
constexpr Int kMostSizes = Int{1} << 20;

/// Numbers the combinations of the ranges' sizes, from all their first to all their last.
class Sizes {
 public:
  /// Throws unless the ranges suit the signature.
  Sizes(Signature signature, SizeRanges ranges);

  Int count() const { return count_; }
  Signature operator[](Int number) const;

  /// As "M=7, N=3".
  std::string text_of(Int number) const;

  /// That of a launch's arguments. Throws, naming the range, if a size lies outside it.
  Int number_of(const ValueAt& arguments) const;

 private:
  int parameter_of(const SizeRange::Use& use) const;
  Dims sizes_of(Int number) const;

  Signature signature_;
  SizeRanges ranges_;
  std::map<std::string, int> parameters_;
  Int count_ = 1;
};

/// As a workload spells it: "1..8192", or "8..8192:8".
std::string values_text(const SizeRange& range);

}  // namespace kiln
