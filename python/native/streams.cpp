#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include "python/native/bindings.hpp"
#include "python/native/call.hpp"

namespace kiln::python {
namespace {

nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>> allocate_pinned(Engine& engine, std::size_t bytes,
                                                                  int device) {
  using Memory = std::shared_ptr<void>;
  auto* memory = new Memory(engine.allocate_pinned(bytes, device));
  const nb::capsule owner(memory, [](void* dropped) noexcept { delete static_cast<Memory*>(dropped); });
  return {memory->get(), {bytes}, owner};
}

}  // namespace

void bind_streams(const nb::module_& module, nb::class_<Engine>& engine) {
  nb::class_<Stream>(module, "Stream").def_prop_ro("handle", [](const Stream& self) {
    return std::bit_cast<std::uintptr_t>(self.handle());
  });
  nb::class_<Event>(module, "Event")
      .def("is_reached", &Event::is_reached)
      .def("synchronize", [](const Event& self) {
        const WithoutGil released;
        self.synchronize();
      });
  const nb::class_<Capture> capture(module, "Capture");
  engine.def("create_stream", &Engine::create_stream)
      .def("allocate_pinned", &allocate_pinned)
      .def("record", [](Engine& self, int device,
                        const OwnedHandle& stream) { return self.record({device, stream_of(stream)}); })
      .def("hold_back", [](Engine& self, const Event& event, int device,
                           const OwnedHandle& stream) { self.hold_back(event, {device, stream_of(stream)}); })
      .def(
          "begin_capture",
          [](Engine& self, int device, const OwnedHandle& stream) {
            return self.begin_capture({device, stream_of(stream)}).release();
          },
          nb::rv_policy::take_ownership)
      .def("end_capture", &Engine::end_capture)
      .def("replay", [](Engine& self, const Capture& captured, const OwnedHandle& stream) {
        self.replay(captured, stream_of(stream));
      });
}

}  // namespace kiln::python
