#pragma once

#include "runtime/dispatch/background.hpp"
#include "runtime/dispatch/call_cache.hpp"

namespace kiln::detail {

struct RuntimeState {
  explicit RuntimeState(const Settings& settings);

  static RuntimeState& of(Runtime& runtime) { return *runtime.state_; }

  cuda::ContextScope enter(const Stream& stream);
  cuda::StatusWord status_in(cuda::Context& context);
  Executable load(const Signature& signature, cuda::Context& context);
  void refuse_capture(const Stream& stream, std::string_view action) const;

  const cuda::Driver& driver;
  const int ordinal;
  const int arch;  ///< Of that GPU.
  KernelCache kernels;
  Resolver resolver;
  CallCache calls;
  std::atomic<std::int64_t> fallbacks = 0;

  std::mutex mutex;
  cuda::ContextHandle primary = nullptr;
  std::map<const cuda::Context*, cuda::StatusWord> status_words;

  /// Last, so that it has stopped before the others are destroyed.
  Background background;
};

}  // namespace kiln::detail
