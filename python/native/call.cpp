#include "python/native/call.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>

#include "base/fail.hpp"
#include "python/native/capsule.hpp"
#include "runtime/core/dlpack.hpp"
#include "runtime/core/dtype.hpp"

namespace kiln::python {
namespace {

using detail::TensorState;

nb::handle member_of(const char* module, const char* name) {
  return nb::object(nb::module_::import_(module).attr(name)).release();
}

// What a call needs of the package's Python code, and the names of attributes. None is ever released.
struct Package {
  // These functions keep the runtime's variable alive. Python still clears it at the end if its module is
  // alive too.
  nb::handle engine_module = nb::module_::import_("kiln._engine").release();
  nb::handle holder = member_of("kiln._call", "Holder");
  nb::handle borrow = member_of("kiln._call", "borrow");
  nb::handle chosen_stream = member_of("kiln._streams", "chosen");
  nb::handle current_stream = member_of("kiln._streams", "current");
  nb::handle array = PyUnicode_InternFromString("_array");
  nb::handle requires_grad = PyUnicode_InternFromString("requires_grad");
};

// An import may release the GIL, so a thread must not wait for another at a static's guard.
const Package& package() {
  static const Package* found = nullptr;
  if (found == nullptr) found = new Package;
  return *found;
}

struct Torch {
  std::vector<nb::handle> types;
  const DLPackExchangeAPI* table = nullptr;
  nb::handle is_grad_enabled, is_neg, is_conj;
};

Torch& torch() {
  static auto& known = *new Torch;
  return known;
}

// Whether its elements are what its memory holds, and autograd would not miss the call.
bool is_plain(nb::handle tensor, const DLTensor& described) {
  const auto says = [&](nb::handle method) {
    return !nb::steal(PyObject_CallOneArg(method.ptr(), tensor.ptr())).is(Py_False);
  };
  const bool is_plain_view =
      !says(torch().is_neg) && (described.dtype.code != kDLComplex || !says(torch().is_conj));
  return is_plain_view && (nb::getattr(tensor, package().requires_grad).is(Py_False) ||
                           torch().is_grad_enabled().is(Py_False));
}

// Nothing for a tensor that is at all unusual.
std::optional<DType> usual_dtype(const DLTensor& tensor) {
  const std::optional<DType> dtype = dlpack::find_dtype(tensor.dtype);
  const bool is_usual = dtype && tensor.device.device_type == kDLCUDA && tensor.ndim <= kMaxRank &&
                        (tensor.strides != nullptr || tensor.ndim == 0) && tensor.data != nullptr &&
                        tensor.byte_offset == 0 &&
                        (std::bit_cast<std::uint64_t>(tensor.data) & (size_of(*dtype) - 1)) == 0;
  return is_usual ? dtype : std::nullopt;
}

// What dlpack::borrow gives, but in the memory of an earlier tensor that nothing else holds.
void redescribe(const Tensor& reused, const DLTensor& tensor, DType dtype) {
  auto& state = const_cast<TensorState&>(TensorState::of(reused));
  state.dtype = dtype;
  state.address = std::bit_cast<std::uint64_t>(tensor.data);
  state.layout.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  state.layout.strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  state.bytes = TensorState::bytes_of(state.address, state.dtype, state.layout);
  state.memory.device = tensor.device.device_id;
}

}  // namespace

Stream stream_of(const OwnedHandle& stream) {
  constexpr std::uintptr_t kLegacyStream = 1;
  const auto& [handle, owner] = stream;
  if (handle <= kLegacyStream) return {};
  return Stream::wrap(std::bit_cast<void*>(handle), !owner || owner.is_none() ? nullptr : keep(owner));
}

Scalar scalar_of(nb::handle number, std::string_view name) {
  if (PyBool_Check(number.ptr())) return number.is(Py_True);
  if (PyFloat_Check(number.ptr())) return PyFloat_AsDouble(number.ptr());
  if (PyComplex_Check(number.ptr())) {
    return std::complex(PyComplex_RealAsDouble(number.ptr()), PyComplex_ImagAsDouble(number.ptr()));
  }
  Int integer = 0;
  if (!nb::try_cast(number, integer)) {
    fail(ErrorCode::argument, "'{}': an integer scalar must fit in i64", name);
  }
  return integer;
}

void read_in_place(nb::handle torch_type) {
  const DLPackExchangeAPI* table = exchange_table_of(torch_type);
  if (table == nullptr || table->dltensor_from_py_object_no_sync == nullptr) return;
  torch().is_grad_enabled = member_of("torch", "is_grad_enabled");
  torch().is_neg = nb::getattr(torch_type, "is_neg").release();
  torch().is_conj = nb::getattr(torch_type, "is_conj").release();
  torch().table = table;
  torch().types.push_back(torch_type.inc_ref());
}

// The GIL guards them. Calls nest, and give it up to compile, so each has its own.
std::vector<std::unique_ptr<Call::Room>>& Call::spare_rooms() {
  static auto& rooms = *new std::vector<std::unique_ptr<Room>>;
  return rooms;
}

Call::Call(Engine& engine, std::optional<int> device) : engine_(engine), device_(device) {
  PyObject* found = nullptr;
  if (PyContextVar_Get(package().chosen_stream.ptr(), Py_None, &found) != 0) throw nb::python_error();
  if (const nb::object chosen = nb::steal(found); !chosen.is_none()) {
    stream_ = stream_of(nb::cast<OwnedHandle>(chosen));
  }
  if (spare_rooms().empty()) spare_rooms().push_back(std::make_unique<Room>());
  room_ = std::move(spare_rooms().back());
  spare_rooms().pop_back();
}

Call::~Call() {
  room_->operands.arguments.clear();
  room_->operands.arrays.clear();
  room_->borrowed.clear();
  spare_rooms().push_back(std::move(room_));
}

void Call::add(const nb::dict& values) {
  for (const auto& [name, value] : values) add(nb::cast<std::string_view>(name), value);
}

void Call::add(std::string_view name, nb::handle value) {
  PyObject* object = value.ptr();
  if (add_in_place(name, value)) return;
  if (PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object)) {
    operands().arguments.push_back({std::string(name), scalar_of(value, name)});
  } else if (nb::isinstance<Array>(value)) {
    add_array(name, *nb::inst_ptr<Array>(value));
  } else if (PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(package().holder.ptr())) != 0) {
    add_array(name, *nb::inst_ptr<Array>(nb::getattr(value, package().array)));
  } else {
    add_borrowed(name, value);
  }
}

