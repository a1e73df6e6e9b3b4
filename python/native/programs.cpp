#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/fail.hpp"
#include "python/native/bindings.hpp"
#include "python/native/call.hpp"
#include "runtime/api/operation_state.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/lowering/lower.hpp"
#include "runtime/lowering/object.hpp"

namespace kiln::python {
namespace {

using Outputs = std::vector<std::tuple<std::string, std::string_view, Dims>>;

// With the names of its values as Python's strings, whose hashes are known.
struct NamedOperation {
  Prepared prepared;
  std::vector<nb::str> names;
};

// Runs `queue`, and lists the outputs: what `make(given, dtype, shape)` returns, or without that Kiln's own.
template <class Queue>
nb::list outputs_of(Call& call, nb::handle make, nb::handle given, Queue queue) {
  nb::list outputs;
  const auto add_made = [&](const Executable::Expected& output) {
    const nb::object made = make(given, name_of(output.dtype), output.layout.shape);
    outputs.append(made);
    call.add(output.name, made);
  };
  for (Array& array : queue(make.is_none() ? MakeOutput() : MakeOutput(std::ref(add_made)))) {
    outputs.append(std::move(array));
  }
  return outputs;
}

nb::list run(Engine& engine, std::string_view program, const nb::dict& values, const Options& options,
             nb::handle make) {
  Call call(engine);
  call.add(values);
  return outputs_of(call, make, values, [&](const MakeOutput& maker) {
    return engine.run(program, call.operands(), call.place(), options, maker);
  });
}

// All that a trace may depend on without a guard: each value's dtype, and its rank or that it is a scalar.
nb::bytes kinds_of(const Arguments& arguments) {
  std::string kinds;
  for (const auto& [name, value] : arguments) {
    const auto* tensor = std::get_if<Tensor>(&value);
    kinds += static_cast<char>(tensor != nullptr ? tensor->dtype() : std::get<Scalar>(value).dtype());
    kinds += static_cast<char>(tensor != nullptr ? tensor->rank() : -1);
  }
  return nb::bytes(kinds.data(), kinds.size());
}

// Python's own way to say this costs a twentieth of a traced call.
nb::tuple types_of(const nb::tuple& values) {
  auto types = nb::steal<nb::tuple>(PyTuple_New(std::ssize(values)));
  for (Py_ssize_t i = 0; const nb::handle value : values) {
    PyTuple_SetItem(types.ptr(), i++, value.type().inc_ref().ptr());
  }
  return types;
}

// A trace is a tuple that starts with its program and its captured values. `find` is asked for any that is
// not among `traces`.
nb::tuple run_traced(Engine& engine, const nb::tuple& names, const nb::tuple& leaves, const nb::dict& traces,
                     nb::handle find, const Options& options, nb::handle make) {
  Call call(engine);
  for (std::size_t i = 0; i < leaves.size(); ++i) call.add(nb::cast<std::string_view>(names[i]), leaves[i]);
  const nb::bytes kinds = kinds_of(call.operands().arguments);
  PyObject* known = PyDict_GetItem(traces.ptr(), kinds.ptr());
  const auto trace = nb::cast<nb::tuple>(known != nullptr ? nb::borrow(known) : find(kinds, leaves));
  call.add(nb::cast<nb::dict>(trace[1]));
  return nb::make_tuple(trace, outputs_of(call, make, leaves, [&](const MakeOutput& maker) {
                          return engine.run(nb::cast<std::string_view>(trace[0]), call.operands(),
                                            call.place(), options, maker);
                        }));
}

NamedOperation prepare(Engine& engine, std::string_view program, const nb::dict& values,
                       std::optional<int> device, const SizeRanges& ranges, const Options& options) {
  Call call(engine, device);
  std::vector<std::pair<std::string, Example>> examples;
  for (const auto& [key, value] : values) {
    const auto name = nb::cast<std::string>(key);
    if (!nb::isinstance<TensorSpec>(value)) call.add(name, value);
    examples.emplace_back(name, nb::isinstance<TensorSpec>(value)
                                    ? Example(nb::cast<TensorSpec>(value))
                                    : Example(call.operands().arguments.back().value));
  }
  check_devices(call.operands(), call.place().device);
  NamedOperation named = {engine.prepare(signature_of(program, examples, options), ranges, call.place()), {}};
  for (const auto& value : detail::OperationState::of(named.prepared.operation).executable.values()) {
    named.names.push_back(nb::steal<nb::str>(PyUnicode_InternFromString(value.name.c_str())));
  }
  return named;
}

[[noreturn]] void refuse_names(std::span<const nb::str> names, const nb::dict& bound, nb::handle given) {
  for (const auto& [name, value] : bound) {
    if (std::ranges::none_of(names, [&name](const nb::str& own) { return own.equal(name); })) {
      throw nb::type_error(nb::str("the output '{}' is bound, so use launch").format(name).c_str());
    }
  }
  nb::list wanted;
  for (const nb::str& name : names) {
    if (!bound.contains(name)) wanted.append(name);
  }
  const nb::object join = nb::str(", ").attr("join");
  throw nb::type_error(
      nb::str("the call takes ({}), but was given ({})").format(join(wanted), join(given)).c_str());
}

// A prepared program, and the values that are bound to it.
struct Launcher {
  Engine& engine;
  NamedOperation& named;
  nb::dict bound;

  // False unless the `count` values that `find` knows are just those of `names` that are not bound.
  template <class Find>
  bool add_values(Call& call, std::span<const nb::str> names, std::size_t count, Find find) const {
    return bound.size() + count == names.size() && std::ranges::all_of(names, [&](const nb::str& name) {
             PyObject* value = find(name);
             if (value == nullptr) value = PyDict_GetItem(bound.ptr(), name.ptr());
             if (value != nullptr) call.add(nb::cast<std::string_view>(name), value);
             return value != nullptr;
           });
  }

