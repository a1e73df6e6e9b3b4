#include "base/fail.hpp"
#include "runtime/api/operation_state.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/cuda/heap.hpp"

namespace kiln {
namespace {

using detail::OperationState;
using detail::TensorState;

const TensorState& state_of(const Value& value) { return TensorState::of(std::get<Tensor>(value)); }

// The stride of an axis of extent 1, or of an empty tensor, names no element.
bool has_same_strides(const Layout& x, const Layout& y) {
  for (int i = 0; i < x.rank(); ++i) {
    if (x.shape[i] > 1 && x.strides[i] != y.strides[i]) return element_count(x.shape) == 0;
  }
  return true;
}

}  // namespace

OperationState::OperationState(const Signature& signature, Executable loaded,
                               const std::shared_ptr<cuda::Account>& account)
    : executable(std::move(loaded)) {
  const Program& program = executable.program();
  const std::vector<int>& buffers = executable.value_buffers();
  std::set<int> written;
  for (const int value : executable.written_values()) written.insert(buffers[value]);
  for (std::size_t second = 0; second < buffers.size(); ++second) {
    for (std::size_t first = 0; first < second; ++first) {
      const std::pair pair = {buffers[first], buffers[second]};
      if (buffer_of(first).role == Buffer::Role::scalar || buffer_of(second).role == Buffer::Role::scalar) {
        continue;
      }
      if (!written.contains(pair.first) && !written.contains(pair.second)) continue;
      const bool is_aliased = program.aliased.contains(pair);
      if (is_aliased || !program.overlapping.contains(pair)) {
        separations_.push_back({first, second, is_aliased});
      }
    }
  }
  for (const int index : program.frozen) {
    frozen_values_.emplace_back(index, std::get<Scalar>(signature.parameters[index].type).integer());
  }
  if (executable.workspace_bytes() > 0) {
    workspace = executable.context().heap().allocate_unordered(account, executable.workspace_bytes());
  }
}

void OperationState::check_tensor(const Buffer& buffer, const Tensor& tensor) const {
  const TensorState& state = TensorState::of(tensor);
  if (state.dtype != buffer.dtype || state.layout.shape != buffer.layout.shape) {
    fail(state.dtype != buffer.dtype ? ErrorCode::dtype : ErrorCode::shape,
         "'{}' is {}, but was prepared as {}", buffer.name, to_string(state.dtype, state.layout.shape),
         to_string(buffer.dtype, buffer.layout.shape));
  }
  if (!has_same_strides(state.layout, buffer.layout)) {
    fail(ErrorCode::shape, "'{}' has strides {}, but was prepared with {}", buffer.name,
         to_string(state.layout.strides), to_string(buffer.layout.strides));
  }
  if (state.alignment() < buffer.align && tensor.size() > 0) {
    fail(ErrorCode::argument, "'{}' is aligned to {} bytes, but was prepared for {}", buffer.name,
         state.alignment(), buffer.align);
  }
  check_device(executable.context(), tensor, buffer.name);
}

void OperationState::check_count(std::size_t count) const {
  if (count == executable.value_buffers().size()) return;
  std::vector<std::string_view> names;
  for (const int index : executable.value_buffers()) {
    names.push_back(executable.program().buffers[index].name);
  }
  fail(ErrorCode::argument, "launch takes the values ({}), but was given {}", joined(names, ", "), count);
}

void OperationState::check(std::span<const Value> values) const {
  check_count(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Buffer& buffer = buffer_of(i);
    const auto* scalar = std::get_if<Scalar>(&values[i]);
    if ((scalar != nullptr) != (buffer.role == Buffer::Role::scalar)) {
      fail(ErrorCode::argument, "'{}' was prepared as a {}", buffer.name,
           scalar != nullptr ? "tensor" : "scalar");
    }
    if (scalar == nullptr) {
      check_tensor(buffer, std::get<Tensor>(values[i]));
    } else if (kind_of(scalar->dtype()) > kind_of(buffer.dtype)) {
      fail(ErrorCode::dtype, "'{}' is a scalar {}, but was prepared as {}", buffer.name,
           name_of(scalar->dtype()), name_of(buffer.dtype));
    }
  }
  for (const auto& [index, prepared] : frozen_values_) {
    const Int given = std::get<Scalar>(values[index]).integer();
    if (given != prepared) {
      fail(ErrorCode::shape, "'{}' is {}, but it decides a shape and was prepared as {}",
           buffer_of(index).name, given, prepared);
    }
  }
  for (const Separation& separation : separations_) {
    const TensorState& first = state_of(values[separation.first]);
    const TensorState& second = state_of(values[separation.second]);
    if (first.bytes.intersects(second.bytes) &&
        (!separation.may_share_address || first.address != second.address)) {
      fail(ErrorCode::argument, "'{}' and '{}' overlap in a way that the operation was not prepared for",
           buffer_of(separation.first).name, buffer_of(separation.second).name);
    }
  }
}

void OperationState::check_workspace(std::span<const Value> values, const Tensor& own) const {
  const TensorState& state = TensorState::of(own);
  if (!own.is_contiguous() || state.alignment() < 16 ||
      state.bytes.end - state.bytes.begin < executable.workspace_bytes()) {
    fail(ErrorCode::argument, "the workspace must be contiguous, aligned to 16 bytes, and hold {} bytes",
         executable.workspace_bytes());
  }
  check_device(executable.context(), own, "workspace");
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::holds_alternative<Tensor>(values[i]) && state_of(values[i]).bytes.intersects(state.bytes)) {
      fail(ErrorCode::argument, "the workspace overlaps '{}'", buffer_of(i).name);
    }
  }
}

cuda::Context& OperationState::context_for(const Stream& stream) const {
  cuda::Context& prepared = executable.context();
  cuda::Context* wanted = cuda::Context::of(prepared.driver(), stream.handle());
  if (wanted == nullptr) return prepared.whole();
  if (&wanted->whole() != &prepared.whole()) {
    fail(ErrorCode::argument,
         "the stream is in another context than the one that the operation was prepared in");
  }
  return *wanted;
}

const std::vector<OutputSpec>& Operation::outputs() const { return state_->executable.outputs(); }
std::size_t Operation::workspace_bytes() const { return state_->executable.workspace_bytes(); }

void Operation::launch(std::span<const Value> values, const Stream& stream, const Tensor* workspace) const {
  const Executable& executable = state_->executable;
  state_->check(values);
  const cuda::ContextScope scope(state_->context_for(stream));
  const cuda::Context& context = executable.context();

  cuda::Address workspace_address = 0;
  if (workspace != nullptr) {
    state_->check_workspace(values, *workspace);
    workspace_address = TensorState::of(*workspace).address;
  } else if (state_->workspace) {
    workspace_address = state_->workspace->address();
    cuda::Graph graph = cuda::capturing_graph(context.driver(), stream.handle());
    if (graph != nullptr) context.heap().share_with_graph(state_->workspace, graph);
  }
  executable.launch([&](int index) -> const Value& { return values[index]; }, workspace_address,
                    stream.handle());
}

}  // namespace kiln
