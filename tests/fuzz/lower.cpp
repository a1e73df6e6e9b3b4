// A libFuzzer target. Whatever the text, lowering and planning give kernels or throw a kiln::Error.
#include <cstdlib>

#include "tests/support/plan_checks.hpp"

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
           {"r", TensorSpec{f32, {12001}, {}, 4}},
           {"w", TensorSpec{bf16, {4097, 131073}}},
           {"n", Scalar(2)},
           {"s", Scalar(0.5)}},
          {{"x", "h"}, {"x", "i", true}}};
}

void check_lowering(std::string text) {
  try {
    test::check_planning(signature_with(std::move(text)), target_for(90));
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
