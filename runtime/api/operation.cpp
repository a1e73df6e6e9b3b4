#include "base/fail.hpp"
#include "runtime/api/operation_state.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/cuda/heap.hpp"

namespace kiln {
namespace {

using detail::OperationState;
using detail::TensorState;

ValueAt at_index(std::span<const Value> values) {
  return [first = values.data()](int i) -> const Value& { return first[i]; };
}

// The stride of an axis of extent 1, or of an empty tensor, names no element.
bool has_same_strides(const Layout& x, const Layout& y) {
  for (int i = 0; i < x.rank(); ++i) {
    if (x.shape[i] > 1 && x.strides[i] != y.strides[i]) return element_count(x.shape) == 0;
  }
  return true;
}

void check_tensor(const Executable::Expected& expected, const Tensor& tensor, const cuda::Context& context) {
  const TensorState& state = TensorState::of(tensor);
  if (state.dtype != expected.dtype || state.layout.shape != expected.layout.shape) {
    fail(state.dtype != expected.dtype ? ErrorCode::dtype : ErrorCode::shape,
         "'{}' is {}, but was prepared as {}", expected.name, to_string(state.dtype, state.layout.shape),
         to_string(expected.dtype, expected.layout.shape));
  }
  if (!has_same_strides(state.layout, expected.layout)) {
    fail(ErrorCode::shape, "'{}' has strides {}, but was prepared with {}", expected.name,
         to_string(state.layout.strides), to_string(expected.layout.strides));
  }
  if (state.alignment() < expected.align && tensor.size() > 0) {
    fail(ErrorCode::argument, "'{}' is aligned to {} bytes, but was prepared for {}", expected.name,
         state.alignment(), expected.align);
  }
  check_device(context, tensor, expected.name);
}

// Throws unless the values are what the kernels were planned for.
void check_values(const Executable& executable, const ValueAt& values) {
  const std::vector<Executable::Expected>& all = executable.values();
  for (int i = 0; const Executable::Expected& expected : all) {
    const Value& value = values(i++);
    const auto* scalar = std::get_if<Scalar>(&value);
    if ((scalar != nullptr) != (expected.role == Buffer::Role::scalar)) {
      fail(ErrorCode::argument, "'{}' was prepared as a {}", expected.name,
           scalar != nullptr ? "tensor" : "scalar");
    }
    if (scalar == nullptr) {
      check_tensor(expected, std::get<Tensor>(value), executable.context());
    } else if (kind_of(scalar->dtype()) > kind_of(expected.dtype)) {
      fail(ErrorCode::dtype, "'{}' is a scalar {}, but was prepared as {}", expected.name,
           name_of(scalar->dtype()), name_of(expected.dtype));
    }
  }
  for (int i = 0; const int index : executable.frozen()) {
    const Int given = std::get<Scalar>(values(index)).integer();
    if (const Int prepared = executable.planned_integers()[i++]; given != prepared) {
      fail(ErrorCode::shape, "'{}' is {}, but it decides a shape and was prepared as {}", all[index].name,
           given, prepared);
    }
  }
  for (const OverlappingPair& pair : overlapping_pairs(static_cast<int>(all.size()), values)) {
    if (executable.allows(pair)) continue;
    fail(ErrorCode::argument, "'{}' and '{}' overlap in a way that the operation was not prepared for",
         all[pair.first].name, all[pair.second].name);
  }
}

std::vector<OutputSpec> specs_of_outputs(const Executable& executable) {
  std::vector<OutputSpec> specs;
  for (const auto& output : executable.outputs()) {
    specs.push_back({output.name, {output.dtype, output.layout.shape}});
  }
  return specs;
}

}  // namespace

OperationState::OperationState(Executable loaded, Int most_workspace_bytes,
                               const std::shared_ptr<cuda::Account>& account,
                               std::unique_ptr<const Ranged> of_ranges)
    : executable(std::move(loaded)),
      outputs(specs_of_outputs(executable)),
      workspace_bytes(most_workspace_bytes),
      ranged(std::move(of_ranges)) {
  if (workspace_bytes > 0) {
    workspace = executable.context().heap().allocate_unordered(account, workspace_bytes);
  }
}

std::shared_ptr<const Executable> OperationState::executable_for(const ValueAt& arguments) const {
  if (ranged) return ranged->table.get(ranged->sizes.number_of(arguments));
  return {std::shared_ptr<void>(), &executable};
}

void OperationState::check_count(std::size_t count) const {
  if (count == executable.values().size()) return;
  std::vector<std::string_view> names;
  for (const auto& value : executable.values()) names.push_back(value.name);
  fail(ErrorCode::argument, "launch takes the values ({}), but was given {}", joined(names, ", "), count);
}

void OperationState::check_argument_count(std::size_t count) const {
  const std::size_t wanted = executable.values().size() - outputs.size();
  if (count != wanted) {
    fail(ErrorCode::argument, "the operation has {} arguments, but was given {}", wanted, count);
  }
}

void OperationState::check_workspace(const ValueAt& values, const Tensor& own) const {
  const TensorState& state = TensorState::of(own);
  if (!own.is_contiguous() || state.alignment() < 16 ||
      state.bytes.end - state.bytes.begin < workspace_bytes) {
    fail(ErrorCode::argument, "the workspace must be contiguous, aligned to 16 bytes, and hold {} bytes",
         workspace_bytes);
  }
  check_device(executable.context(), own, "workspace");
  for (int i = 0; const auto& expected : executable.values()) {
    const auto* tensor = std::get_if<Tensor>(&values(i++));
    if (tensor != nullptr && TensorState::of(*tensor).bytes.intersects(state.bytes)) {
      fail(ErrorCode::argument, "the workspace overlaps '{}'", expected.name);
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

void OperationState::launch(const Executable& chosen, const ValueAt& values, const Stream& stream,
                            const Tensor* own_workspace) const {
  check_values(chosen, values);
  const cuda::ContextScope scope(context_for(stream));
  const cuda::Context& context = executable.context();
  cuda::Address workspace_address = 0;
  if (own_workspace != nullptr) {
    check_workspace(values, *own_workspace);
    workspace_address = TensorState::of(*own_workspace).address;
  } else if (workspace) {
    workspace_address = workspace->address();
    cuda::Graph graph = cuda::capturing_graph(context.driver(), stream.handle());
    if (graph != nullptr) context.heap().share_with_graph(workspace, graph);
  }
  chosen.launch(values, workspace_address, stream.handle());
}

const std::vector<OutputSpec>& Operation::outputs() const { return state_->outputs; }

std::vector<OutputSpec> Operation::outputs_for(std::span<const Value> arguments) const {
  state_->check_argument_count(arguments.size());
  return specs_of_outputs(*state_->executable_for(at_index(arguments)));
}

std::size_t Operation::workspace_bytes() const { return state_->workspace_bytes; }

void Operation::launch(std::span<const Value> values, const Stream& stream, const Tensor* workspace) const {
  state_->check_count(values.size());
  const ValueAt value_at = at_index(values);
  state_->launch(*state_->executable_for(value_at), value_at, stream, workspace);
}

}  // namespace kiln
