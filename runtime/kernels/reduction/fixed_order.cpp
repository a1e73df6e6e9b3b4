#include "runtime/kernels/reduction/fixed_order.hpp"

namespace kiln {

FixedOrder::FixedOrder(const Dims& shape, const std::vector<bool>& is_reduced) {
  constexpr int kWidest = 8;
  constexpr Int kTermsPerLane = 16;
  constexpr Int kLongestUnsplit = 1 << 15;
  Int length = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!is_reduced[axis] || shape[axis] == 1) continue;
    length *= shape[axis];
    width = power_of_two_in(shape[axis], kWidest);
  }
  items = length / width;
  mapping.lanes =
      static_cast<int>(std::min<Int>(ceil_power_of_two(ceil_div(length, kTermsPerLane)), Batching().threads));
  if (length > kLongestUnsplit) mapping.splits = ceil_div(length, kLongestUnsplit / 2);
}

std::optional<FixedOrder> FixedOrder::of(const Problem& problem, const RowProgram& rows) {
  const auto is_fixed = [&](const Fold& fold) { return problem.fixes_order_of(fold); };
  return std::ranges::any_of(rows.folds, is_fixed) ? std::optional(FixedOrder(rows.shape, rows.reduced))
                                                   : std::nullopt;
}

Batching FixedOrder::batching(const Problem& problem, const std::vector<View>& inputs) const {
  constexpr int kBytesInFlight = 128;
  constexpr int kMostElements = 32;
  // Splits take turns by whole batches, so there the unroll is part of the order.
  Batching batching = {.width = width, .unroll = std::min(16 / width, 4), .folds_item_by_item = true};
  if (mapping.splits > 1 || problem.is_general) return batching;
  const int most = std::min(chunks_in_flight(inputs, width, kBytesInFlight), kMostElements / width);
  batching.unroll = static_cast<int>(std::min<Int>(ceil_power_of_two(ceil_div(items, mapping.lanes)),
                                                   Variation::apply(problem.variation.loads, most)));
  return batching;
}

}  // namespace kiln
