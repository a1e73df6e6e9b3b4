// A runtime that keeps each call in order with the streams of the arrays that it is given.
#pragma once

#include <deque>

#include "python/native/array.hpp"
#include "runtime/api/signature.hpp"
#include "runtime/cuda/context.hpp"
#include "runtime/cuda/marker.hpp"
#include "runtime/dispatch/executable.hpp"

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

/// Makes an output in the caller's own library, and adds it to the call's operands.
using MakeOutput = std::function<void(const Executable::Expected&)>;

/// A graph, and what it needs for a replay.
struct Capture {
  cuda::ResolvedStream stream;
  std::uint64_t id = 0;
  std::optional<Graph> graph = {};

  /// What its calls were given from outside, by first and last address.
  std::map<std::pair<Int, Int>, Array> arrays = {};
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

  /// These two add the outputs that the operands lack, and return those that Kiln has allocated: all, unless
  /// there is a `make`.
  std::vector<Array> run(std::string_view program, Operands& operands, const Place& place,
                         const Options& options, const MakeOutput& make);
  std::vector<Array> launch(Prepared& prepared, Operands& operands, const Stream& stream,
                            const MakeOutput& make);

  Prepared prepare(const Signature& signature, const SizeRanges& ranges, const Place& place);

  Array empty(DType dtype, const Dims& shape, const Place& place);
  std::shared_ptr<void> allocate_pinned(std::size_t bytes, int device);

  /// With an `owner` of the bytes, it keeps that until the copy has run, and does not wait.
  void upload(const Array& array, std::span<const char> bytes, std::shared_ptr<void> owner,
              const Stream& stream);
  void download(std::span<char> bytes, const Array& array, const Stream& stream);
  void synchronize(const Place& place);

  Stream create_stream(int priority, int device);
  Event record(const Place& place);
  void hold_back(const Event& event, const Place& place);

  /// The capture must last until it has been ended.
  std::unique_ptr<Capture> begin_capture(const Place& place);
  void end_capture(Capture& capture, bool is_whole);
  bool is_capturing() const { return !captures_.empty(); }
  void replay(const Capture& capture, const Stream& stream);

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
    std::shared_ptr<void> host_memory = {};
  };

  static cuda::ContextScope enter(const cuda::ResolvedStream& stream, int device);
  cuda::ContextScope enter(const Place& place) { return enter(resolve(place), place.device); }
  std::vector<Array> add_outputs(const Executable& executable, Operands& operands,
                                 const cuda::ResolvedStream& stream, const MakeOutput& make);
  void order(const cuda::ResolvedStream& first, const cuda::ResolvedStream& second) const;
  void fork(std::span<const Array* const> arrays, const cuda::ResolvedStream& stream) const;
  void join(std::span<const Array* const> arrays, const cuda::ResolvedStream& stream);
  void release_finished();

  Runtime runtime_;
  const cuda::Driver& driver_;
  std::map<int, cuda::Context*> primary_contexts_;
  std::deque<Held> held_;
  std::vector<Capture*> captures_;  // Those that have not ended.
};

int device_of(const Array& array);
int device_of(const Prepared& prepared);

/// Throws unless all the tensors are on that GPU.
void check_devices(const Operands& operands, int device);

}  // namespace kiln::python
