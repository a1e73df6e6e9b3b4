#include "runtime/dispatch/call_cache.hpp"

#include "runtime/core/tensor_state.hpp"
#include "runtime/workload/notation.hpp"

namespace kiln {
namespace {

using detail::TensorState;

template <class... Plain>
void append(std::string& key, const Plain&... values) {
  (key.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

template <class Range>
void append_range(std::string& key, const Range& range) {
  append(key, static_cast<std::uint32_t>(range.size()));
  key.append(reinterpret_cast<const char*>(range.data()), range.size() * sizeof(range[0]));
}

// No overlap starts with -1, so none passes for these.
void append_integers(std::string& key, const Dims& integers) {
  append(key, -1);
  append_range(key, integers);
}

Dims integers_for(const Executable& executable, const Arguments& arguments) {
  return executable.decisive_integers([&](int i) { return std::get<Scalar>(arguments[i].value).integer(); });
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
    append(key, 't', state.dtype, static_cast<char>(state.alignment()), state.memory.is_constant);
    append_range(key, state.layout.shape);
    append_range(key, state.layout.strides);
  }
  for (const OverlappingPair& pair :
       overlapping_pairs(static_cast<int>(arguments.size()), values_of(arguments))) {
    append(key, pair.first, pair.second, pair.same_address);
  }
  return key;
}

CallCache::Entry CallCache::use(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = places_.find(key);
  if (found == places_.end()) return nullptr;
  items_.splice(items_.begin(), items_, found->second);
  return found->second->executable;
}

CallCache::Entry CallCache::find(std::string key, const Arguments& arguments) {
  Entry first = use(key);
  if (!first || first->planned_integers().empty()) return first;
  const Dims integers = integers_for(*first, arguments);
  if (integers == first->planned_integers()) return first;
  append_integers(key, integers);
  const Entry other = use(key);
  return other && integers_for(*other, arguments) == other->planned_integers() ? other : nullptr;
}

void CallCache::add(std::string key, const Arguments& arguments, const Entry& executable) {
  if (const Entry first = use(key)) append_integers(key, integers_for(*first, arguments));
  key.shrink_to_fit();
  // The item's nodes here, and the executable's small vectors and sets.
  constexpr Int kOverheadBytes = 384;
  const Int bytes = kOverheadBytes + std::ssize(key) + executable->host_bytes();

  std::list<Item> evicted;  // Destroyed after the lock, for which warm calls wait.
  const std::scoped_lock lock(mutex_);
  const auto evict = [&](std::list<Item>::iterator item) {
    bytes_ -= item->bytes;
    places_.erase(item->key);
    evicted.splice(evicted.end(), items_, item);
  };
  if (const auto found = places_.find(key); found != places_.end()) evict(found->second);
  items_.push_front({std::move(key), executable, bytes});
  places_.emplace(items_.front().key, items_.begin());
  bytes_ += bytes;
  while (bytes_ > limit_) evict(std::prev(items_.end()));
}

void CallCache::clear() {
  std::list<Item> evicted;
  const std::scoped_lock lock(mutex_);
  places_.clear();
  evicted.swap(items_);
  bytes_ = 0;
}

}  // namespace kiln
