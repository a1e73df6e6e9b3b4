// A program's general kernels serve shapes that nobody foresaw.
#include <numeric>
#include <random>

#include "runtime/plan/plan.hpp"
#include "runtime/workload/sweep.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

// The extents are A, B, C and D. An argument that is named i holds indices, and one named n lengths.
struct Family {
  std::string program;
  std::vector<std::string> arguments;
};

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      {"y = b + x * 2", {"b=f32[B]", "x=f16[A,B]"}},
      {"y = sum(x * w, 1)", {"w=f32[B,1]", "x=f32[A,B,C]"}},
      {"y = gelu(a @ w.T + b)", {"a=bf16[A,B]", "w=bf16[C,B]", "b=bf16[C]"}},
      {"y = softmax(x, -1)", {"x=f16[A,B]"}},
      {"_g = d * silu_grad(x); dx = _g; db = segment_sum(_g, n)", {"x=f32[A,B]", "d=f32[A,B]", "n=i32[C]"}},
      {"y = x[i] + 1; z = permute(x, (1, 0))", {"x=i32[A,B]", "i=i64[C,D]"}},
      {"p = pack_segments(x, n, 7)", {"x=f32[A,B,D]", "n=i64[C]"}},
      {"y = where(arange(A)[None, :] <= arange(A)[:, None], x, 0) + x.T", {"x=f32[A,A]", "A=A"}},
      {"y = segment_repeat(v, n, A)", {"v=f32[C,B]", "n=i32[C]", "A=A"}},
      {"y = argmax(x, (0, 2))", {"x=f32[A,B,C]"}},
      {"y = permute(a @ b, (1, 2, 0))", {"a=f32[A,B,C]", "b=f32[A,C,D]"}},
      {"y = segment_matmul(x, w, n)", {"x=bf16[A,B]", "w=bf16[C,B,D]", "n=i32[C]"}},
      {"y = a @ b", {"a=f8e4m3[A,B]", "b=f8e5m2[B,C]"}},
      {"y = layer_norm(x, g, b)", {"x=f32[A,B,C]", "g=f32[C]", "b=f32[C]"}},
      {"y = x - mean(x, 0); z = max(x)", {"x=f32[A,B]"}},
      {"q = a * 2; k = b * 3", {"a=f32[A,B]", "b=f32[C,D]"}},
      {"y = swiglu(a @ w)", {"a=f32[A,B]", "w=f32[B,2*C]"}},
      {"y = unpack_segments(p, n, A)", {"p=f32[C,A,B]", "n=i32[C]", "A=A"}},
      {"y = pack_segments(x, n, 5); m = segment_mask(n, 5)", {"x=i8[A]", "n=i32[C]"}},
      {"t[i] = v", {"t=f32[A,B]", "i=i32[1]", "v=f32[1,B]"}},
      {"y = scatter_add(t, i, v)", {"t=f32[A,B]", "i=i32[C]", "v=f32[C,B]"}},
  };
  return all;
}

Signature signature_at(const Family& family, const Dims& extents) {
  const Bindings bindings = {{"A", extents[0]}, {"B", extents[1]}, {"C", extents[2]}, {"D", extents[3]}};
  Signature signature = {family.program};
  for (const std::string& argument : family.arguments) {
    const std::size_t equals = argument.find('=');
    signature.parameters.push_back(
        {argument.substr(0, equals), read_argument(argument.substr(equals + 1), bindings)});
  }
  return signature;
}

