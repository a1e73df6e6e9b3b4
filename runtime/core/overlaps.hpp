// Which of a call's tensors may share memory.
#pragma once

#include <functional>

#include "kiln/signature.hpp"

namespace kiln {

/// Gives a call's arguments by index, followed by its outputs.
using ValueAt = std::function<const Value&(int)>;

/// Two tensors whose spans of addresses meet.
struct OverlappingPair {
  int second;  ///< The later one.
  int first;
  bool same_address;

  auto operator<=>(const OverlappingPair&) const = default;
};

/// In ascending order.
std::vector<OverlappingPair> overlapping_pairs(int count, const ValueAt& values);

inline ValueAt values_of(const Arguments& arguments) {
  return [&arguments](int i) -> const Value& { return arguments[i].value; };
}

}  // namespace kiln
