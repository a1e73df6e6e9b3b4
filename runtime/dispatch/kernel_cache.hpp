// From a kernel's source to its object: in memory, else on disk, else from NVRTC.
#pragma once

#include <future>
#include <mutex>
#include <unordered_map>

#include "cache/store.hpp"
#include "kiln/runtime.hpp"
#include "runtime/cuda/nvrtc.hpp"

namespace kiln {

/// Threads compile different kernels side by side, and wait for one that another is already compiling.
class KernelCache {
 public:
  /// `object_format` and `driver_major` are those of the driver that will load the objects.
  explicit KernelCache(const Settings& settings, std::string object_format = "cubin",
                       int driver_major = cuda::kAnyMajor);

  std::string key_of(const std::string& source, int arch) const;

  /// The record's figures are "registers", "spill_bytes" and "static_shared_bytes". It lives as long as the
  /// cache.
  const cache::Record& get(const std::string& name, const std::string& source, int arch);

  /// The intact record from the newest compiler that suits the driver.
  std::optional<cache::Record> find_on_disk(const std::string& key) const;

  /// Compiles without looking in the cache or adding to it.
  cuda::Compilation compile(const std::string& name, const std::string& source, int arch);

  /// Loaded on first use.
  const cuda::Nvrtc& compiler();

  const cache::Store& store() const { return store_; }
  Counters counters() const { return {compiled_, cached_}; }

 private:
  cache::Record obtain(const std::string& key, const std::string& name, const std::string& source, int arch);
  void save(const cache::Record& record);

  const std::string nvrtc_setting_;
  const std::string object_format_;
  const int driver_major_;
  const bool is_logging_;
  cache::Store store_;
  std::atomic<std::int64_t> compiled_ = 0;
  std::atomic<std::int64_t> cached_ = 0;
  std::atomic<bool> has_warned_ = false;

  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_future<cache::Record>> records_;

  std::mutex compiler_mutex_;
  std::optional<cuda::Nvrtc> compiler_;
};

}  // namespace kiln