void disarrange(Signature& signature, std::mt19937& random) {
  for (auto& [name, type] : signature.parameters) {
    auto* tensor = std::get_if<TensorSpec>(&type);
    if (tensor == nullptr) continue;
    if (random() % 2 == 0) tensor->align = size_of(tensor->dtype);
    Dims order(tensor->shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    tensor->strides.resize(order.size());
    Int stride = random() % 4 == 0 ? 3 : 1;
    for (const Int axis : order) {
      tensor->strides[axis] = random() % 8 == 0 ? -stride : stride;
      stride *= tensor->shape[axis] + static_cast<Int>(random() % 2);
    }
  }
}

TEST_CASE("the kernels provided for one shape leave no other without a plan") {
  const Dims sizes = {1, 1, 2, 3, 8, 64, 100, 1001, 4096, 20000};
  std::mt19937 random(1);
  const auto draw = [&] {
    Dims extents(4);
    constexpr Int kMostElements = Int{1} << 35;
    do {
      for (Int& extent : extents) extent = sizes[random() % sizes.size()];
    } while (extents[0] * extents[1] * extents[2] * extents[3] > kMostElements);
    return extents;
  };
  for (const Family& family : families()) {
    for (const Dims& foreseen : {Dims{1, 1, 1, 1}, Dims{256, 256, 256, 256}, draw()}) {
      const Target target = target_for(std::array{75, 80, 90}.at(random() % 3));
      const std::vector<Kernel> general = required_kernels(signature_at(family, foreseen), target).general;
      const auto is_provided = [&](const Kernel& kernel) { return std::ranges::count(general, kernel) > 0; };
      for (int trial = 0; trial < 60; ++trial) {
        Signature call = signature_at(family, draw());
        if (trial % 2 == 1) disarrange(call, random);
        call.options.exact_shapes = trial % 5 == 0;
        INFO(op_of(call) << " after " << to_string(foreseen) << " on " << target.name());
        REQUIRE(plan_fallback(call, target, is_provided).has_value());
      }
    }
  }
}

TEST_CASE("a batch with no rows has a plan, and so has a formula with too many loads to take one by one") {
  std::string long_sum = "y = x[0]";
  for (int i = 0; i < 40; ++i) long_sum += " + x[0]";
  const Target target = target_for(90);
  for (const Family& family :
       {Family{"y = segment_matmul(x, w, n)", {"x=bf16[A,B]", "w=bf16[C,B,D]", "n=i32[C]"}},
        Family{"y = unpack_segments(p, offsets=n, rows=A)", {"p=f32[C,B,D]", "n=i64[C+1]", "A=A"}},
        Family{long_sum, {"x=f32[B,C,D]"}}}) {
    INFO(family.program);
    const std::vector<Kernel> general =
        required_kernels(signature_at(family, {64, 64, 4, 64}), target).general;
    const auto is_provided = [&](const Kernel& kernel) { return std::ranges::count(general, kernel) > 0; };
    CHECK(plan_fallback(signature_at(family, {0, 3, 5, 7}), target, is_provided).has_value());
  }
}

Arguments arguments_for(const Signature& signature, Int rows, Runtime& runtime) {
  Arguments arguments;
  for (const auto& [name, type] : signature.parameters) {
    const auto* tensor = std::get_if<TensorSpec>(&type);
    if (tensor == nullptr) {
      arguments.push_back({name, std::get<Scalar>(type)});
      continue;
    }
    HostArray array = name == "n" ? random_lengths(tensor->dtype, tensor->shape, rows, 1)
                                  : random_array(tensor->dtype, tensor->shape, arguments.size());
    for (Int i = 0; name == "i" && i < array.size(); ++i) array.set_integer(i, array.integer(i) % rows);
    // One element past an aligned address.
    const Tensor placed = runtime.empty(array.dtype, {array.size() + 1}).slice(0, 1, {}).reshape(array.shape);
    runtime.upload(placed, array.bytes.data(), array.bytes.size());
    arguments.push_back({name, placed});
  }
  return arguments;
}

TEST_CASE("in strict mode an unforeseen call gives the right result") {
  const TemporaryFolder folder;
  Settings chosen = with_cache_in(folder.path());
  chosen.log = [](LogLevel, const std::string&) {};
  const bool is_emulated = !settings().driver.empty();
  for (const Family& family : is_emulated && !is_full() ? std::span(families()).first(8) : families()) {
    INFO(family.program);
    chosen.strict = false;
    Runtime(chosen).prewarm(
        Resource::in_memory(write_workload({{op_of(signature_at(family, {64, 64, 64, 64}))}})));
    chosen.strict = true;
    Runtime strict(chosen);
    for (const Dims& extents : {Dims{37, 5, 3, 2}, Dims{1, 1, 1, 1}, Dims{2, 40001, 1, 1}}) {
      INFO(to_string(extents));
      const Arguments arguments = arguments_for(signature_at(family, extents), extents[0], strict);
      // The emulator is slow to compile, and shares these kernels among the shapes.
      const Outputs expected =
          runtime().run(family.program, arguments, {}, {.candidate = is_emulated ? kGeneral : 0});
      for (const auto& [name, tensor] : strict.run(family.program, arguments)) {
        const double bound = size_of(tensor.dtype()) < 4 ? 2e-2 : 2e-3;
        check_close(to_host(strict, tensor), to_host(runtime(), expected.at(name)), {bound, bound});
      }
    }
    CHECK(strict.counters().fallbacks > 0);
    CHECK(strict.counters().compiled == 0);
  }
}

}  // namespace
}  // namespace kiln::test
