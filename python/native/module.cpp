// kiln._native, which python/kiln/_native.pyi describes. The package's Python code is its only caller.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/fail.hpp"
#include "python/native/bindings.hpp"
#include "python/native/call.hpp"
#include "python/native/capsule.hpp"
#include "runtime/compile/staleness.hpp"
#include "runtime/core/dlpack.hpp"
#include "runtime/core/dtype.hpp"

namespace kiln::python {
namespace {

using Bytes = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstBytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Array borrowed(Engine& engine, const Tensor& tensor, const OwnedHandle& home) {
  engine.driver().start();
  int device = detail::TensorState::of(tensor).memory.device;
  // A GPU that does not exist has no stream. The call then refuses the array, and names its GPU.
  if (device > 0 && device >= engine.driver().device_count()) device = engine.current_device();
  return {tensor, engine.resolve({device, stream_of(home)}).on_any_thread()};
}

Array borrow_capsule(Engine& engine, const nb::capsule& capsule, bool is_read_only, const OwnedHandle& home) {
  return borrowed(engine, open_capsule(engine.driver(), capsule, is_read_only), home);
}

std::pair<Array, std::uintptr_t> borrow_by_table(Engine& engine, nb::handle array) {
  const auto [tensor, stream] = open_by_table(engine.driver(), array);
  const auto handle = std::bit_cast<std::uintptr_t>(stream);
  return {borrowed(engine, tensor, {handle, {}}), handle};
}

Array borrow_address(Engine& engine, cuda::Address address, const TensorSpec& spec, nb::object owner,
                     bool is_read_only, const OwnedHandle& home) {
  const Layout layout = checked_layout(spec.shape, spec.strides);
  const std::optional<int> device = engine.driver().device_at(address);
  if (!device && element_count(layout.shape) > 0) {
    fail(ErrorCode::argument, "its address {:#x} is not in a GPU's memory", address);
  }
  const detail::Memory memory = {.owner = keep(std::move(owner)),
                                 .device = device.value_or(engine.current_device()),
                                 .is_read_only = is_read_only};
  return borrowed(engine, detail::TensorState::wrap(address, spec.dtype, layout, memory), home);
}

std::string_view name_of_code(ErrorCode code) {
  constexpr std::array kNames = {"syntax", "name",          "shape",        "dtype",       "argument",
                                 "limit",  "no_driver",     "no_device",    "no_compiler", "compile",
                                 "driver", "out_of_memory", "device_fault", "io"};
  static_assert(kNames.size() == static_cast<std::size_t>(ErrorCode::io) + 1);
  return kNames.at(static_cast<std::size_t>(code));
}

// A message may quote part of a character, or a path in any encoding.
nb::object decoded(const char* bytes) { return nb::bytes(bytes).attr("decode")("utf-8", "replace"); }

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("kiln._error").attr("Error");
    PyErr_SetObject(
        type.ptr(),
        type(name_of_code(error.code()), decoded(error.what()), decoded(error.log().c_str())).ptr());
  }
}

