// The real compiler, which needs no GPU.
#include <sstream>

#include "runtime/compile/kernel_cache.hpp"
#include "runtime/compile/templates.hpp"
#include "runtime/lowering/pointwise.hpp"
#include "runtime/plan/plan.hpp"
#include "tests/support/assortment.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

TEST_CASE("a pointwise kernel leaves the driver no variable to load") {
  if (!has_nvrtc_or_skip()) return;
  const Signature signature = signature_from("z = gelu(tanh(x + y))", {"x=f16[1024]", "y=f32[1024]"});
  const Kernel kernel = plan(signature, target_for(90)).steps.front().launches.front().kernel;
  const std::string ptx = KernelCache({}).compile(kernel.name, render(kernel), 90).ptx;
  // NVRTC 12.0 adds some of its own.
  std::istringstream lines(ptx);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(".global") && line.find("4kiln") != std::string::npos) FAIL_CHECK(line);
  }
  check_contains(ptx, kernel.name);
}

TEST_CASE("every function compiles for each dtype that it takes") {
  if (!has_nvrtc_or_skip()) return;
  const TemporaryFolder folder;
  KernelCache cache({.cache_dir = folder.path()});
  std::size_t row = 0;
  for (const DType dtype : all_dtypes()) {
    const std::string name(name_of(dtype));
    std::string program = "_t = x";
    for (const Function& function : all_functions()) {
      const Kind kind = kind_of(dtype);
      if (kind > function.highest || (kind < function.lowest && function.lowest != Kind::real)) continue;
      const std::string operands = std::string("x, w, x").substr(0, (3 * function.arity) - 2);
      program += "; _t += " + std::string(function.name) + "(" + operands + ")";
    }
    Signature signature =
        signature_from(program + "; y = cast(_t, " + name + ")", {"x=" + name + "[9]", "w=" + name + "[9]"});
    signature.options.candidate = kGeneral;
    for (const int arch : is_fp8(dtype) ? std::vector{75, 89} : sample<int>({90, 75}, 2, row++)) {
      for (const Candidate& step : plan(signature, target_for(arch)).steps) {
        INFO(name << " for sm_" << arch);
        const Kernel& kernel = step.launches.front().kernel;
        CHECK(cache.get(kernel.name, render(kernel), arch)->object.starts_with("\177ELF"));
      }
    }
  }
}

TEST_CASE("a kernel's source compiles on its own, and loads nothing through the read-only path") {
  if (!has_nvrtc_or_skip()) return;
  KernelCache cache({});
  for (const Signature& signature : assortment()) {
    const Kernel kernel = plan(signature, target_for(90)).steps.front().launches.front().kernel;
    const std::string source = standalone(render(kernel));
    CHECK(source.find("#include") == std::string::npos);
    // Such a load could move above the wait for the previous kernel. Only math tables, which never change,
    // use it.
    const cuda::Compilation compiled = cache.compile(kernel.name, source, 90);
    CHECK(compiled.log.find("Performance Loss") == std::string::npos);
    const std::string& ptx = compiled.ptx;
    check_contains(ptx, "griddepcontrol.wait");
    CHECK(ptx.find("ld.global") > ptx.find("griddepcontrol.wait"));
    if (kernel.template_name != "elementwise") CHECK(ptx.find("ld.global.nc") == std::string::npos);
  }
}

TEST_CASE("a compile error carries the log") {
  if (!has_nvrtc_or_skip()) return;
  KernelCache cache({});
  try {
    cache.compile("broken", "int f() { return undeclared; }", 90);
    FAIL("it compiled");
  } catch (const Error& error) {
    CHECK(error.code() == ErrorCode::compile);
    check_contains(error.log(), "undeclared");
  }
  check_error(
      [&] { cache.compile("empty", "", 130); }, ErrorCode::no_compiler,
      {"NVRTC " + cache.compiler().version(), "cannot compile for sm_130", "sm_90", "pip install --upgrade"});
}

