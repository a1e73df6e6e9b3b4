// What one runtime has allocated on one GPU, and where it gets it.
#pragma once

#include <memory>
#include <mutex>

#include "base/integers.hpp"
#include "kiln/memory.hpp"

namespace kiln::cuda {

class Account {
 public:
  Account(Int limit, std::shared_ptr<Allocator> allocator)
      : limit_(limit), allocator_(std::move(allocator)) {}

  Int limit() const { return limit_; }

  /// Null for the driver's memory.
  Allocator* allocator() const { return allocator_.get(); }

  /// Holds room for an allocation that is about to be tried. False if that would pass the limit, with
  /// the `unfreed` bytes that have been refunded but still take up room.
  bool reserve(Int bytes, Int unfreed) {
    const std::scoped_lock lock(mutex_);
    if (bytes > limit_ - usage_.bytes - reserved_ - unfreed) return false;
    reserved_ += bytes;
    return true;
  }

  void settle(Int bytes, bool was_allocated) {
    const std::scoped_lock lock(mutex_);
    reserved_ -= bytes;
    if (was_allocated) usage_.bytes += bytes;
    usage_.peak_bytes = std::max(usage_.peak_bytes, usage_.bytes);
  }

  void refund(Int bytes) {
    const std::scoped_lock lock(mutex_);
    usage_.bytes -= bytes;
  }

  MemoryUsage usage() const {
    const std::scoped_lock lock(mutex_);
    return usage_;
  }

 private:
  const Int limit_;
  const std::shared_ptr<Allocator> allocator_;

  mutable std::mutex mutex_;
  MemoryUsage usage_;
  Int reserved_ = 0;
};

}  // namespace kiln::cuda
