#pragma once

#include <span>

#include "runtime/core/tensor_state.hpp"
#include "runtime/cuda/account.hpp"
#include "runtime/cuda/marker.hpp"

namespace kiln::cuda {

/// Blocks that were allocated and then dropped during a capture. Later work on the same stream of the same
/// capture runs after their last use, so it may have them. They belong to the graph throughout.
class CaptureSpares {
 public:
  using Block = std::shared_ptr<detail::Allocation>;

  /// One stream of one capture, as one runtime uses it.
  struct Branch {
    Branch(std::uint64_t capture_id, StreamHandle handle, const Account* payer);
    auto operator<=>(const Branch&) const = default;

    std::uint64_t capture;
    std::uintptr_t stream;
    const Account* account;
  };

  /// `users` are the other streams that have used the block.
  void add(const Branch& branch, const Block& block, Int bytes, std::span<const ResolvedStream> users);

  struct Found {
    Block block;  ///< Null if there is no spare that fits.
    Int bytes;    ///< The block's size, or else the size to allocate.
  };

  /// Makes `stream`, which is the branch's, wait for the other users of the block.
  Found take(const Branch& branch, Int bytes, const ResolvedStream& stream);

 private:
  struct Spare {
    std::weak_ptr<detail::Allocation> block;
    std::vector<Marker> last_uses;
  };

  std::mutex mutex_;
  std::multimap<std::pair<Branch, Int>, Spare> spares_;  ///< By branch, and then by size.
  std::uint64_t last_capture_ = 0;
};

}  // namespace kiln::cuda
