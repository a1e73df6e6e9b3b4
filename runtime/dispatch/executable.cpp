#include "runtime/dispatch/executable.hpp"

#include <atomic>
#include <cstring>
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

// By way of whole words, whatever its size.
template <class Plain>
void visit_words(Plain& field, const std::function<void(std::uint64_t&)>& visit) {
  static_assert(std::has_unique_object_representations_v<Plain>);
  std::array<std::uint64_t, ceil_div(sizeof(Plain), sizeof(std::uint64_t))> words = {};
  std::memcpy(words.data(), &field, sizeof(Plain));
  for (std::uint64_t& word : words) visit(word);
  std::memcpy(&field, words.data(), sizeof(Plain));
}

void check_writable(const Tensor& tensor, std::string_view name) {
  if (TensorState::of(tensor).memory.is_read_only) {
    fail(ErrorCode::argument, "'{}' is read-only, but the program writes to it", name);
  }
}

}  // namespace

// What one launch puts into the relocations.
class Executable::Filler {
 public:
  Filler(const Executable& executable, const ValueAt& values, cuda::Address workspace)
      : windows_(executable.windows_), values_(values), workspace_(workspace) {
    if (executable.passed_terms_.empty() && executable.indices_.empty()) return;
    terms_ = executable.arithmetic_.evaluate([&](int i) { return std::get<Scalar>(values(i)).integer(); });
    for (const int term : executable.passed_terms_) {
      terms_[term].checked_real("the arithmetic on the integer arguments");
    }
    for (const LaunchIndex& index : executable.indices_) firsts_.push_back(index.checked_first(terms_));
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
    return base + relocation.offset + start_of(relocation.window);
  }

 private:
  Int start_of(int buffer) const {
    const auto found = windows_.find(buffer);
    if (found == windows_.end()) return 0;
    const Window& window = found->second;
    return start_of(window.buffer) + (firsts_[window.index] * window.stride_bytes);
  }

  const std::map<int, Window>& windows_;
  const ValueAt& values_;
  cuda::Address workspace_;
  std::vector<HostNumber> terms_;
  Dims firsts_;  // Of each launch index.
};

Executable::Executable(const Signature& signature, Resolved resolved, cuda::Context& context,
                       const cuda::StatusWord& status)
    : context_(&context),
      parameter_count_(static_cast<int>(signature.parameters.size())),
      workspace_bytes_(resolved.plan.workspace_bytes),
      is_fallback_(resolved.is_fallback) {
  Program& program = resolved.plan.program;
  values_.reserve(parameter_count_ + program.outputs.size());
  const auto expect = [&](const Buffer& buffer, bool is_written) {
    values_.push_back({buffer.name, buffer.role, buffer.dtype, buffer.layout, buffer.align, is_written});
  };
  for (int i = 0; i < parameter_count_; ++i) expect(program.buffers[i], program.assigned.contains(i));
  for (const int index : program.outputs) expect(program.buffers[index], true);
  for (const auto& pair : program.overlapping) {
    overlaps_.push_back({pair.second, pair.first, program.aliased.contains(pair)});
  }
  std::ranges::sort(overlaps_);

  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    for (Launch& launch : resolved.plan.steps[i].launches) {
      const Kernel& kernel = launch.kernel;
      const KernelCache::Entry& entry = resolved.entries[kernels_.size()];
      LoadedKernel& loaded = kernels_.emplace_back(
          LoadedKernel{context.load(entry->id.key, entry->object, kernel.name, launch.shared_bytes,
                                    launch.carveout_percent),
                       {static_cast<unsigned>(launch.blocks_on(context.sm_count())), 1, 1},
                       {static_cast<unsigned>(kernel.threads), 1, 1},
                       launch.shared_bytes,
                       launch.cluster,
                       kernel.has_dependent_launch,
                       "launch " + kernel.name,
                       resolve_relocations(launch.parameters, program, program.steps[i], status)});
      if (!launch.grid_and_block) continue;
      std::ranges::copy(launch.grid_and_block->first, loaded.grid.begin());
      std::ranges::copy(launch.grid_and_block->second, loaded.block.begin());
    }
  }

  frozen_.assign(program.frozen.begin(), program.frozen.end());
  narrowed_ = std::move(program.narrowed);
  arithmetic_ = std::move(program.arithmetic).finished();
  indices_ = std::move(program.indices);
  for (int i = 0; i < std::ssize(program.buffers); ++i) {
    if (const auto& window = program.buffers[i].window) windows_.emplace(i, *window);
  }
  planned_integers_ =
      decisive_integers([&](int i) { return std::get<Scalar>(signature.parameters[i].type).integer(); });
}

Dims Executable::decisive_integers(const IntegerAt& arguments) const {
  Dims integers;
  for (const int index : frozen_) integers.push_back(arguments(index));
  if (indices_.empty()) return integers;
  const std::vector<HostNumber> terms = arithmetic_.evaluate(arguments);
  for (const LaunchIndex& index : indices_) {
    const LaunchIndex::Pick picked = index.pick(terms);
    integers.insert(integers.end(), {picked.count, index.phase_of(picked)});
  }
  return integers;
}

