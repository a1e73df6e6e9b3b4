#include "runtime/cuda/capture_spares.hpp"

#include <utility>

namespace kiln::cuda {

CaptureSpares::Branch::Branch(std::uint64_t capture_id, StreamHandle handle, const Account* payer)
    : capture(capture_id), account(payer) {
  // Each thread's default stream has the same handle.
  thread_local char this_thread = 0;
  stream = std::bit_cast<std::uintptr_t>(is_default(handle) ? &this_thread : handle);
}

void CaptureSpares::add(const Branch& branch, const Block& block, Int bytes,
                        std::span<const ResolvedStream> users) {
  Spare spare = {block, {}};
  for (const ResolvedStream& user : users) {
    // The legacy stream is never captured, and a thread's own may not be this thread's.
    if (std::bit_cast<std::uintptr_t>(user.handle()) == kPerThreadStream) return;
    if (is_default(user.handle())) continue;
    std::uint64_t capture = 0;
    if (capturing_graph(user.driver(), user.handle(), &capture) == nullptr) continue;
    // Another graph reads it, and may be replayed after this one.
    if (capture != branch.capture) return;
    spare.last_uses.emplace_back(user);
  }
  const std::scoped_lock lock(mutex_);
  spares_.emplace(std::pair(branch, bytes), std::move(spare));
}

CaptureSpares::Found CaptureSpares::take(const Branch& branch, Int bytes, const ResolvedStream& stream) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(last_capture_, branch.capture) != branch.capture) {
    std::erase_if(spares_, [](const auto& entry) { return entry.second.block.expired(); });
  }
  // A small tensor that is kept must not hold a large block.
  const auto is_similar = [&](const auto& entry) {
    const auto& [owner, size] = entry->first;
    return owner == branch && size / 2 <= bytes && bytes / 2 <= size;
  };
  const auto best = spares_.lower_bound({branch, bytes});
  if (best != spares_.end() && is_similar(best)) {
    for (const Marker& use : best->second.last_uses) use.hold_back(stream);
    const auto taken = spares_.extract(best);
    if (Block block = taken.mapped().block.lock()) return {std::move(block), taken.key().second};
    return {nullptr, bytes};
  }
  // Tensors that grow from call to call would each outgrow every spare, so they get room to grow.
  const bool is_growing = best != spares_.begin() && is_similar(std::prev(best));
  return {nullptr, is_growing ? bytes + (bytes / 2) : bytes};
}

}  // namespace kiln::cuda
