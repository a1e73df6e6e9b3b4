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
class Context {
 public:
  /// `handle` is current.
  Context(const Driver& driver, ContextHandle handle);
  ~Context();

  const Driver& driver() const { return driver_; }
  ContextHandle handle() const { return handle_; }

  /// False for a later context that has this one's handle.
  bool is(ContextHandle handle) const;

  int device() const { return device_; }
  int arch() const { return arch_; }
  int sm_count() const { return sm_count_; }
  const std::string& model() const { return model_; }
  Heap& heap() const { return *heap_; }

  /// Loads each key once.
  Function load(const std::string& key, const std::string& object, const std::string& name, int shared_bytes);

  StatusWord new_status_word();

 private:
  const Driver& driver_;
  ContextHandle handle_;
  unsigned long long id_;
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
  std::vector<StatusWord> spare_status_words_;
};

inline bool is_default(StreamHandle stream) {
  return std::bit_cast<std::uintptr_t>(stream) <= kPerThreadStream;
}

/// CU_STREAM_PER_THREAD means another stream on each thread. The legacy stream runs in order with them all.
inline Stream on_any_thread(const Stream& stream) { return is_default(stream.handle()) ? Stream() : stream; }

/// The context that a stream belongs to. For a default stream that is the current one, which may be null.
ContextHandle context_of(const Driver& driver, StreamHandle stream);

ContextHandle primary_context(const Driver& driver, int ordinal);

/// Makes a context current for its own lifetime.
class ContextScope {
 public:
  ContextScope(const Driver& driver, ContextHandle handle);
  explicit ContextScope(const Context& context) : ContextScope(context.driver(), context.handle()) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  Context& context() const;

 private:
  const Driver& driver_;
  ContextHandle handle_;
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

/// The graph that `stream` is being captured into, or null.
Graph capturing_graph(const Driver& driver, StreamHandle stream);

/// Whether the stream is being captured, or is the legacy stream while one that runs in order with it is.
bool is_bound_by_capture(const Driver& driver, StreamHandle stream);

}  // namespace kiln::cuda