// A plan for tensors that merely overlap also holds where they start at one address.
bool Executable::allows(const OverlappingPair& pair) const {
  const auto is_declared = [&](bool same_address) {
    return std::ranges::binary_search(overlaps_, OverlappingPair{pair.second, pair.first, same_address});
  };
  return (!values_[pair.first].is_written && !values_[pair.second].is_written) || is_declared(false) ||
         is_declared(pair.same_address);
}

std::optional<int> Executable::cluster_too_large() const {
  for (const LoadedKernel& kernel : kernels_) {
    const auto threads = static_cast<int>(kernel.block[0]);
    if (kernel.cluster > 1 &&
        !context_->can_launch(kernel.function, threads, kernel.shared_bytes, kernel.cluster)) {
      return kernel.cluster;
    }
  }
  return std::nullopt;
}

Int Executable::host_bytes() const {
  constexpr Int kBytesOfTerm = 160;
  constexpr Int kBytesOfWindow = 80;
  Int bytes = Int{sizeof(*this)} + heap_bytes(values_) + heap_bytes(indices_) + heap_bytes(kernels_) +
              heap_bytes(overlaps_) + heap_bytes(planned_integers_) +
              (kBytesOfWindow * std::ssize(windows_)) + (kBytesOfTerm * static_cast<Int>(arithmetic_.size()));
  for (const Expected& value : values_) {
    bytes += heap_bytes(value.layout.shape) + heap_bytes(value.layout.strides);
  }
  for (const LoadedKernel& kernel : kernels_) {
    const Parameters& parameters = kernel.parameters;
    bytes += heap_bytes(kernel.action) + heap_bytes(parameters.words) + heap_bytes(parameters.relocations) +
             heap_bytes(parameters.maps);
  }
  return bytes;
}

void Executable::visit_numbers(const std::function<void(std::uint64_t&)>& visit) {
  const auto each = [&](auto&... fields) { (visit_words(fields, visit), ...); };
  for (LoadedKernel& kernel : kernels_) {
    each(kernel.grid, kernel.block, kernel.shared_bytes, kernel.cluster);
    for (std::uint64_t& word : kernel.parameters.words) visit(word);
    for (Relocation& relocation : kernel.parameters.relocations) each(relocation.offset);
    for (Parameters::TensorMap& map : kernel.parameters.maps) {
      each(map.address.offset, map.extents, map.byte_strides);
    }
  }
  for (Expected& value : values_) {
    for (int axis = 0; axis < value.layout.rank(); ++axis) {
      each(value.layout.shape[axis], value.layout.strides[axis]);
    }
  }
  each(workspace_bytes_);
  std::ranges::for_each(planned_integers_, each);
  arithmetic_.visit_constants([&](HostNumber& constant) { each(constant.integer); });
  for (LaunchIndex& index : indices_) each(index.extent, index.planned.first, index.planned.count);
  for (auto& [buffer, window] : windows_) each(window.stride_bytes);
}

Parameters Executable::resolve_relocations(Parameters parameters, const Program& program, const Step& step,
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
      left.push_back(relocation.content == Content::address ? resolve_source(relocation, program)
                                                            : relocation);
    }
  }
  parameters.sites = std::vector<std::string>();
  parameters.relocations = std::move(left);
  for (Parameters::TensorMap& map : parameters.maps) map.address = resolve_source(map.address, program);
  return parameters;
}

Relocation Executable::resolve_source(Relocation relocation, const Program& program) const {
  if (const int base = program.base_of(relocation.source); base != relocation.source) {
    relocation.window = std::exchange(relocation.source, base);
  }
  if (relocation.source >= 0 && relocation.source < parameter_count_) return relocation;
  const auto output = std::ranges::find(program.outputs, relocation.source);
  if (output != program.outputs.end()) {
    relocation.source = parameter_count_ + static_cast<int>(output - program.outputs.begin());
  } else {
    relocation.offset += relocation.source == kScratchBuffer
                             ? program.workspace_bytes
                             : program.buffers[relocation.source].workspace_offset;
    relocation.source = kScratchBuffer;
  }
  return relocation;
}

void Executable::launch(const ValueAt& values, cuda::Address workspace, cuda::StreamHandle stream) const {
  for (int i = 0; i < std::ssize(values_); ++i) {
    if (values_[i].is_written) check_writable(std::get<Tensor>(values(i)), values_[i].name);
  }
  for (const auto& narrowed : narrowed_) {
    about(values_[narrowed.first].name,
          [&] { check_range(std::get<Scalar>(values(narrowed.first)).integer(), narrowed.second); });
  }
  const Filler fill(*this, values, workspace);
  const cuda::Driver& driver = context_->driver();
  std::array<cuda::LaunchAttribute, 2> attributes = {
      {{cuda::kClusterShape, {1, 1, 1}}, {cuda::kDependentLaunch, {1}}}};
  std::array<std::uint64_t, kMaxParameterWords> words;
  std::array<cuda::TensorMap, kMaxTensorMaps> maps;
  std::array<void*, kMostKernelArguments> parameters;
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
    cuda::LaunchConfig config = {kernel.grid, kernel.block, static_cast<unsigned>(kernel.shared_bytes),
                                 stream,      nullptr,      0};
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
