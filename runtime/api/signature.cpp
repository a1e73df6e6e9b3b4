#include "runtime/api/signature.hpp"

#include "runtime/core/overlaps.hpp"
#include "runtime/core/tensor_state.hpp"

namespace kiln {

using detail::TensorState;

Signature signature_of(std::string_view program, const Arguments& arguments, const Options& options) {
  Signature signature = {std::string(program), {}, {}, options};
  for (const Argument& argument : arguments) {
    const auto* tensor = std::get_if<Tensor>(&argument.value);
    if (tensor == nullptr) {
      signature.parameters.push_back({argument.name, std::get<Scalar>(argument.value)});
      continue;
    }
    const TensorState& state = TensorState::of(*tensor);
    signature.parameters.push_back({argument.name, TensorSpec{state.dtype, tensor->shape(), tensor->strides(),
                                                              state.alignment(), state.memory.is_constant}});
  }
  for (const OverlappingPair& pair :
       overlapping_pairs(static_cast<int>(arguments.size()), values_of(arguments))) {
    signature.overlaps.push_back(
        {arguments[pair.first].name, arguments[pair.second].name, pair.same_address});
  }
  return signature;
}

Signature signature_of(std::string_view program, const std::vector<std::pair<std::string, Example>>& examples,
                       const Options& options) {
  Arguments values;
  for (const auto& [name, example] : examples) {
    if (const auto* value = std::get_if<Value>(&example)) values.push_back({name, *value});
  }
  Signature signature = signature_of(program, values, options);
  for (int i = 0; i < std::ssize(examples); ++i) {
    if (const auto* spec = std::get_if<TensorSpec>(&examples[i].second)) {
      signature.parameters.insert(signature.parameters.begin() + i, {examples[i].first, *spec});
    }
  }
  return signature;
}

}  // namespace kiln
