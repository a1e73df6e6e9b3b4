// A context's device memory. Freeing never waits for the GPU and never disturbs a capture.
#pragma once

#include "runtime/core/tensor_state.hpp"
#include "runtime/cuda/account.hpp"
#include "runtime/cuda/context.hpp"

namespace kiln::cuda {

/// The context must be current for every call but the destruction of a block.
class Heap {
 public:
  explicit Heap(const Context& context);

  /// Freed in order on `stream`. During a capture it belongs to the graph as well.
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
  class OrderedBlock;
  class UnorderedBlock;

  struct Piece {
    Address address;
    Int bytes;
    std::shared_ptr<Account> account;
  };

  struct OrderedFree {
    Piece piece;
    Stream stream;
    std::vector<Stream> other_streams;
  };

  /// Without a stream, it is for use on any.
  Piece take(const std::shared_ptr<Account>& account, Int bytes, const Stream* stream);
  Address try_to_take(Allocator* allocator, Int bytes, const Stream* stream);
  void give_back(const Piece& piece, const Stream* stream);
  const Stream& own_stream();

  void free_or_postpone(OrderedFree block);
  void retry_postponed(const Stream& stream, bool is_short = false);
  void free_unordered();
  bool wait_for_all_streams();
  void keep_token();

  const Context& context_;
  const Driver& driver_;
  Pool pool_;

  std::mutex mutex_;
  std::vector<OrderedFree> postponed_;
  std::vector<Piece> dropped_unordered_;
  std::atomic<Int> dropped_bytes_ = 0;
  Stream own_stream_;

  std::recursive_mutex token_mutex_;
  Address token_ = 0;  ///< A byte that is there to be freed.
};

}  // namespace kiln::cuda
