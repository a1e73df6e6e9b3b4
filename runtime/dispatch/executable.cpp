#include "runtime/dispatch/executable.hpp"

#include <numeric>

#include "runtime/core/fail.hpp"
#include "runtime/core/tensor_state.hpp"
#include "runtime/dispatch/faults.hpp"

namespace kiln {
namespace {

using Blank = Parameters::Blank;
using Content = Blank::Content;
using detail::TensorState;

std::uint64_t fill(const Blank& blank, const ValueAt& values, cuda::Address workspace) {
  if (blank.source == kScratchBuffer) return workspace + blank.offset;
  const Value& value = values(blank.source);
  if (blank.content == Content::address) {
    return TensorState::of(std::get<Tensor>(value)).address + blank.offset;
  }
  const auto& scalar = std::get<Scalar>(value);
  if (blank.content == Content::integer) return scalar.integer();
  return std::bit_cast<std::uint64_t>(blank.content == Content::real_part ? scalar.number().real()
                                                                          : scalar.number().imag());
}

}  // namespace

Executable::Executable(const Signature& signature, KernelCache& cache, cuda::Context& context,
                       const cuda::StatusWord& status)
    : context_(context),
      value_buffers_(signature.parameters.size()),
      is_dependent_launch_(signature.options.dependent_launch && context.arch() >= 90) {
  Plan planned = plan(signature, target_for(context.arch()));
  program_ = std::move(planned.program);
  workspace_bytes_ = planned.workspace_bytes;
  std::iota(value_buffers_.begin(), value_buffers_.end(), 0);
  for (const int index : program_.outputs) {
    const Buffer& buffer = program_.buffers[index];
    value_buffers_.push_back(index);
    outputs_.push_back({buffer.name, {buffer.dtype, buffer.layout.shape}});
  }

  for (std::size_t i = 0; i < planned.steps.size(); ++i) {
    for (const Launch& launch : planned.steps[i].launches) {
      const Kernel& kernel = launch.kernel;
      const cache::Record& record = cache.get(kernel.name, render(kernel), context.arch());
      cuda::LaunchConfig config = {};
      config.grid = {static_cast<unsigned>(launch.blocks), 1, 1};
      config.block = {static_cast<unsigned>(kernel.threads), 1, 1};
      config.shared_bytes = launch.shared_bytes;
      kernels_.push_back({context.load(record.key, record.object, kernel.name, launch.shared_bytes), config,
                          "launch " + kernel.name,
                          resolve_blanks(launch.parameters, program_.steps[i], status)});
    }
  }
}

Parameters Executable::resolve_blanks(Parameters parameters, const Step& step,
                                      const cuda::StatusWord& status) const {
  std::vector<Blank> left;
  for (Blank blank : parameters.blanks) {
    if (blank.content == Content::status_word || blank.content == Content::fault_site) {
      parameters.words[blank.word] =
          blank.content == Content::status_word ? status.device : fault_site(step.text);
      continue;
    }
    const auto value = std::ranges::find(value_buffers_, blank.source);
    if (value != value_buffers_.end()) {
      blank.source = static_cast<int>(value - value_buffers_.begin());
    } else {
      blank.offset += blank.source == kScratchBuffer ? program_.workspace_bytes
                                                     : program_.buffers[blank.source].workspace_offset;
      blank.source = kScratchBuffer;
    }
    left.push_back(blank);
  }
  parameters.blanks = std::move(left);
  return parameters;
}

void Executable::launch(const ValueAt& values, cuda::Address workspace, cuda::StreamHandle stream) const {
  const cuda::Driver& driver = context_.driver();
  cuda::LaunchAttribute dependent = {cuda::kDependentLaunch, {1}};
  std::array<std::uint64_t, kMaxParameterWords> words;
  for (const LoadedKernel& kernel : kernels_) {
    std::ranges::copy(kernel.parameters.words, words.begin());
    for (const Blank& blank : kernel.parameters.blanks) words[blank.word] = fill(blank, values, workspace);
    cuda::LaunchConfig config = kernel.config;
    config.stream = stream;
    config.attributes = &dependent;
    config.attribute_count = is_dependent_launch_ ? 1 : 0;
    void* parameter = words.data();
    driver.check(driver.cuLaunchKernelEx(&config, kernel.function, &parameter, nullptr), kernel.action);
  }
}

void check_device(const cuda::Context& context, const Tensor& tensor, std::string_view name) {
  const detail::Allocation* allocation = TensorState::of(tensor).allocation;
  if (allocation != nullptr && allocation->device() != context.device()) {
    fail(ErrorCode::argument, "'{}' is on GPU {}, but this call runs on GPU {}", name, allocation->device(),
         context.device());
  }
}

Signature signature_of(std::string_view program, const Arguments& arguments, const Options& options) {
  Signature signature = {std::string(program), {}, {}, options};
  for (const Argument& argument : arguments) {
    const auto* tensor = std::get_if<Tensor>(&argument.value);
    if (tensor == nullptr) {
      signature.parameters.push_back({argument.name, std::get<Scalar>(argument.value)});
      continue;
    }
    const TensorState& state = TensorState::of(*tensor);
    signature.parameters.push_back(
        {argument.name, TensorSpec{state.dtype, tensor->shape(), tensor->strides(), state.alignment()}});
    for (const Argument* earlier = arguments.data(); earlier != &argument; ++earlier) {
      const auto* other = std::get_if<Tensor>(&earlier->value);
      if (other != nullptr && TensorState::of(*other).bytes.intersects(state.bytes)) {
        signature.overlaps.push_back({earlier->name, argument.name, other->data() == tensor->data()});
      }
    }
  }
  return signature;
}

}  // namespace kiln
