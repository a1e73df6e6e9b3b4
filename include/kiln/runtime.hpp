#pragma once

#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/event.hpp"
#include "kiln/expr.hpp"
#include "kiln/graph.hpp"
#include "kiln/memory.hpp"
#include "kiln/operation.hpp"
#include "kiln/outputs.hpp"
#include "kiln/resource.hpp"
#include "kiln/size_range.hpp"

namespace kiln {

namespace detail {
struct RuntimeState;
}

enum class LogLevel {
  info,     ///< Such as a kernel that was compiled or found.
  warning,  ///< Something to mend, such as a stale bundle, a fallback or a full disk.
};

/// A field that is empty, 0 or false stands for the environment variable, and failing that for the default.
struct Settings {
  std::string cache_dir = {};  ///< KILN_CACHE_DIR; by default $XDG_CACHE_HOME/kiln or ~/.cache/kiln.
  std::string driver = {};     ///< KILN_DRIVER: a library to load in place of libcuda.so.1.
  std::string nvrtc = {};      ///< KILN_NVRTC: libnvrtc, folders to search first, or "none" to never compile.
  int device = 0;              ///< Whose primary context to use on a thread that has no current context.

  /// KILN_CACHE_LIMIT: the most bytes that the cache's entries take; by default 1 GiB.
  std::int64_t cache_limit = 0;

  /// KILN_CACHE_LAYERS: caches that are only read, in this order, when cache_dir lacks a kernel.
  std::vector<std::string> cache_layers = {};

  /// KILN_BUNDLE: read like layers. A damaged one is an error, and one that is stale or too new a warning.
  std::vector<Resource> bundles = {};

  /// KILN_STRICT: never compile. A call whose kernel is not cached falls back on one that is.
  bool strict = false;

  /// KILN_NO_FALLBACK: such a call fails instead, in strict mode or with no compiler.
  bool no_fallback = false;

  /// KILN_RECORD: a workload file to add each distinct call to.
  std::string record = {};

  /// Takes every message, on any thread, and must not call the runtime. Without it, warnings go to stderr,
  /// and with KILN_LOG=1 the others too.
  std::function<void(LogLevel, const std::string&)> log = {};

  /// KILN_MEMORY_LIMIT: the most bytes that this runtime allocates on each GPU; by default there is no limit.
  std::int64_t memory_limit = 0;

  /// Kiln keeps it alive until the last of its memory has gone back.
  std::shared_ptr<Allocator> allocator = {};

  /// KILN_FORK_SAFE: starts the driver only when the GPU is first needed, so that the process can prewarm and
  /// then fork. The constructor forks a brief helper to learn the GPU's architecture.
  bool fork_safe = false;

  /// KILN_CALL_CACHE_LIMIT: the most bytes of host memory that remembered calls take; by default 64 MiB.
  std::int64_t call_cache_limit = 0;
};

struct Counters {
  std::int64_t compiled = 0;  ///< Distinct kernels.
  std::int64_t cached = 0;    ///< Hits: distinct kernels that were found on disk or in a bundle.
  std::int64_t missed = 0;    ///< Times that a kernel was found nowhere, whether or not it was then compiled.
  std::int64_t fallbacks = 0;  ///< Calls and prepared operations that got other kernels than their best.
  double compile_seconds = 0;  ///< Summed over threads.
};

/// Compiles, caches and launches. Any number of threads may share one.
///
/// A call works in its stream's context; for a default stream that is the current context, or else the
/// device's primary one. The thread's current context is left as it was.
class KILN_API Runtime {
 public:
  /// Loads the driver. NVRTC is loaded on the first kernel that is not cached.
  explicit Runtime(const Settings& settings = {});
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  /// Lets later programs call it, in place of any function or kernel of its name. Prepared operations keep
  /// the one that they have.
  void define(const UserCode& code);

  /// Queues a program and returns the tensors it creates. Arguments that it assigns to are written in place.
  Outputs run(std::string_view program, const Arguments& arguments, const Stream& stream = {},
              const Options& options = {});

  /// Queues `value` into a new contiguous tensor.
  Tensor eval(const Expr& value, const Stream& stream = {});

  /// Queues `target[...] = value`.
  void assign(const Tensor& target, const Expr& value, const Stream& stream = {});

  /// Compiles and loads, in the current context or in the stream's, without touching any tensor.
  Operation prepare(const Signature& signature);
  Operation prepare(const Signature& signature, const Stream& stream);
  Operation prepare(std::string_view program, const Arguments& arguments, const Options& options = {});

  /// The same for every size in the ranges, which take the place of the signature's numbers where they are
  /// used. It plans each size, and owns the largest workspace.
  Operation prepare_ranges(const Signature& signature, const SizeRanges& ranges, const Stream& stream = {});

  /// Compiles a workload's kernels into the cache, its programs' general ones too, for Settings::device. A
  /// bundle stands for the workload inside it. If some cannot be had, it does the rest and then throws.
  void prewarm(const Resource& workload);

  /// The same, but it loads them into the current context, so that no call has to wait for that.
  void preload(const Resource& workload);

  /// These read the workload, and return. The work goes on if the future is dropped, and stops with the
  /// runtime. A failure is also logged.
  std::shared_future<void> prewarm_in_background(const Resource& workload);
  std::shared_future<void> preload_in_background(const Resource& workload);

  /// A contiguous tensor that holds anything at first, allocated and freed in order on `stream`.
  Tensor empty(DType dtype, const Dims& shape, const Stream& stream = {});

  /// Host memory from which `upload` copies while the host goes on. Freeing it waits for the GPU.
  std::shared_ptr<void> allocate_pinned(std::size_t bytes);

  /// Queues a copy of row-major host data. Pageable memory may be reused once this returns; pinned memory
  /// once the stream has passed the copy.
  void upload(const Tensor& to, const void* from, std::size_t bytes, const Stream& stream = {});

  /// Copies to the host in row-major order, then does what synchronize does.
  void download(void* to, std::size_t bytes, const Tensor& from, const Stream& stream = {});

  /// A new stream. Like one from cudaStreamCreate, it runs in order with the default stream. As in CUDA,
  /// a lower number is a higher priority, and one beyond the GPU's range stands for the nearest end.
  Stream create_stream(int priority = 0);

  /// Marks all that has been queued on the stream so far.
  Event record(const Stream& stream = {});

  /// Records what `work` queues on the stream, which is not a default one, in place of running it.
  Graph capture(const Stream& stream, const std::function<void()>& work);

  /// Waits for the stream, then does what check does.
  void synchronize(const Stream& stream = {});

  /// Throws, once, a fault that a kernel has reported in the stream's context. It does not wait, so it sees
  /// only kernels that have run.
  void check(const Stream& stream = {});

  Counters counters() const;

  /// On the stream's GPU.
  MemoryUsage memory_usage(const Stream& stream = {});

 private:
  friend struct detail::RuntimeState;
  std::unique_ptr<detail::RuntimeState> state_;
};

}  // namespace kiln
