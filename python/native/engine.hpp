// A runtime that keeps each call in order with the streams of the arrays that it is given.
#pragma once

#include <deque>

#include "python/native/array.hpp"
#include "runtime/api/signature.hpp"
#include "runtime/cuda/context.hpp"
#include "runtime/cuda/marker.hpp"

namespace kiln::python {

/// Where a call runs.
struct Place {
  int device;
  Stream stream;
};

/// A call's arguments, and the arrays among them.
struct Operands {
  Arguments arguments;
  std::vector<const Array*> arrays;
};

struct Prepared {
  Operation operation;
  cuda::ResolvedStream last_stream;  ///< Where its workspace was last used.
};

/// Each member is called with the GIL, which guards the state. They release it to compile or to wait.
class Engine {
 public:
  explicit Engine(const Settings& settings);

  /// That of the thread's current context, or else 0.
  int current_device() const;

  const cuda::Driver& driver() const { return driver_; }

  /// A default stream is that of the current context if this is on the place's GPU, and else of the primary.
  cuda::ResolvedStream resolve(const Place& place);

  std::vector<Array> run(std::string_view program, const Operands& operands, const Place& place,
                         const Options& options);
  Prepared prepare(const Signature& signature, const Place& place);

  /// With `is_complete`, the operands end with the outputs. Otherwise these are allocated and returned.
  std::vector<Array> launch(Prepared& prepared, const Operands& operands, const Stream& stream,
                            bool is_complete);

  Array empty(DType dtype, const Dims& shape, const Place& place);
  Array upload(DType dtype, const Dims& shape, std::span<const char> bytes, const Place& place);
  void download(std::span<char> bytes, const Array& array, const Stream& stream);
  void synchronize(const Place& place);

  /// Makes `consumer` wait for the work on an array that it is about to take.
  void hand_over(const Array& array, const Stream& consumer);

  /// Makes the freeing of the array wait for the work on `consumer`.
  void record_stream(const Array& array, const Stream& consumer);

  /// In the background. With a device it preloads, and without one it prewarms.
  std::shared_future<void> warm_up(const Resource& workload, std::optional<int> device);

  /// For before the interpreter ends, while the threads that log can still have the GIL.
  void stop_warming_up();

  void define(const UserCode& code) { runtime_.define(code); }
  MemoryUsage memory_usage(int device);
  Counters counters() const { return runtime_.counters(); }

 private:
  struct Held {
    cuda::Marker until;
    std::vector<Tensor> tensors;
  };

  static cuda::ContextScope enter(const cuda::ResolvedStream& stream, int device);
  cuda::ContextScope enter(const Place& place) { return enter(resolve(place), place.device); }
  void order(const cuda::ResolvedStream& first, const cuda::ResolvedStream& second) const;
  void fork(std::span<const Array* const> arrays, const cuda::ResolvedStream& stream) const;
  void join(std::span<const Array* const> arrays, const cuda::ResolvedStream& stream);
  void release_finished();

  Runtime runtime_;
  const cuda::Driver& driver_;
  std::map<int, cuda::Context*> primary_contexts_;
  std::deque<Held> held_;
};

int device_of(const Array& array);
int device_of(const Prepared& prepared);

}  // namespace kiln::python
