#include "tests/support/harness.hpp"

#include <cstring>
#include <future>
#include <numeric>
#include <utility>

#include "runtime/core/dtype.hpp"
#include "runtime/cuda/driver.hpp"
#include "runtime/lowering/lower.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/workload/notation.hpp"

namespace kiln::test {
namespace {

constexpr Int kGuardBytes = 512;

// A tensor in an allocation whose every other byte is poison: NaN for floats, and no small integer.
class GuardedTensor {
 public:
  GuardedTensor(DType dtype, const Dims& shape, const Placement& placement, const HostArray* contents)
      : layout_(placed(dtype, shape, placement)),
        image_((std::max(extent_of(layout_).end, layout_.offset) * size_of(dtype)) + kGuardBytes,
               kind_of(dtype) > Kind::integer ? '\xff' : '\x5b'),
        memory_(runtime().empty(u8, {std::ssize(image_)})),
        tensor_(Tensor::wrap(static_cast<char*>(memory_.data()) + (layout_.offset * size_of(dtype)), dtype,
                             shape, layout_.strides)) {
    if (contents != nullptr) {
      for_each_run([&](Int packed, Int placed, Int bytes) {
        std::memcpy(&image_[placed], &contents->bytes[packed], bytes);
      });
    }
    runtime().upload(memory_, image_.data(), image_.size());
  }

  const Tensor& tensor() const { return tensor_; }

  HostArray read(bool may_have_changed) const {
    const std::string image = to_host(runtime(), memory_).bytes;
    std::string expected = image_;
    HostArray array(tensor_.dtype(), tensor_.shape());
    for_each_run([&](Int packed, Int placed, Int bytes) {
      std::memcpy(&array.bytes[packed], &image[placed], bytes);
      if (may_have_changed) std::memcpy(&expected[placed], &image[placed], bytes);
    });
    const bool other_bytes_are_untouched = image == expected;
    CHECK(other_bytes_are_untouched);
    return array;
  }

 private:
  static Layout placed(DType dtype, const Dims& shape, const Placement& placement) {
    Layout layout = checked_layout(shape, placement.strides);
    layout.offset =
        round_up(-extent_of(layout).begin, 16) + (kGuardBytes / size_of(dtype)) + placement.offset;
    return layout;
  }

  // Visits each contiguous row, or else each element, with its byte offsets in a packed array and in the
  // image, and its bytes.
  template <class Visit>
  void for_each_run(Visit visit) const {
    if (element_count(layout_.shape) == 0) return;
    const Int size = size_of(tensor_.dtype());
    Dims runs = layout_.shape;
    const Int bytes =
        size * (!runs.empty() && layout_.strides.back() == 1 ? std::exchange(runs.back(), 1) : 1);
    Int position = 0;
    for_each_index(runs, [&](const Index& index) {
      const Int first =
          std::inner_product(index.begin(), index.end(), layout_.strides.begin(), layout_.offset);
      visit(position++ * bytes, first * size, bytes);
    });
  }

