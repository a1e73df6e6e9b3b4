#pragma once

#include "runtime/api/background.hpp"
#include "runtime/cuda/account.hpp"
#include "runtime/dispatch/call_cache.hpp"

namespace kiln::detail {

struct RuntimeState {
  explicit RuntimeState(const Settings& settings);
  RuntimeState(const RuntimeState&) = delete;
  RuntimeState& operator=(const RuntimeState&) = delete;
  ~RuntimeState();

  static RuntimeState& of(Runtime& runtime) { return *runtime.state_; }

  cuda::ContextScope enter(const Stream& stream);
  cuda::StatusWord status_in(cuda::Context& context);
  const std::shared_ptr<cuda::Account>& account_in(const cuda::Context& context);

  /// The runtime's definitions, and `own` in place of any of their names.
  std::vector<UserCode> user_code_with(std::span<const UserCode> own);

  Executable load(Signature signature, cuda::Context& context, Resolver::Role role = Resolver::Role::call);

  /// The parts of Runtime::run, of which only `load_call` can take long. The context is current.
  CallCache::Entry find_call(const cuda::Context& context, std::string_view program,
                             const Arguments& arguments, const Options& options);
  CallCache::Entry load_call(cuda::Context& context, std::string_view program, const Arguments& arguments,
                             const Options& options);
  Tensor allocate(const cuda::Context& context, DType dtype, const Dims& shape, const Stream& stream);
  void launch(const Executable& executable, const ValueAt& values, const Stream& stream);

  void refuse_capture(const Stream& stream, std::string_view action) const;

  const cuda::Driver& driver;
  const int ordinal;
  const int arch;  ///< Of that GPU.
  const Int memory_limit;
  const std::shared_ptr<Allocator> allocator;
  KernelCache kernels;
  Resolver resolver;
  CallCache calls;
  std::atomic<std::int64_t> fallbacks = 0;

  std::atomic<bool> hides_builtin = false;  ///< One of `user_code` has its name.
  std::atomic<int> generation = 0;          ///< Of `user_code`.

  std::mutex mutex;
  std::vector<UserCode> user_code;
  cuda::ContextHandle primary = nullptr;
  std::map<const cuda::Context*, cuda::StatusWord> status_words;
  std::map<int, std::shared_ptr<cuda::Account>> accounts;  ///< By device.

  /// Last, so that it has stopped before the others are destroyed.
  Background background;
};

}  // namespace kiln::detail
