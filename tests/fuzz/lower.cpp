// A libFuzzer target. Whatever the text, lowering and planning give kernels or throw a kiln::Error.
#include <cstdlib>

#include "runtime/plan/plan.hpp"

namespace kiln {
namespace {

Signature signature_with(std::string program) {
  return {std::move(program),
          {{"x", TensorSpec{f32, {4, 6}}},
           {"h", TensorSpec{bf16, {6, 4}, {1, -7}, 2}},
           {"q", TensorSpec{f8e4m3, {6}}},
           {"z", TensorSpec{c64, {}}},
           {"i", TensorSpec{i32, {4}}},
           {"u", TensorSpec{u8, {Int{1} << 40, 1, 6}}},
           {"b", TensorSpec{boolean, {0, 6}}},
           {"m", TensorSpec{f16, {3001, 4, 6}}},
           {"n", Scalar(2)},
           {"s", Scalar(0.5)}},
          {{"x", "h"}, {"x", "i", true}}};
}

// A view that leaves its buffer would be a kernel that does.
void check_within_buffer(const Program& program, const View& view) {
  if (view.buffer == kPositions) return;
  const Extent part = extent_of(view.lookup ? view.lookup->table : view.layout);
  const Extent whole = extent_of(program.buffers.at(view.buffer).layout);
  if (view.lookup && view.index.front().layout.shape != view.layout.shape) std::abort();
  if (part.begin < part.end && (part.begin < whole.begin || part.end > whole.end)) std::abort();
}

void check_lowering(std::string text) {
  try {
    const Signature signature = signature_with(std::move(text));
    provision_for(signature, target_for(90));
    const Program program = plan(signature, target_for(90)).program;
    for (const Step& step : program.steps) {
      for (const View& view : views_of(step)) check_within_buffer(program, view);
      for (const Store& store : step.stores) check_within_buffer(program, store.target);
    }
  } catch (const Error& error) {
    if (*error.what() == '\0') std::abort();
  }
}

}  // namespace
}  // namespace kiln

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kiln::check_lowering({data, data + size});
  return 0;
}