  nb::list run(const nb::dict& given, nb::handle make) const {
    const auto names =
        std::span(named.names).first(named.names.size() - named.prepared.operation.outputs().size());
    const auto find = [&](const nb::str& name) { return PyDict_GetItem(given.ptr(), name.ptr()); };
    Call call(engine, device_of(named.prepared));
    if (!add_values(call, names, given.size(), find)) refuse_names(names, bound, given);
    return outputs_of(call, make, given, [&](const MakeOutput& maker) {
      return engine.launch(named.prepared, call.operands(), call.place().stream, maker);
    });
  }

  void launch(const nb::tuple& keywords, PyObject* const* values) const {
    // Keywords are mostly in the order of the names, so each search starts where the last one ended.
    std::size_t next = 0;
    const auto find = [&](const nb::str& name) -> PyObject* {
      for (std::size_t left = keywords.size(); left > 0; --left) {
        const std::size_t at = next++ % keywords.size();
        if (name.equal(keywords[at])) return values[at];
      }
      return nullptr;
    };
    Call call(engine, device_of(named.prepared));
    if (!add_values(call, named.names, keywords.size(), find)) refuse_names(named.names, bound, keywords);
    engine.launch(named.prepared, call.operands(), call.place().stream, {});
  }
};

// A plain method of CPython's, since a frame and a dict of keywords cost a tenth of a launch.
PyObject* launch(PyObject* self, PyObject* const* values, Py_ssize_t positional, PyObject* keywords) try {
  if (positional > 0) throw nb::type_error("launch takes its values by name, as in x=tensor");
  nb::cast<const Launcher&>(nb::handle(self))
      .launch(keywords != nullptr ? nb::borrow<nb::tuple>(keywords) : nb::tuple(), values);
  return nb::none().release().ptr();
} catch (...) {
  // Only nanobind's own functions translate exceptions.
  const std::exception_ptr error = std::current_exception();
  return PyObject_CallNoArgs(nb::cpp_function([error] { std::rethrow_exception(error); }).ptr());
}

void bind_launcher(const nb::module_& module) {
  static std::array<PyMethodDef, 2> methods = {
      {{"launch", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(&launch)),
        METH_FASTCALL | METH_KEYWORDS,
        "launch($self, /, **values)\n--\n\n"
        "Queues the kernels, given the outputs by name as well. It never compiles or allocates."}}};
  static const std::array<PyType_Slot, 2> slots = {{{Py_tp_methods, methods.data()}}};
  nb::class_<Launcher>(module, "Launcher", nb::type_slots(slots.data()))
      .def(nb::init<Engine&, NamedOperation&, nb::dict>(), nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
      .def("_run", &Launcher::run, nb::arg(), nb::arg().none());
}

// The outputs, the arguments that it writes, and the integers that decide a shape. It needs no runtime.
auto infer(std::string program, const nb::dict& values, std::vector<UserCode> user_code) {
  Signature signature = {.program = std::move(program), .user_code = std::move(user_code)};
  for (const auto& [key, value] : values) {
    Signature::Parameter& parameter = signature.parameters.emplace_back();
    parameter.name = nb::cast<std::string>(key);
    if (nb::isinstance<TensorSpec>(value)) {
      parameter.type = nb::cast<TensorSpec>(value);
    } else {
      parameter.type = scalar_of(value, parameter.name);
    }
  }
  const Program lowered = lower(signature);
  Outputs outputs;
  for (const int index : lowered.outputs) {
    const Buffer& buffer = lowered.buffers[index];
    outputs.emplace_back(buffer.name, name_of(buffer.dtype), buffer.layout.shape);
  }
  const auto names_of = [&](const std::set<int>& buffers) {
    std::vector<std::string> names;
    for (const int index : buffers) {
      if (index < std::ssize(signature.parameters)) names.push_back(lowered.buffers[index].name);
    }
    return names;
  };
  return std::tuple(outputs, names_of(lowered.assigned), names_of(lowered.frozen));
}

void bind_ranges(const nb::module_& module) {
  using Use = std::tuple<std::string, int, Int, Int, bool>;
  nb::class_<SizeRange>(module, "SizeRange")
      .def("__init__", [](SizeRange* self, std::string name, Int first, Int last, Int step,
                          const std::vector<Use>& uses) {
        new (self) SizeRange{std::move(name), first, last, {}, step};
        for (const auto& [argument, axis, scale, offset, is_stride] : uses) {
          self->uses.push_back({argument, axis, scale, offset, is_stride});
        }
      });
}

}  // namespace

void bind_programs(nb::module_& module, nb::class_<Engine>& engine) {
  using nb::arg;
  bind_ranges(module);
  module.def("types_of", &types_of);
  module.def("infer", &infer);
  module.def("builtins", &builtin_parameters);
  module.def("read_in_place", &read_in_place);
  nb::class_<NamedOperation>(module, "Prepared")
      .def_prop_ro("device", [](const NamedOperation& self) { return device_of(self.prepared); })
      .def_prop_ro("names", [](const NamedOperation& self) { return self.names; })
      .def_prop_ro("outputs", [](const NamedOperation& self) {
        Outputs outputs;
        for (const auto& [name, spec] : self.prepared.operation.outputs()) {
          outputs.emplace_back(name, name_of(spec.dtype), spec.shape);
        }
        return outputs;
      });
  engine.def("run", &run, arg(), arg(), arg(), arg().none())
      .def("run_traced", &run_traced, arg(), arg(), arg(), arg(), arg(), arg().none())
      .def("prepare", &prepare, arg(), arg(), arg().none(), arg(), arg());
  bind_launcher(module);
}

}  // namespace kiln::python
