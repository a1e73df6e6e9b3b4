// A context's device memory. Freeing never waits for the GPU and never disturbs a capture.
#pragma once

#include "runtime/core/tensor_state.hpp"
#include "runtime/cuda/account.hpp"
#include "runtime/cuda/capture_spares.hpp"

namespace kiln::cuda {

/// The context must be current for every call but the destruction of a block.
class Heap {
 public:
  explicit Heap(Context& context);

  /// Freed in order on `stream`. During a capture it belongs to the graph as well, which uses it again
  /// once it is dropped.
  std::shared_ptr<detail::Allocation> allocate(const std::shared_ptr<Account>& account, Int bytes,
                                               const Stream& stream);

  /// For use on any stream.
  std::shared_ptr<detail::Allocation> allocate_unordered(const std::shared_ptr<Account>& account, Int bytes);

  /// Keeps a block from allocate_unordered until the graph, and all that was made from it, is destroyed.
  void share_with_graph(std::shared_ptr<detail::Allocation> block, Graph graph) const;

  /// Frees what could not be freed when it was dropped. It may wait for the GPU.
  void collect(const Stream& stream);

  Int pool_bytes() const;

 private:
  class CapturedBlock;
  class OrderedBlock;
  class UnorderedBlock;

  struct Piece {
    Address address;
    Int bytes;
    std::shared_ptr<Account> account;
  };

  struct OrderedFree {
    Piece piece;
    ResolvedStream stream;
    std::vector<ResolvedStream> other_streams;
  };

  std::shared_ptr<detail::Allocation> allocate_in_capture(const std::shared_ptr<Account>& account, Int bytes,
                                                          const ResolvedStream& stream, Graph graph,
                                                          std::uint64_t capture);
  void add_user(std::vector<ResolvedStream>& users, ResolvedStream user);

  /// Without a stream, it is for use on any.
  Piece take(const std::shared_ptr<Account>& account, Int bytes, const Stream* stream);
  Address try_to_take(Allocator* allocator, Int bytes, const Stream* stream);
  void give_back(const Piece& piece, const Stream* stream);
  const Stream& own_stream();

  void free_or_postpone(OrderedFree block);
  void retry_postponed(const ResolvedStream& stream, bool is_short = false);
  void free_unordered();
  bool wait_for_all_streams();
  void keep_token();

  Context& context_;
  const Driver& driver_;
  Pool pool_;
  CaptureSpares spares_;

  std::mutex mutex_;
  std::vector<OrderedFree> postponed_;
  std::vector<Piece> dropped_unordered_;
  std::atomic<Int> dropped_bytes_ = 0;
  Stream own_stream_;

  std::recursive_mutex token_mutex_;
  Address token_ = 0;  ///< A byte that is there to be freed.
};

}  // namespace kiln::cuda
