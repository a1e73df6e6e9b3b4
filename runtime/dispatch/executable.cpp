#include "runtime/dispatch/executable.hpp"

#include <atomic>
#include <numeric>
#include <random>
#include <utility>

#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/core/tensor_state.hpp"
#include "runtime/dispatch/faults.hpp"

namespace kiln {
namespace {

using Relocation = Parameters::Relocation;
using Content = Relocation::Content;
using detail::TensorState;

// Each launch has its own, so that none takes another's messages. The first is random, so that no data that
// once lay in a workspace can have been made to match one.
std::uint64_t next_tag() {
  static std::atomic<std::uint64_t> count = [] {
    std::random_device random;
    return (std::uint64_t{random()} << 32U) | random();
  }();
  constexpr std::uint64_t kChangesBothHalves = 0x9e3779b97f4a7c16;
  constexpr std::uint64_t kNeitherHalfZero = 0x100000001;
  return count.fetch_add(kChangesBothHalves, std::memory_order_relaxed) | kNeitherHalfZero;
}

// What one launch puts into the relocations.
class Filler {
 public:
  Filler(const Program& program, const std::vector<int>& passed_terms, const ValueAt& values,
         cuda::Address workspace)
      : program_(program), values_(values), workspace_(workspace) {
    if (passed_terms.empty() && program.indices.empty()) return;
    terms_ = program.arithmetic.evaluate([&](int i) { return std::get<Scalar>(values(i)).integer(); });
    for (const int term : passed_terms) terms_[term].checked_real("the arithmetic on the integer arguments");
    for (const LaunchIndex& index : program.indices) firsts_.push_back(index.checked_first(terms_));
  }

  std::uint64_t operator()(const Relocation& relocation) const {
    if (relocation.content == Content::tag) return next_tag();
    if (relocation.content == Content::term) {
      return std::bit_cast<std::uint64_t>(terms_[relocation.source].real());
    }
    if (relocation.content != Content::address) {
      return word_of(std::get<Scalar>(values_(relocation.source)), relocation.content);
    }
    const cuda::Address base = relocation.source == kScratchBuffer
                                   ? workspace_
                                   : TensorState::of(std::get<Tensor>(values_(relocation.source))).address;
    return base + relocation.offset + (relocation.window < 0 ? 0 : start_of(relocation.window));
  }

 private:
  Int start_of(int buffer) const {
    const std::optional<Window>& window = program_.buffers[buffer].window;
    return window ? start_of(window->buffer) + (firsts_[window->index] * window->stride_bytes) : 0;
  }