  Layout layout_;
  std::string image_;
  Tensor memory_;
  Tensor tensor_;
};

Signature signature_of(const std::string& program, const Inputs& inputs, const Options& options) {
  Signature signature = {program, {}, {}, options};
  for (const auto& [name, value, placement] : inputs) {
    if (const auto* array = std::get_if<HostArray>(&value)) {
      const int align = power_of_two_in(placement.offset * size_of(array->dtype), 16);
      signature.parameters.push_back(
          {name, TensorSpec{array->dtype, array->shape, placement.strides, align}});
    } else {
      signature.parameters.push_back({name, std::get<Scalar>(value)});
    }
  }
  return signature;
}

bool needs_hopper(const Candidate& candidate) {
  return std::ranges::any_of(candidate.launches, [](const Launch& launch) {
    return launch.kernel.needs_sm_90a || launch.cluster > 1;
  });
}

// The variations that `kiln tune` tries would take several times as long, so they are left to a full run. An
// emulated sm_90 leaves the portable candidates to the emulated sm_80.
std::vector<int> candidate_numbers(const Signature& signature) {
  const Target target = device_target();
  const Program program = program_for(signature, target);
  std::set<int> numbers = {emulates_hopper() ? 0 : kGeneral};
  for (const Step& step : program.steps) {
    const StepCandidates listed(program, step, target);
    Candidates candidates = is_full() ? listed.all() : listed.usual();
    if (is_full()) candidates.pop_back();
    for (int i = 0; i < std::ssize(candidates); ++i) {
      if (!emulates_hopper() || needs_hopper(candidates[i])) numbers.insert(i);
    }
  }
  return {numbers.begin(), numbers.end()};
}

// The runtime keeps the kernels. An error comes up again when its candidate is run.
void compile_side_by_side(Signature signature, const std::vector<int>& candidates) {
  std::vector<std::future<void>> jobs;
  for (const int candidate : candidates) {
    signature.options.candidate = candidate;
    jobs.push_back(
        std::async(std::launch::async, [signature, &shared = runtime()] { shared.prepare(signature); }));
  }
}

// `wait` synchronizes.
Results run_and(const std::string& program, const Inputs& inputs, const Options& options,
                const std::function<void()>& wait) {
  const Signature signature = signature_of(program, inputs, options);
  const Operation operation = runtime().prepare(signature);
  std::map<std::string, GuardedTensor> tensors;
  std::vector<Value> values;
  for (const auto& [name, value, placement] : inputs) {
    if (const auto* array = std::get_if<HostArray>(&value)) {
      values.emplace_back(
          tensors.try_emplace(name, array->dtype, array->shape, placement, array).first->second.tensor());
    } else {
      values.emplace_back(std::get<Scalar>(value));
    }
  }
  for (const auto& [name, spec] : operation.outputs()) {
    values.emplace_back(
        tensors.try_emplace(name, spec.dtype, spec.shape, Placement(), nullptr).first->second.tensor());
  }
  const GuardedTensor workspace(f32, {ceil_div(static_cast<Int>(operation.workspace_bytes()), 4)}, {},
                                nullptr);
  operation.launch(values, {}, &workspace.tensor());
  wait();
  workspace.read(true);
  const Program lowered = lower(signature);
  Results results;
  for (const auto& [name, tensor] : tensors) {
    const auto index = static_cast<int>(std::ranges::find(inputs, name, &Input::name) - inputs.begin());
    const bool is_result = index == std::ssize(inputs) || lowered.assigned.contains(index);
    HostArray array = tensor.read(is_result);
    if (is_result) results.emplace(name, std::move(array));
  }
  return results;
}

}  // namespace

Results run(const std::string& program, const Inputs& inputs, const Options& options) {
  return run_and(program, inputs, options, [] { runtime().synchronize(); });
}

Results run_to_fault(const std::string& program, const Inputs& inputs, const Options& options,
                     const std::vector<std::string>& parts) {
  return run_and(program, inputs, options,
                 [&] { check_error([] { runtime().synchronize(); }, ErrorCode::device_fault, parts); });
}

Target device_target() {
  const cuda::Driver& driver = cuda::Driver::load(settings().driver);
  return target_for(driver.arch(driver.device(0)));
}

int candidate_that(std::string_view says, const std::string& program, const Inputs& inputs) {
  const Target target = device_target();
  const Program scheduled = program_for(signature_of(program, inputs, {}), target);
  const Candidates candidates = StepCandidates(scheduled, scheduled.steps.at(0), target).usual();
  const auto found = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
    return candidate.reason.find(says) != std::string::npos;
  });
  REQUIRE(found != candidates.end());
  return static_cast<int>(found - candidates.begin());
}

Int constant_of(std::string_view name, const std::string& program, const Inputs& inputs) {
  const Plan planned = plan(signature_of(program, inputs, {}), target_for(90));
  const auto& constants = planned.kernels().at(0)->constants;
  const auto found = std::ranges::find(constants, name, &std::pair<std::string, Int>::first);
  REQUIRE(found != constants.end());
  return found->second;
}

void check_program(const std::string& program, const Inputs& inputs,
                   const std::function<void(const Results&)>& check) {
  std::string description = program;
  for (const Input& input : inputs) {
    const auto* array = std::get_if<HostArray>(&input.value);
    if (array == nullptr) continue;
    description += "\n  " + input.name + "=" + to_string(array->dtype, array->shape) + " strides " +
                   to_string(input.placement.strides) + " offset " + std::to_string(input.placement.offset);
  }
  const std::vector<int> candidates = candidate_numbers(signature_of(program, inputs, {}));
  compile_side_by_side(signature_of(program, inputs, {}), candidates);
  for (const int candidate : candidates) {
    INFO(description << "\ncandidate " << candidate);
    check(run(program, inputs, {.candidate = candidate}));
  }
}

void check_program(const std::string& program, const Inputs& inputs, const std::string& name,
                   const HostArray& expected, Tolerance tolerance) {
  check_program(program, inputs,
                [&](const Results& results) { check_close(results.at(name), expected, tolerance); });
}

Signature signature_from(const std::string& program, const std::vector<std::string>& arguments) {
  Signature signature = {program};
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    signature.parameters.push_back(
        {argument.substr(0, equals), read_argument(argument.substr(equals + 1), {})});
  }
  return signature;
}

std::string cut_of(const std::string& program, const std::vector<std::string>& arguments) {
  const Plan planned = plan(signature_from(program, arguments), target_for(90));
  std::string cut;
  for (const Candidate& step : planned.steps) {
    for (const Launch& launch : step.launches) cut += (cut.empty() ? "" : " ") + launch.kernel.template_name;
  }
  return planned.workspace_bytes > 0 ? cut + " +workspace" : cut;
}

}  // namespace kiln::test
