#include "runtime/core/overlaps.hpp"

#include <algorithm>
#include <array>
#include <memory_resource>

#include "runtime/core/tensor_state.hpp"

namespace kiln {

// A sweep by address, since a model has too many arguments to compare each with each.
std::vector<OverlappingPair> overlapping_pairs(int count, const ValueAt& values) {
  struct Span {
    Extent bytes;
    std::uint64_t address;
    int value;
  };
  // Every launch comes here, so a few tensors take nothing from the heap.
  std::array<std::byte, 16 * sizeof(Span)> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::vector<Span> spans(&memory);
  spans.reserve(count);
  for (int i = 0; i < count; ++i) {
    const auto* tensor = std::get_if<Tensor>(&values(i));
    if (tensor == nullptr) continue;
    const auto& state = detail::TensorState::of(*tensor);
    if (state.bytes.begin < state.bytes.end) spans.push_back({state.bytes, state.address, i});
  }
  std::ranges::sort(spans, {}, [](const Span& span) { return span.bytes.begin; });
  std::vector<OverlappingPair> pairs;
  for (auto low = spans.begin(); low != spans.end(); ++low) {
    for (auto high = low + 1; high != spans.end() && high->bytes.begin < low->bytes.end; ++high) {
      const auto [first, second] = std::minmax(low->value, high->value);
      pairs.push_back({second, first, low->address == high->address});
    }
  }
  std::ranges::sort(pairs);
  return pairs;
}

}  // namespace kiln
