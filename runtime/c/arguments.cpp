#include "runtime/c/arguments.hpp"

#include <climits>
#include <cstring>
#include <span>
#include <utility>

#include "runtime/core/dlpack.hpp"

namespace kiln::c {
namespace {

// The caller may have been built with an earlier or a later header than this library.
template <class Growable>
void check_size(const Growable* given, std::string_view name) {
  constexpr std::size_t kLargest = 4096;
  if (given->size < sizeof(given->size) || given->size > kLargest || given->size % alignof(Growable) != 0) {
    fail(ErrorCode::argument, "the size in {0} is {1}; set it to sizeof({0})", name, given->size);
  }
}

template <class Growable>
Growable read_growable(const Growable* given, std::string_view name) {
  // A later release would take padding for a field.
  static_assert(std::has_unique_object_representations_v<Growable>);
  Growable known = {};
  if (given == nullptr) return known;
  check_size(given, name);
  const std::span bytes(reinterpret_cast<const char*>(given), given->size);
  const std::size_t shared = std::min(bytes.size(), sizeof(known));
  std::memcpy(&known, given, shared);
  if (std::ranges::any_of(bytes.subspan(shared), [](char byte) { return byte != 0; })) {
    fail(ErrorCode::argument, "{} sets a field that this release of Kiln does not know", name);
  }
  return known;
}

template <class Growable>
void write_growable(Growable known, Growable* to, std::string_view name) {
  check_size(to, name);
  known.size = to->size;
  std::memset(to, 0, known.size);
  std::memcpy(to, &known, std::min(known.size, sizeof(known)));
}

class CallersAllocator final : public Allocator {
 public:
  explicit CallersAllocator(const kiln_allocator& calls) : calls_(calls) {
    required(calls.allocate, "allocate");
    required(calls.deallocate, "deallocate");
  }
  CallersAllocator(const CallersAllocator&) = delete;
  CallersAllocator& operator=(const CallersAllocator&) = delete;

  ~CallersAllocator() override {
    if (calls_.release != nullptr) calls_.release(calls_.context);
  }

  void* allocate(std::size_t bytes, int device, const Stream& stream) override {
    return calls_.allocate(calls_.context, bytes, device, stream.handle());
  }

  void deallocate(void* pointer, std::size_t bytes, int device, const Stream& stream) noexcept override {
    calls_.deallocate(calls_.context, pointer, bytes, device, stream.handle());
  }

