#include "runtime/ir/steps/reduction.hpp"

#include "base/formatted.hpp"

namespace kiln {
namespace {

// At least the size of a Pair. A state's alignment divides its size.
int pair_bytes(int first, int second) {
  const int alignment = std::max(power_of_two_in(first, 8), power_of_two_in(second, 8));
  return static_cast<int>(
      round_up(round_up(first, power_of_two_in(second, 8)) + second, std::max(alignment, 4)));
}

}  // namespace

bool Fold::is_exact() const {
  const auto is_integral = [](const NodePtr& operand) { return kind_of(operand->type) <= Kind::integer; };
  const auto is_extreme = [](const std::string& part) {
    return part == "max" || part == "min" || part == "argmax" || part == "argmin";
  };
  return std::ranges::all_of(operands, is_integral) ||
         std::ranges::all_of(parts.empty() ? std::vector{name()} : parts, is_extreme);
}

Reduction both(const Reduction& first, const Reduction& second) {
  Reduction joined = first;
  Fold& fold = joined.fold;
  fold.reducer = "Both";
  fold.types = formatted("{}, {}", first.fold.type(), second.fold.type());
  fold.state_bytes = pair_bytes(first.fold.state_bytes, second.fold.state_bytes);
  fold.operands.insert(fold.operands.end(), second.fold.operands.begin(), second.fold.operands.end());
  fold.term = formatted("pair_of({}, {})", first.fold.term, second.fold.term);
  fold.parts = first.names();
  std::ranges::move(second.names(), std::back_inserter(fold.parts));
  return joined;
}

}  // namespace kiln