  const Program& program_;
  const ValueAt& values_;
  cuda::Address workspace_;
  std::vector<HostNumber> terms_;
  Dims firsts_;  // Of each launch index.
};

// With what the allocator adds to a block.
template <class Items>
Int heap_bytes(const Items& items) {
  constexpr Int kOverhead = 16;
  return items.capacity() == 0 ? 0 : static_cast<Int>(items.capacity() * sizeof(items[0])) + kOverhead;
}

cuda::TensorMap encode(const cuda::Driver& driver, const Parameters::TensorMap& map, cuda::Address address) {
  int type = map.element_bytes == 1 ? cuda::kMapOfBytes : cuda::kMapOfHalves;
  if (map.element_bytes == 4) type = map.rounds_to_tf32 ? cuda::kMapOfTf32 : cuda::kMapOfWords;
  const std::array<std::uint32_t, 3> box = {static_cast<std::uint32_t>(kBoxRowBytes / map.element_bytes),
                                            static_cast<std::uint32_t>(map.box_rows), 1};
  const std::array<std::uint32_t, 3> steps = {1, 1, 1};
  // Where a box's rows lie across two cache lines, larger fetches cost up to an eighth of a product's time.
  const int fetch =
      map.byte_strides[0] % kBoxRowBytes == 0 ? cuda::kL2FetchOf256Bytes : cuda::kL2FetchOf128Bytes;
  cuda::TensorMap encoded;
  driver.check(driver.cuTensorMapEncodeTiled(&encoded, type, box.size(), std::bit_cast<void*>(address),
                                             map.extents.data(), map.byte_strides.data(), box.data(),
                                             steps.data(), cuda::kNotInterleaved, cuda::kSwizzleOf128Bytes,
                                             fetch, cuda::kFillWithZeros),
               "describe a tensor to TMA");
  return encoded;
}

cuda::LaunchConfig config_for(const Launch& launch, int sm_count) {
  cuda::LaunchConfig config = {};
  config.grid = {static_cast<unsigned>(launch.blocks_on(sm_count)), 1, 1};
  config.block = {static_cast<unsigned>(launch.kernel.threads), 1, 1};
  config.shared_bytes = launch.shared_bytes;
  if (launch.grid_and_block) {
    std::ranges::copy(launch.grid_and_block->first, config.grid.begin());
    std::ranges::copy(launch.grid_and_block->second, config.block.begin());
  }
  return config;
}

void check_writable(const Tensor& tensor, std::string_view name) {
  if (TensorState::of(tensor).memory.is_read_only) {
    fail(ErrorCode::argument, "'{}' is read-only, but the program writes to it", name);
  }
}

}  // namespace

Executable::Executable(const Signature& signature, Resolved resolved, cuda::Context& context,
                       const cuda::StatusWord& status)
    : context_(context), value_buffers_(signature.parameters.size()), is_fallback_(resolved.is_fallback) {
  Plan& planned = resolved.plan;
  program_ = std::move(planned.program);
  workspace_bytes_ = planned.workspace_bytes;
  std::iota(value_buffers_.begin(), value_buffers_.end(), 0);
  for (const int index : program_.outputs) {
    const Buffer& buffer = program_.buffers[index];
    value_buffers_.push_back(index);
    outputs_.push_back({buffer.name, {buffer.dtype, buffer.layout.shape}});
  }
  for (int i = 0; i < std::ssize(value_buffers_); ++i) {
    if (i >= std::ssize(signature.parameters) || program_.assigned.contains(i)) written_values_.push_back(i);
  }

  for (std::size_t i = 0; i < planned.steps.size(); ++i) {
    for (const Launch& launch : planned.steps[i].launches) {
      const Kernel& kernel = launch.kernel;
      const KernelCache::Entry& entry = resolved.entries[kernels_.size()];
      kernels_.push_back({context.load(entry->id.key, entry->object, kernel.name, launch.shared_bytes),
                          config_for(launch, context.sm_count()), launch.cluster, kernel.has_dependent_launch,
                          "launch " + kernel.name,
                          resolve_relocations(launch.parameters, program_.steps[i], status)});
    }
  }
  program_.steps = std::vector<Step>();
  planned_integers_ =
      decisive_integers([&](int i) { return std::get<Scalar>(signature.parameters[i].type).integer(); });
}

Dims Executable::decisive_integers(const IntegerAt& arguments) const {
  Dims integers;
  for (const int index : program_.frozen) integers.push_back(arguments(index));
  if (program_.indices.empty()) return integers;
  const std::vector<HostNumber> terms = program_.arithmetic.evaluate(arguments);
  for (const LaunchIndex& index : program_.indices) {
    const LaunchIndex::Pick picked = index.pick(terms);
    integers.insert(integers.end(), {picked.count, index.phase_of(picked)});
  }
  return integers;
}

std::optional<int> Executable::cluster_too_large() const {
  for (const LoadedKernel& kernel : kernels_) {
    const auto threads = static_cast<int>(kernel.config.block[0]);
    if (kernel.cluster > 1 &&
        !context_.can_launch(kernel.function, threads, static_cast<int>(kernel.config.shared_bytes),
                             kernel.cluster)) {
      return kernel.cluster;
    }
  }
  return std::nullopt;
}

Int Executable::host_bytes() const {
  // With its node in a map.
  constexpr Int kBytesOfTerm = 224;
  Int bytes = Int{sizeof(*this)} + heap_bytes(program_.buffers) + heap_bytes(program_.indices) +
              heap_bytes(outputs_) + heap_bytes(kernels_) + heap_bytes(value_buffers_) +
              heap_bytes(planned_integers_) + (kBytesOfTerm * static_cast<Int>(program_.arithmetic.size()));
  for (const Buffer& buffer : program_.buffers) {
    bytes += heap_bytes(buffer.layout.shape) + heap_bytes(buffer.layout.strides);
  }
  for (const LoadedKernel& kernel : kernels_) {
    const Parameters& parameters = kernel.parameters;
    bytes += heap_bytes(kernel.action) + heap_bytes(parameters.words) + heap_bytes(parameters.relocations) +
             heap_bytes(parameters.maps);
  }
  return bytes;
}

Parameters Executable::resolve_relocations(Parameters parameters, const Step& step,
                                           const cuda::StatusWord& status) {
  std::vector<Relocation> left;
  for (const Relocation& relocation : parameters.relocations) {
    if (relocation.content == Content::status_word) {
      parameters.words[relocation.word] = status.device;
    } else if (relocation.content == Content::fault_site) {
      const std::string& text = parameters.sites[relocation.source];
      parameters.words[relocation.word] = fault_site(text.empty() ? step.text : text);
    } else {
      if (relocation.content == Content::term) passed_terms_.push_back(relocation.source);
      left.push_back(relocation.content == Content::address ? resolve_source(relocation) : relocation);
    }
  }
  parameters.sites = std::vector<std::string>();
  parameters.relocations = std::move(left);
  for (Parameters::TensorMap& map : parameters.maps) map.address = resolve_source(map.address);
  return parameters;
}

Relocation Executable::resolve_source(Relocation relocation) const {
  if (const int base = program_.base_of(relocation.source); base != relocation.source) {
    relocation.window = std::exchange(relocation.source, base);
  }
  const auto value = std::ranges::find(value_buffers_, relocation.source);
  if (value != value_buffers_.end()) {
    relocation.source = static_cast<int>(value - value_buffers_.begin());
  } else {
    relocation.offset += relocation.source == kScratchBuffer
                             ? program_.workspace_bytes
                             : program_.buffers[relocation.source].workspace_offset;
    relocation.source = kScratchBuffer;
  }
  return relocation;
}

void Executable::launch(const ValueAt& values, cuda::Address workspace, cuda::StreamHandle stream) const {
  for (const int i : written_values_) {
    check_writable(std::get<Tensor>(values(i)), program_.buffers[value_buffers_[i]].name);
  }
  for (const auto& narrowed : program_.narrowed) {
    about(program_.buffers[narrowed.first].name,
          [&] { check_range(std::get<Scalar>(values(narrowed.first)).integer(), narrowed.second); });
  }
  const Filler fill(program_, passed_terms_, values, workspace);
  const cuda::Driver& driver = context_.driver();
  std::array<cuda::LaunchAttribute, 2> attributes = {
      {{cuda::kClusterShape, {1, 1, 1}}, {cuda::kDependentLaunch, {1}}}};
  std::array<std::uint64_t, kMaxParameterWords> words;
  std::array<cuda::TensorMap, kMaxTensorMaps> maps;
  std::array<void*, kMostArguments> parameters;
  for (const LoadedKernel& kernel : kernels_) {
    std::ranges::copy(kernel.parameters.words, words.begin());
    for (const Relocation& relocation : kernel.parameters.relocations) {
      words[relocation.word] = fill(relocation);
    }
    std::ranges::transform(kernel.parameters.maps, maps.begin(), [&](const Parameters::TensorMap& map) {
      return encode(driver, map, fill(map.address));
    });
    parameters[0] = words.data();
    parameters[1] = maps.data();
    const auto& starts = kernel.parameters.starts;
    if (starts) std::ranges::transform(*starts, parameters.begin(), [&](int word) { return &words[word]; });
    cuda::LaunchConfig config = kernel.config;
    config.stream = stream;
    const bool has_cluster = kernel.cluster > 1;
    attributes[0].value[0] = kernel.cluster;
    config.attributes = &attributes.at(has_cluster ? 0 : 1);
    config.attribute_count = (has_cluster ? 1 : 0) + (kernel.is_dependent ? 1 : 0);
    driver.check(driver.cuLaunchKernelEx(&config, kernel.function, parameters.data(), nullptr),
                 kernel.action);
  }
}

void check_device(int running_on, int device, std::string_view name) {
  if (device != detail::Memory::kUnknownDevice && device != running_on) {
    fail(ErrorCode::argument, "'{}' is on GPU {}, but this call runs on GPU {}", name, device, running_on);
  }
}

void check_device(const cuda::Context& context, const Tensor& tensor, std::string_view name) {
  check_device(context.device(), TensorState::of(tensor).memory.device, name);
}

}  // namespace kiln