TEST_CASE("a GPU that NVRTC does not know gets the code of the first of its generation") {
  if (!has_nvrtc_or_skip()) return;
  const Kernel kernel =
      plan(signature_from("y = x + 1", {"x=f32[64]"}), target_for(99)).steps.front().launches.front().kernel;
  const cuda::Compilation compiled = KernelCache({}).compile(kernel.name, render(kernel), 99);
  CHECK(compiled.object.starts_with("\177ELF"));
  check_contains(compiled.ptx, ".target sm_90\n");
}

TEST_CASE("only fast math approximates a division or fuses a product with its sum") {
  if (!has_nvrtc_or_skip()) return;
  KernelCache cache({});
  for (const bool is_fast : {false, true}) {
    Signature signature = signature_from("y = (x * x - 1) / x", {"x=f32[64]"});
    signature.options.fast_math = is_fast;
    const Kernel kernel = plan(signature, target_for(90)).steps.front().launches.front().kernel;
    const std::string ptx = cache.compile(kernel.name, standalone(render(kernel)), 90).ptx;
    CHECK((ptx.find("div.approx") != std::string::npos) == is_fast);
    CHECK((ptx.find("fma.rn") != std::string::npos) == is_fast);
  }
}

TEST_CASE("without dependent launch a kernel neither waits nor admits the next") {
  if (!has_nvrtc_or_skip()) return;
  KernelCache cache({});
  for (const Options& options :
       {Options{}, Options{.dependent_launch = false}, Options{.candidate = kGeneral}}) {
    Signature signature = signature_from("y = sum(x, 1)", {"x=f32[64,64]"});
    signature.options = options;
    const Kernel kernel = plan(signature, target_for(90)).steps.front().launches.front().kernel;
    const bool is_dependent = options.dependent_launch && options.candidate == 0;
    CHECK(kernel.has_dependent_launch == is_dependent);
    CHECK((cache.compile(kernel.name, render(kernel), 90).ptx.find("griddepcontrol") != std::string::npos) ==
          is_dependent);
  }
}

TEST_CASE("a long formula is compiled once for each pass, however far the kernel is unrolled") {
  if (!has_nvrtc_or_skip()) return;
  const auto ptx_bytes = [](const std::string& statement, int count, const std::string& last,
                            const std::string& x) {
    std::string program = "_t = x";
    for (int i = 0; i < count; ++i) program += "; " + statement;
    const Plan planned = plan(signature_from(program + "; " + last, {x}), target_for(90));
    const Kernel& kernel = planned.steps.back().launches.back().kernel;
    return KernelCache({}).compile(kernel.name, render(kernel), 90).ptx.size();
  };
  // Inlined, each has tens of megabytes.
  CHECK(ptx_bytes("_t = sin(_t)", 100, "y = softmax(_t)", "x=f16[4096,8192]") < 2e6);
  CHECK(ptx_bytes("_t = (_t * 48271 + 1) % x", 85, "y = sum(_t)", "x=i64[4096,8192]") < 5e5);
}

// The emulator cannot show what prelude/convert.cuh's `wrapped` guards against.
TEST_CASE("no i16 is negated by a 16-bit instruction") {
  if (!has_nvrtc_or_skip()) return;
  const Signature signature = signature_from(
      "y = cast(-x, i64) + abs(x) + (0 - x) + x * -1 + (~x + 1) + cast(-cast(x, i32), i16)", {"x=i16[64]"});
  const Kernel kernel = plan(signature, target_for(90)).steps.front().launches.front().kernel;
  const std::string ptx = KernelCache({}).compile(kernel.name, standalone(render(kernel)), 90).ptx;
  CHECK(ptx.find("neg.s16") == std::string::npos);
  CHECK(ptx.find("abs.s16") == std::string::npos);
}

}  // namespace
}  // namespace kiln::test
