// What Kiln keeps for each CUDA context, and how a call enters one and leaves the thread as it was.
#pragma once

#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "kiln/stream.hpp"
#include "runtime/cuda/driver.hpp"

namespace kiln::cuda {

class Heap;

/// A word of host memory that kernels can write.
struct StatusWord {
  std::uint32_t* host;
  Address device;
};

/// It lives as long as the process, since a captured graph may use its modules and status words at any time.
///
/// A green context is a partition of a primary context's SMs, and shares its modules, heap and status words.
class Context {
 public:
  /// The stream's. For a default stream that is the current one, and null if there is none.
  static Context* of(const Driver& driver, StreamHandle stream);

  Context(const Driver& driver, ContextHandle handle);
  Context(Context& primary, ContextHandle handle, GreenContext green);
  ~Context();

  const Driver& driver() const { return driver_; }
  ContextHandle handle() const { return handle_; }

  /// Null unless this is a green context.
  GreenContext green() const { return green_; }

  /// The primary context of a green one, and any other itself.
  Context& whole() const { return whole_; }

  /// False for a later context that has this one's handle.
  bool is(ContextHandle handle) const;

  int device() const { return device_; }
  int arch() const { return arch_; }

  /// In a green context, those of the partition.
  int sm_count() const { return sm_count_; }

  /// The card's, even in a green context.
  const std::string& model() const { return whole_.model_; }
  Heap& heap() const { return *whole_.heap_; }

  /// Loads each key once. The carve-out that counts is the one that comes with the most `shared_bytes`.
  Function load(const std::string& key, const std::string& object, const std::string& name, int shared_bytes,
                std::optional<int> carveout_percent = {});

  /// Whether the context's SMs hold a cluster of such blocks. `function` was loaded for `shared_bytes`.
  bool can_launch(Function function, int threads, int shared_bytes, int cluster);

  StatusWord new_status_word();

 private:
  bool ask_whether_cluster_fits(Function function, int threads, int shared_bytes, int cluster) const;

  const Driver& driver_;
  ContextHandle handle_;
  unsigned long long id_;
  Context& whole_;
  GreenContext green_ = nullptr;
  int device_ = 0;
  int arch_ = 0;
  int sm_count_ = 0;
  std::string model_;
  std::unique_ptr<Heap> heap_;

  std::mutex mutex_;
  struct Loaded {
    Function function = nullptr;
    int most_shared_bytes = 0;
  };
  std::map<std::string, Loaded> functions_;
  std::map<std::tuple<Function, int, int, int>, bool> fitting_clusters_;  // Each size of a range asks.
  std::vector<StatusWord> spare_status_words_;
};

inline bool is_default(StreamHandle stream) {
  return std::bit_cast<std::uintptr_t>(stream) <= kPerThreadStream;
}

/// The context that a stream belongs to. For a default stream that is the current one, which may be null.
ContextHandle context_of(const Driver& driver, StreamHandle stream);

ContextHandle primary_context(const Driver& driver, int ordinal);

/// Makes a context current for its own lifetime.
class ContextScope {
 public:
  ContextScope(const Driver& driver, ContextHandle handle);

  /// A green context may be current to only one thread at a time, so Kiln never makes one current. Unless the
  /// application has, this enters its primary context, which can use the green context's streams too.
  explicit ContextScope(Context& context);

  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  Context& context() const { return context_ != nullptr ? *context_ : *Context::of(driver_, nullptr); }

 private:
  void enter(ContextHandle handle);

  const Driver& driver_;
  Context* context_ = nullptr;
  bool has_pushed_ = false;
};

/// While any thread captures in global mode, the driver fails calls such as cuMemAlloc and ruins the
/// capture. This exempts the calling thread, for calls that the captured graph does not depend on.
class CaptureExemption {
 public:
  explicit CaptureExemption(const Driver& driver) : driver_(driver) {
    driver_.cuThreadExchangeStreamCaptureMode(&mode_);
  }
  CaptureExemption(const CaptureExemption&) = delete;
  CaptureExemption& operator=(const CaptureExemption&) = delete;
  ~CaptureExemption() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Driver& driver_;
  int mode_ = kRelaxedCapture;
};

/// The graph that `stream` is being captured into, or null. `id` gets a number that no other capture has.
Graph capturing_graph(const Driver& driver, StreamHandle stream, std::uint64_t* id = nullptr);

}  // namespace kiln::cuda