void bind_array(const nb::module_& module) {
  nb::enum_<Guard>(module, "Guard").value("HOLD", Guard::hold).value("WAIT", Guard::wait);
  using Bound = std::optional<Int>;
  nb::class_<Array>(module, "Array")
      .def_prop_ro("address", [](const Array& self) { return detail::TensorState::of(self.tensor).address; })
      .def_prop_ro("home",
                   [](const Array& self) { return std::bit_cast<std::uintptr_t>(self.home.handle()); })
      .def_rw("guard", &Array::guard)
      .def_prop_ro("dtype", [](const Array& self) { return name_of(self.tensor.dtype()); })
      .def_prop_ro("shape", [](const Array& self) { return self.tensor.shape(); })
      .def_prop_ro("strides", [](const Array& self) { return self.tensor.strides(); })
      .def_prop_ro("device", [](const Array& self) { return device_of(self); })
      .def_prop_ro("is_read_only",
                   [](const Array& self) { return detail::TensorState::of(self.tensor).memory.is_read_only; })
      .def(
          "slice",
          [](const Array& self, int axis, Int start, Bound stop, Int step) {
            return self.view(self.tensor.slice(axis, start, stop, step));
          },
          nb::arg("axis"), nb::arg("start"), nb::arg("stop").none(), nb::arg("step"))
      .def("select",
           [](const Array& self, int axis, Int index) { return self.view(self.tensor.select(axis, index)); })
      .def("permute",
           [](const Array& self, const Dims& axes) { return self.view(self.tensor.permute(axes)); })
      .def("reshape",
           [](const Array& self, const Dims& shape) { return self.view(self.tensor.reshape(shape)); })
      .def("view", [](const Array& self,
                      std::string_view dtype) { return self.view(self.tensor.view(parse_dtype(dtype))); })
      .def("constant", [](const Array& self) { return self.view(self.tensor.constant()); })
      .def("capsule", [](const Array& self, bool is_versioned, bool is_copy) {
        return make_capsule(self.tensor, is_versioned, is_copy);
      });
}

