// Turns a call's Python objects into the runtime's values, and decides where it runs.
#pragma once

#include "python/native/engine.hpp"
#include "python/native/gil.hpp"

namespace kiln::python {

/// A CUstream, and the object that keeps it alive.
using OwnedHandle = std::pair<std::uintptr_t, nb::object>;

Stream stream_of(const OwnedHandle& stream);
Scalar scalar_of(nb::handle number, std::string_view name);

/// From now on, calls read tensors of exactly this type of PyTorch's through DLPack's exchange table.
void read_in_place(nb::handle torch_type);

/// It lasts for one call from Python, whose objects outlive it. A warm call takes nothing from the heap here.
class Call {
 public:
  /// Unless `device` is given, the first array decides the GPU.
  explicit Call(Engine& engine, std::optional<int> device = {});
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  void add(std::string_view name, nb::handle value);
  void add(const nb::dict& values);

  Operands& operands() { return room_->operands; }

  /// It no longer changes once it has been asked for.
  const Place& place();

 private:
  // What one call leaves for the next to use again.
  struct Room {
    Operands operands;
    std::deque<Array> views;  // Of PyTorch's tensors. They own nothing.
    std::vector<nb::object> borrowed;
  };

  static std::vector<std::unique_ptr<Room>>& spare_rooms();

  bool add_in_place(std::string_view name, nb::handle value);
  const cuda::ResolvedStream& torch_stream_on(int device);
  void add_borrowed(std::string_view name, nb::handle value);
  void add_array(std::string_view name, const Array& array);

  Engine& engine_;
  std::unique_ptr<Room> room_;
  std::size_t view_count_ = 0;
  std::optional<int> device_;
  std::optional<Stream> stream_;
  std::optional<std::pair<int, cuda::ResolvedStream>> torch_stream_;
  std::optional<Place> place_;
};

}  // namespace kiln::python