// Whatever is unusual is left to add_borrowed, which also says what is wrong. A graph must own what it is
// given.
bool Call::add_in_place(std::string_view name, nb::handle value) {
  const auto is_its_type = [&](nb::handle type) { return value.type().is(type); };
  if (std::ranges::none_of(torch().types, is_its_type) || engine_.is_capturing()) return false;
  DLTensor tensor = {};
  const bool is_described = torch().table->dltensor_from_py_object_no_sync(value.ptr(), &tensor) == 0;
  const std::optional<DType> dtype = is_described ? usual_dtype(tensor) : std::nullopt;
  if (!dtype || !is_plain(value, tensor)) {
    PyErr_Clear();
    return false;
  }
  const cuda::ResolvedStream& home = torch_stream_on(tensor.device.device_id);
  if (view_count_ == room_->views.size()) room_->views.push_back({dlpack::borrow(tensor), home});
  Array& view = room_->views[view_count_++];
  redescribe(view.tensor, tensor, *dtype);
  if (view.home != home) view.home = home;
  add_array(name, view);
  return true;
}

const cuda::ResolvedStream& Call::torch_stream_on(int device) {
  if (torch_stream_ && torch_stream_->first == device) return torch_stream_->second;
  void* handle = nullptr;
  if (torch().table->current_work_stream(kDLCUDA, device, &handle) != 0) throw nb::python_error();
  const Stream own = stream_of({std::bit_cast<std::uintptr_t>(handle), {}});
  if (!stream_ && device_.value_or(device) == device) stream_ = own;
  return torch_stream_.emplace(device, engine_.resolve({device, own}).on_any_thread()).second;
}

void Call::add_borrowed(std::string_view name, nb::handle value) {
  const auto [borrowed, own_stream] =
      nb::cast<std::pair<nb::object, nb::object>>(package().borrow(name, value));
  if (!nb::isinstance<Array>(borrowed)) {
    operands().arguments.push_back({std::string(name), scalar_of(borrowed, name)});
    return;
  }
  room_->borrowed.push_back(borrowed);
  const Array& array = *nb::inst_ptr<Array>(borrowed);
  if (!stream_ && !own_stream.is_none() && device_.value_or(device_of(array)) == device_of(array)) {
    stream_ = stream_of(nb::cast<OwnedHandle>(own_stream));
  }
  add_array(name, array);
}

void Call::add_array(std::string_view name, const Array& array) {
  operands().arguments.push_back({std::string(name), array.tensor});
  operands().arrays.push_back(&array);
  if (!device_) device_ = device_of(array);
}

const Place& Call::place() {
  if (place_) return *place_;
  const int device = device_ ? *device_ : engine_.current_device();
  return place_.emplace(
      Place{device, stream_ ? *stream_ : stream_of(nb::cast<OwnedHandle>(package().current_stream(device)))});
}

}  // namespace kiln::python
