#include "runtime/dispatch/call_cache.hpp"

#include "runtime/core/tensor_state.hpp"
#include "runtime/workload/notation.hpp"

namespace kiln {
namespace {

using detail::TensorState;

// A process that sees ever new shapes must not grow for ever. Planning again takes microseconds.
constexpr std::size_t kMostEntries = 8192;

template <class... Plain>
void append(std::string& key, const Plain&... values) {
  (key.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

template <class Range>
void append_range(std::string& key, const Range& range) {
  append(key, static_cast<std::uint32_t>(range.size()));
  key.append(reinterpret_cast<const char*>(range.data()), range.size() * sizeof(range[0]));
}

void append_frozen(std::string& key, const Arguments& arguments, const Executable& executable) {
  for (const int index : executable.program().frozen) {
    append(key, std::get<Scalar>(arguments[index].value).integer());
  }
}

}  // namespace

std::string CallCache::key_of(const cuda::Context& context, std::string_view program,
                              const Arguments& arguments, const Options& options, int generation) {
  std::string key;
  key.reserve(program.size() + (128 * arguments.size()) + 32);
  append(key, std::bit_cast<std::uintptr_t>(&context), generation, options.candidate, arguments.size());
  for (const Switch& option : kSwitches) append(key, options.*option.member);
  append_range(key, program);
  for (const Argument& argument : arguments) {
    append_range(key, argument.name);
    const auto* tensor = std::get_if<Tensor>(&argument.value);
    if (tensor == nullptr) {
      append(key, 's', std::get<Scalar>(argument.value).dtype());
      continue;
    }
    const TensorState& state = TensorState::of(*tensor);
    append(key, 't', state.dtype, static_cast<char>(state.alignment()));
    append_range(key, state.layout.shape);
    append_range(key, state.layout.strides);
    for (const Argument* earlier = arguments.data(); earlier != &argument; ++earlier) {
      const auto* other = std::get_if<Tensor>(&earlier->value);
      if (other == nullptr) continue;
      const TensorState& other_state = TensorState::of(*other);
      const bool overlaps = other_state.bytes.intersects(state.bytes);
      append(key, overlaps, overlaps && other_state.address == state.address);
    }
  }
  return key;
}

CallCache::Entry CallCache::find(std::string key, const Arguments& arguments) const {
  const std::shared_lock lock(mutex_);
  auto found = entries_.find(key);
  if (found != entries_.end() && !found->second->program().frozen.empty()) {
    append_frozen(key, arguments, *found->second);
    found = entries_.find(key);
  }
  return found != entries_.end() ? found->second : nullptr;
}

void CallCache::add(std::string key, const Arguments& arguments, const Entry& executable) {
  decltype(entries_) evicted;  // Destroyed after the lock, for which warm calls wait.
  const std::scoped_lock lock(mutex_);
  if (entries_.size() >= kMostEntries) evicted.swap(entries_);
  entries_.try_emplace(key, executable);
  append_frozen(key, arguments, *executable);
  entries_.try_emplace(std::move(key), executable);
}

void CallCache::clear() {
  decltype(entries_) evicted;
  const std::scoped_lock lock(mutex_);
  evicted.swap(entries_);
}

}  // namespace kiln
