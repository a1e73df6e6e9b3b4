// A context's device memory. Freeing never waits for the GPU and never disturbs a capture.
#pragma once

#include "runtime/core/tensor_state.hpp"
#include "runtime/cuda/context.hpp"

namespace kiln::cuda {

/// The context must be current for every call but the destruction of a block.
class Heap {
 public:
  explicit Heap(const Context& context);

  /// Freed in order on `stream`. During a capture it belongs to the graph as well.
  std::shared_ptr<detail::Allocation> allocate(Int bytes, const Stream& stream);

  /// For use on any stream.
  std::shared_ptr<detail::Allocation> allocate_unordered(Int bytes);

  /// Keeps a block from allocate_unordered until the graph, and all that was made from it, is destroyed.
  void share_with_graph(std::shared_ptr<detail::Allocation> block, Graph graph) const;

  /// Frees what could not be freed when it was dropped. It may wait for the GPU.
  void collect(const Stream& stream);

 private:
  class OrderedBlock;
  class UnorderedBlock;

  struct OrderedFree {
    Address address;
    Stream stream;
    std::vector<Stream> other_streams;
  };

  void free_or_postpone(OrderedFree block);
  void retry_postponed(const Stream& stream);
  void free_unordered();
  void check_allocation(Status status, Int bytes) const;

  const Context& context_;
  const Driver& driver_;
  Pool pool_;

  std::mutex mutex_;
  std::vector<OrderedFree> postponed_;
  std::vector<Address> dropped_unordered_;
};

}  // namespace kiln::cuda
