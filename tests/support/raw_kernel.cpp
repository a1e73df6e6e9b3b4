#include "tests/support/raw_kernel.hpp"

#include "runtime/api/runtime_state.hpp"

namespace kiln::test {

void launch(const RawKernel& kernel, std::vector<void*> parameters, const Stream& stream) {
  const cuda::ContextScope scope(driver(), cuda::context_of(driver(), stream.handle()));
  cuda::Context& context = scope.context();
  const KernelCache::Entry entry =
      detail::RuntimeState::of(runtime()).kernels.get(kernel.name, kernel.source, context.arch());
  const cuda::Function function =
      context.load(entry->id.key, entry->object, kernel.name, static_cast<int>(kernel.shared_bytes));
  const cuda::LaunchConfig config = {
      {kernel.blocks, 1, 1}, {kernel.threads, 1, 1}, kernel.shared_bytes, stream.handle(), nullptr, 0};
  driver().check(driver().cuLaunchKernelEx(&config, function, parameters.data(), nullptr), "launch");
}

}  // namespace kiln::test