void bind_descriptions(nb::module_& module) {
  module.def("dtype_named", [](std::string_view text) { return name_of(parse_dtype(text)); });
  nb::class_<Options>(module, "Options").def(nb::init<bool, int, bool, bool, bool, bool, bool>());
  nb::class_<TensorSpec>(module, "Spec")
      .def(
          "__init__",
          [](TensorSpec* self, std::string_view dtype, Dims shape, Dims strides, int align,
             bool is_constant) {
            new (self)
                TensorSpec{parse_dtype(dtype), std::move(shape), std::move(strides), align, is_constant};
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("is_constant") = false);
}

Resource resource_of(const nb::bytes& bytes, bool is_path) {
  const std::string_view text(bytes.c_str(), bytes.size());
  return is_path ? Resource(std::string(text)) : Resource::in_memory(text);
}

void set_log(Settings& settings, const nb::callable& callback) {
  settings.log = [kept = keep(callback)](LogLevel level, const std::string& message) {
    with_gil([&] {
      try {
        nb::handle(static_cast<PyObject*>(kept.get()))(level == LogLevel::warning ? "warning" : "info",
                                                       decoded(message.c_str()));
      } catch (nb::python_error& error) {
        error.discard_as_unraisable("Kiln's log callback");
      }
    });
  };
}

void bind_settings(const nb::module_& module) {
  nb::class_<Settings>(module, "Settings")
      .def(nb::init<>())
      .def_rw("cache_dir", &Settings::cache_dir)
      .def_rw("driver", &Settings::driver)
      .def_rw("nvrtc", &Settings::nvrtc)
      .def_rw("cache_limit", &Settings::cache_limit)
      .def_rw("cache_layers", &Settings::cache_layers)
      .def_rw("strict", &Settings::strict)
      .def_rw("no_fallback", &Settings::no_fallback)
      .def_rw("record", &Settings::record)
      .def_rw("memory_limit", &Settings::memory_limit)
      .def_rw("call_cache_limit", &Settings::call_cache_limit)
      .def_rw("fork_safe", &Settings::fork_safe)
      .def(
          "add_bundle",
          [](Settings& self, const nb::bytes& bundle, bool is_path) {
            self.bundles.push_back(resource_of(bundle, is_path));
          },
          nb::keep_alive<1, 2>())
      .def("set_log", &set_log);
}

void bind_user_code(const nb::module_& module) {
  using Files = std::vector<SourceFile>;
  nb::class_<SourceFile>(module, "SourceFile")
      .def("__init__", [](SourceFile* self, std::string name, const nb::bytes& text) {
        new (self) SourceFile{std::move(name), {text.c_str(), text.size()}};
      });
  nb::class_<UserCode>(module, "UserCode")
      .def_static("function",
                  [](const std::string& name, int arity, const SourceFile& source, const Files& headers,
                     bool takes_integers) {
                    return UserCode(UserFunction{name, arity, source, headers, takes_integers});
                  })
      .def_static("kernel",
                  [](const std::string& name, const std::string& arguments, const SourceFile& source,
                     const Files& headers, const std::vector<std::string>& parameters) {
                    return UserCode(UserKernel{name, arguments, source, headers, parameters});
                  });
}

void bind_warmup(const nb::module_& module) {
  using Warmup = std::shared_future<void>;
  nb::class_<Warmup>(module, "Warmup")
      .def("ends_within",
           [](const Warmup& self, double seconds) {
             const WithoutGil released;
             return self.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
           })
      .def("check", [](const Warmup& self) { self.get(); });
}

void bind_engine(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Engine> engine(module, "Engine");
  bind_programs(module, engine);
  bind_streams(module, engine);
  engine.def(nb::init<const Settings&>())
      .def("current_device", &Engine::current_device)
      .def("counters",
           [](const Engine& self) {
             const Counters counters = self.counters();
             return nb::module_::import_("kiln").attr("Counters")(
                 "compiled"_a = counters.compiled, "cached"_a = counters.cached, "missed"_a = counters.missed,
                 "fallbacks"_a = counters.fallbacks, "compile_seconds"_a = counters.compile_seconds);
           })
      .def(
          "warm_up",
          [](Engine& self, const nb::bytes& workload, bool is_path, std::optional<int> device) {
            return self.warm_up(resource_of(workload, is_path), device);
          },
          nb::arg("workload"), nb::arg("is_path"), nb::arg("device").none())
      .def("memory_usage",
           [](Engine& self, int device) {
             const MemoryUsage usage = self.memory_usage(device);
             return nb::module_::import_("kiln").attr("MemoryUsage")("bytes"_a = usage.bytes,
                                                                     "peak_bytes"_a = usage.peak_bytes,
                                                                     "pool_bytes"_a = usage.pool_bytes);
           })
      .def("borrow_capsule", &borrow_capsule)
      .def("borrow_by_table", &borrow_by_table)
      .def("borrow_address", &borrow_address)
      .def("define", &Engine::define)
      .def("stop_warming_up", &Engine::stop_warming_up)
      .def(
          "empty",
          [](Engine& self, std::string_view dtype, const Dims& shape, int device, const OwnedHandle& stream) {
            return self.empty(parse_dtype(dtype), shape, {device, stream_of(stream)});
          })
      .def("upload",
           [](Engine& self, const Array& array, const ConstBytes& from, bool waits,
              const OwnedHandle& stream) {
             const std::span bytes(reinterpret_cast<const char*>(from.data()), from.size());
             self.upload(array, bytes, waits ? nullptr : std::make_shared<ConstBytes>(from),
                         stream_of(stream));
           })
      .def("download",
           [](Engine& self, const Bytes& to, const Array& array, const OwnedHandle& stream) {
             self.download({reinterpret_cast<char*>(to.data()), to.size()}, array, stream_of(stream));
           })
      .def("synchronize", [](Engine& self, int device,
                             const OwnedHandle& stream) { self.synchronize({device, stream_of(stream)}); })
      .def("record_stream",
           [](Engine& self, const Array& array, const OwnedHandle& consumer) {
             self.record_stream(array, stream_of(consumer));
           })
      .def("hand_over", [](Engine& self, const Array& array, const OwnedHandle& consumer) {
        self.hand_over(array, stream_of(consumer));
      });
}

}  // namespace
}  // namespace kiln::python

NB_MODULE(_native, module) {
  using namespace kiln;
  // Other libraries keep tensors until the process ends, which is no fault of ours to report.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(python::translate_error);
  module.attr("VERSION") = release();
  module.def("check_on_gpu", [](int type) { dlpack::check_on_gpu({static_cast<DLDeviceType>(type), 0}); });
  module.def("has_exchange_table",
             [](nanobind::handle type) { return python::exchange_table_of(type) != nullptr; });
  python::bind_array(module);
  python::bind_descriptions(module);
  python::bind_settings(module);
  python::bind_user_code(module);
  python::bind_warmup(module);
  python::bind_engine(module);
}
