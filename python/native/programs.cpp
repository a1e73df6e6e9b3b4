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

[[noreturn]] void refuse_names(std::span<const nb::str> names, const nb::dict& bound, const nb::dict& given) {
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

nb::list launch(Engine& engine, NamedOperation& named, const nb::dict& bound, const nb::dict& given,
                bool is_complete, nb::handle make) {
  const std::size_t left_out = is_complete ? 0 : named.prepared.operation.outputs().size();
  const auto names = std::span(named.names).first(named.names.size() - left_out);
  if (bound.size() + given.size() != names.size()) refuse_names(names, bound, given);
  Call call(engine, device_of(named.prepared));
  for (const nb::str& name : names) {
    PyObject* value = PyDict_GetItem(given.ptr(), name.ptr());
    if (value == nullptr) value = PyDict_GetItem(bound.ptr(), name.ptr());
    if (value == nullptr) refuse_names(names, bound, given);
    call.add(nb::cast<std::string_view>(name), value);
  }
  return outputs_of(call, make, given, [&](const MakeOutput& maker) {
    return engine.launch(named.prepared, call.operands(), call.place().stream, maker);
  });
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
      .def("prepare", &prepare, arg(), arg(), arg().none(), arg(), arg())
      .def("launch", &launch, arg(), arg(), arg(), arg(), arg().none());
}

}  // namespace kiln::python