 private:
  kiln_allocator calls_;
};

template <class T>
T read_element(const DLTensor& scalar) {
  T element;
  std::memcpy(&element, static_cast<const char*>(required(scalar.data, "data")) + scalar.byte_offset,
              sizeof(T));
  return element;
}

Scalar scalar_of(const DLTensor& scalar) {
  switch (const DType dtype = dlpack::dtype_of(scalar.dtype)) {
    case boolean: return read_element<std::uint8_t>(scalar) != 0;
    case i8: return read_element<std::int8_t>(scalar);
    case u8: return read_element<std::uint8_t>(scalar);
    case u16: return read_element<std::uint16_t>(scalar);
    case u32: return read_element<std::uint32_t>(scalar);
    case u64: return read_element<std::uint64_t>(scalar);
    case i16: return read_element<std::int16_t>(scalar);
    case i32: return read_element<std::int32_t>(scalar);
    case i64: return read_element<std::int64_t>(scalar);
    case f32: return read_element<float>(scalar);
    case f64: return read_element<double>(scalar);
    case c64: return read_element<std::complex<float>>(scalar);
    case c128: return read_element<std::complex<double>>(scalar);
    default: fail(ErrorCode::dtype, "a scalar cannot be {}; pass it as f32", name_of(dtype));
  }
}

}  // namespace

Resource resource_of(const kiln_resource* resource, std::string_view name) {
  if (required(resource, name)->path != nullptr) return resource->path;
  if (resource->bytes == nullptr) fail(ErrorCode::argument, "'{}' has neither a path nor bytes", name);
  return Resource::in_memory({static_cast<const char*>(resource->bytes), resource->byte_count});
}

Settings settings_of(const kiln_settings* settings) {
  const kiln_settings known = read_growable(settings, "kiln_settings");
  const auto text = [](const char* field) { return std::string(field != nullptr ? field : ""); };
  if (!std::in_range<int>(known.device)) fail(ErrorCode::no_device, "there is no GPU {}", known.device);
  Settings converted = {.cache_dir = text(known.cache_dir),
                        .driver = text(known.driver),
                        .nvrtc = text(known.nvrtc),
                        .device = static_cast<int>(known.device),
                        .cache_limit = known.cache_limit,
                        .cache_layers = strings_of(known.cache_layers),
                        .strict = known.strict != 0,
                        .no_fallback = known.no_fallback != 0,
                        .record = text(known.record),
                        .memory_limit = known.memory_limit,
                        .fork_safe = known.fork_safe != 0,
                        .call_cache_limit = known.call_cache_limit};
  if (known.allocator != nullptr) converted.allocator = std::make_shared<CallersAllocator>(*known.allocator);
  for (std::size_t i = 0; i < known.bundle_count; ++i) {
    converted.bundles.push_back(resource_of(required(known.bundles, "bundles") + i, "bundles"));
  }
  if (known.log != nullptr) {
    converted.log = [log = known.log, context = known.log_context](LogLevel level,
                                                                   const std::string& message) {
      log(context, level == LogLevel::warning ? KILN_LOG_WARNING : KILN_LOG_INFO, message.c_str());
    };
  }
  return converted;
}

std::vector<std::string> strings_of(const char* const* list) {
  std::vector<std::string> strings;
  for (; list != nullptr && *list != nullptr; ++list) strings.emplace_back(*list);
  return strings;
}

void write_counters(const Counters& counters, kiln_counters* to) {
  write_growable(
      {0, counters.compiled, counters.cached, counters.missed, counters.fallbacks, counters.compile_seconds},
      required(to, "counters"), "kiln_counters");
}

void write_usage(const MemoryUsage& usage, kiln_memory_usage* to) {
  write_growable({0, usage.bytes, usage.peak_bytes, usage.pool_bytes}, required(to, "usage"),
                 "kiln_memory_usage");
}

Options options_of(const kiln_options* options) {
  const kiln_options known = read_growable(options, "kiln_options");
  return {.dependent_launch = known.no_dependent_launch == 0,
          .candidate = static_cast<int>(std::clamp<std::int64_t>(known.candidate, -1, INT_MAX)),
          .exact_shapes = known.exact_shapes != 0,
          .fast_math = known.fast_math != 0,
          .portable = known.portable != 0,
          .line_info = known.line_info != 0,
          .batch_invariant = known.batch_invariant != 0};
}

Stream stream_of(const kiln_options* options) {
  return Stream::wrap(read_growable(options, "kiln_options").stream);
}

SizeRanges ranges_of(const kiln_options* options) {
  const kiln_options known = read_growable(options, "kiln_options");
  SizeRanges ranges;
  for (std::size_t i = 0; i < known.range_count; ++i) {
    const kiln_size_range& given = required(known.ranges, "ranges")[i];
    ranges.push_back({required(given.name, "a range's name"), given.first, given.last, {}, given.step});
    for (std::size_t j = 0; j < given.use_count; ++j) {
      const kiln_size_use& use = required(given.uses, "uses")[j];
      ranges.back().uses.push_back({required(use.argument, "a use's argument"),
                                    static_cast<int>(std::clamp<std::int64_t>(use.axis, -1, INT_MAX)),
                                    use.scale, use.offset, use.is_stride != 0});
    }
  }
  return ranges;
}

void declare_constants(Signature& signature, const kiln_options* options) {
  for (const std::string& name : strings_of(read_growable(options, "kiln_options").constants)) {
    const auto found = std::ranges::find(signature.parameters, name, &Signature::Parameter::name);
    auto* spec = found != signature.parameters.end() ? std::get_if<TensorSpec>(&found->type) : nullptr;
    if (spec == nullptr) {
      fail(ErrorCode::name, "'constants' names '{}', which is not a tensor argument", name);
    }
    spec->is_constant = true;
  }
}

Value value_of(const DLTensor& value) {
  if (value.device.device_type == kDLCPU && value.ndim == 0) return scalar_of(value);
  return dlpack::borrow(value);
}

}  // namespace kiln::c
