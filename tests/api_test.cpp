// The C++ API: expressions, copies, warm calls and prepared operations.
#include <future>

#include "tests/support/harness.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

HostArray host(const Tensor& tensor) { return to_host(runtime(), tensor); }
Tensor device(const HostArray& array) { return to_device(runtime(), array); }
Int kernels_used() { return runtime().counters().compiled + runtime().counters().cached; }

TEST_CASE("an expression runs the same kernels as its text") {
  const Tensor x = device(random(f32, {8, 8}));
  const Tensor n = device(integers_of(i32, {3, 5}));
  const Tensor m = device(integers_of(i32, {3, 1}));
  const Tensor w = device(random(f32, {2, 8, 3}));
  const std::vector<std::pair<Expr, std::string>> rows = {
      {(x + x) * x - x / -x, "(x + x) * x - x / -x"},
      {gelu(relu(log(exp(x)))) + silu(tanh(sqrt(x))), "gelu(relu(log(exp(x)))) + silu(tanh(sqrt(x)))"},
      {cast(maximum(x, minimum(x, 0.5)), i32), "cast(maximum(x, minimum(x, s)), i32)"},
      {sum(x, {1}, true) + mean(x, {0}) + max(x, {0, 1}) + min(x, {}),
       "sum(x, 1, True) + mean(x, 0) + max(x, (0, 1)) + min(x, ())"},
      {sum(x) + mean(x) + max(x) + min(x), "sum(x) + mean(x) + max(x) + min(x)"},
      {where((x < 0.5) & ~(x == x.transpose()), pow(abs(x), x), x % sin(x)),
       "where((x < s) & ~(x == x.T), abs(x) ** x, x % sin(x))"},
      {((n << m) | (n >> m)) ^ ((n <= m) + (n != m) * (n > m) - cast(n >= m, i8)),
       "(n << m | n >> m) ^ (n <= m) + (n != m) * (n > m) - cast(n >= m, i8)"},
      {clamped_swiglu(clip(x, {}, x.transpose()), {}, 0.5), "clamped_swiglu(clip(x, max=x.T), alpha=s)"},
      {layer_norm(softmax(x, 0), {}, x, 0.5), "layer_norm(softmax(x, 0), bias=x, eps=s)"},
      {rms_norm(log_softmax(x), x), "rms_norm(log_softmax(x), x)"},
      {matmul(x, x.transpose()), "x @ x.T"},
      {matmul(x, x, Precision::split), "matmul(x, x, precision='split')"},
      {matmul(x, x, Precision::tf32), "matmul(x, x, precision='tf32')"},
      {pack_segments(x, n, 4), "pack_segments(x, n, 4)"},
      {pack_segments(x, n, 4, 0.5), "pack_segments(x, n, 4, s)"},
      {unpack_segments(pack_segments(x, n, 4), n, 9), "unpack_segments(pack_segments(x, n, 4), n, 9)"},
      {segment_mask(Lengths::from_offsets(maximum(n, m)), 4),
       "segment_mask(offsets=maximum(n, m), max_length=4)"},
      {segment_repeat(segment_sum(x, n), n, 9), "segment_repeat(segment_sum(x, n), n, 9)"},
      {segment_mean(x, n) + segment_max(x, n), "segment_mean(x, n) + segment_max(x, n)"},
      {segment_matmul(x, w, n), "segment_matmul(x, w, n)"},
      {dequantize_mx(cast(n, f8e4m3), cast(sum(m, {0}, true), u8)),
       "dequantize_mx(cast(n, f8e4m3), cast(sum(m, 0, True), u8))"},
      {dequantize(cast(abs(x), u8), sum(x, {1}, true), 0.5, 2),
       "dequantize(cast(abs(x), u8), sum(x, 1, True), s, 2)"},
      {scaled_matmul(cast(x, f8e4m3), cast(x, f8e5m2), x, x.transpose()),
       "scaled_matmul(cast(x, f8e4m3), cast(x, f8e5m2), x, x.T)"},
      {segment_matmul(cast(x, f8e4m3), cast(w, f8e4m3), n, x, w),
       "segment_matmul(cast(x, f8e4m3), cast(w, f8e4m3), n, x_scales=x, w_scales=w)"},
      {take(take(x, n, -1), m), "x[..., n][m]"},
  };
  for (const auto& [expression, text] : rows) {
    INFO(text);
    const HostArray from_text =
        host(runtime().run("y = " + text, {{"x", x}, {"n", n}, {"m", m}, {"w", w}, {"s", 0.5}}).at("y"));
    const Int before = kernels_used();
    check_close(host(runtime().eval(expression)), from_text);
    CHECK(kernels_used() == before);
  }
}

TEST_CASE("assign writes through a view, and may read its target") {
  const Tensor w = device(vector_of(c64, {1, 2, 3, 4}));
  const Tensor c = device(vector_of(f32, {10, 20, 30}));
  runtime().assign(w.slice(0, 0, 3), c * w.slice(0, 1, 4));
  runtime().assign(w, w + Number(0, 1));
  check_close(host(w), vector_of(c64, {{20, 1}, {60, 1}, {120, 1}, {4, 1}}));
  check_error([&] { runtime().assign(c.slice(0, 0, 1).broadcast_to({3}), c); }, ErrorCode::argument,
              {"overlap"});
  check_error([&] { runtime().assign(c, w); }, ErrorCode::dtype, {"cast"});
  check_close(host(c), vector_of(f32, {10, 20, 30}));
}

TEST_CASE("shared and deep expressions") {
  Expr doubled = device(integers_of(i64, {1}));
  for (int i = 0; i < 50; ++i) doubled = doubled + doubled;
  check_close(host(runtime().eval(doubled)), integers_of(i64, {Int{1} << 50}));
  check_error(
      [&] {
        for (int i = 0; i < 2000; ++i) doubled = -doubled;
      },
      ErrorCode::limit, {"deep"});
}

TEST_CASE("an expression that is beyond a program's limits is refused") {
  const Tensor x = device(integers_of(i64, {1}));
  Expr many = x;
  for (int i = 0; i < 512; ++i) many = many + (Expr(i) + i + i + i + i + i + i + i);
  check_error([&] { runtime().eval(many); }, ErrorCode::limit, {"4096 tensors and numbers"});
  const std::function<Expr(int)> tree = [&](int depth) -> Expr {
    return depth == 0 ? Expr(x) : tree(depth - 1) + tree(depth - 1);
  };
  check_error([&] { runtime().eval(tree(14)); }, ErrorCode::limit, {"256 KiB"});
}

// Plain numbers keep their own functions and operators.
static_assert(std::same_as<decltype(Number(1) == 1.0), bool>);
static_assert(std::same_as<decltype(abs(Number(1))), double>);
static_assert(std::same_as<decltype(1 == std::declval<Tensor>()), Expr>);

TEST_CASE("a new scalar value compiles nothing, unless it decides a shape") {
  const Tensor x = device(integers_of(i32, {1, 2, 3, 4}));
  runtime().eval(x * 0);
  const Int before = kernels_used();
  for (const Int factor : {2, -7}) {
    check_close(host(runtime().eval(x * factor)),
                integers_of(i32, {factor, 2 * factor, 3 * factor, 4 * factor}));
  }
  CHECK(kernels_used() == before);
  for (const Int n : {1, 3, 1, 2}) {
    check_close(host(runtime().run("y = sum(x[:n + 1]) * n + m", {{"x", x}, {"n", n}, {"m", -n}}).at("y")),
                filled(i64, {}, static_cast<double>(n * n * (n + 3)) / 2));
  }
}

TEST_CASE("copies to and from views") {
  const Tensor x = device(filled(i32, {2, 3}, 0));
  const std::array<int, 4> values = {1, 2, 3, 4};
  runtime().upload(x.transpose().slice(0, {}, {}, -2), values.data(), sizeof(values));
  check_close(host(x.reshape({6})), integers_of(i32, {3, 0, 1, 4, 0, 2}));
  check_close(host(x.select(1, -1)), integers_of(i32, {1, 2}));
  check_error([&] { runtime().upload(x, values.data(), sizeof(values)); }, ErrorCode::argument,
              {"24 bytes", "16"});
  check_error([&] { runtime().download(nullptr, 24, x); }, ErrorCode::argument, {"null"});
}

TEST_CASE("a bad program compiles nothing and writes nothing") {
  const Tensor x = device(integers_of(i16, {1, 2}));
  const Int before = kernels_used();
  check_error([&] { runtime().run("x = x * x * x; y = x[5]", {{"x", x}}); }, ErrorCode::shape,
              {"'x' is i16[2]"});
  CHECK(kernels_used() == before);
  check_close(host(x), integers_of(i16, {1, 2}));
}

TEST_CASE("running out of memory leaves the runtime usable") {
  check_error([] { runtime().empty(f32, {Int{1} << 42}); }, ErrorCode::out_of_memory,
              {"17592186044416 bytes"});
  check_close(host(runtime().eval(Expr(2) + 3)), filled(i64, {}, 5));
}

TEST_CASE("a prepared operation takes its arguments, then its outputs") {
  const Operation operation =
      runtime().prepare(signature_from("z = x * s; a = sum(x[:n]); z = z + 1", {"x=f32[4]", "s=0.5", "n=2"}));
  REQUIRE(operation.outputs().size() == 2);
  CHECK(operation.outputs()[0].name == "z");
  CHECK(operation.outputs()[1].name == "a");
  const Tensor z = runtime().empty(f32, {4});
  const Tensor a = runtime().empty(f32, {});
  operation.launch({device(vector_of(f32, {1, 2, 3, 4})), 3, 2, z, a});
  check_close(host(z), vector_of(f32, {4, 7, 10, 13}));
  check_close(host(a), filled(f32, {}, 3));
}

TEST_CASE("a prepared operation refuses what it was not prepared for") {
  const Operation operation =
      runtime().prepare(signature_from("y = x[:n] - mean(x[1:]) * s", {"x=f32[8]", "s=0.5", "n=8"}));
  const Tensor memory = device(filled(f32, {1024}, 1));
  const Tensor x = memory.slice(0, 0, 8);
  const Tensor y = memory.slice(0, 8, 16);
  const auto refuses = [&](const std::vector<Value>& values, ErrorCode code, const std::string& part,
                           const Tensor* workspace = nullptr) {
    check_error([&] { operation.launch(values, {}, workspace); }, code, {part});
  };
  refuses({x, 0.5, 8}, ErrorCode::argument, "(x, s, n, y)");
  refuses({x, x, 8, y}, ErrorCode::argument, "'s' was prepared as a scalar");
  refuses({x, Number(0, 1), 8, y}, ErrorCode::dtype, "'s'");
  refuses({x, 0.5, 7, y}, ErrorCode::shape, "'n' is 7");
  refuses({memory, 0.5, 8, y}, ErrorCode::shape, "'x' is f32[1024]");
  refuses({x, 0.5, 8, runtime().empty(i32, {8})}, ErrorCode::dtype, "'y' is i32[8]");
  refuses({memory.slice(0, 16, 32, 2), 0.5, 8, y}, ErrorCode::shape, "strides");
  refuses({memory.slice(0, 17, 25), 0.5, 8, y}, ErrorCode::argument, "aligned to 4");
  refuses({x, 0.5, 8, memory.slice(0, 4, 12)}, ErrorCode::argument, "'x' and 'y' overlap");
  refuses({x, 0.5, 8, y}, ErrorCode::argument, "workspace overlaps", &memory);
  const Tensor small = memory.slice(0, 512, 513);
  refuses({x, 0.5, 8, y}, ErrorCode::argument, "workspace must", &small);
  check_close(host(memory), filled(f32, {1024}, 1));
}

TEST_CASE("an operation prepared in place refuses a shifted overlap") {
  const Tensor memory = device(filled(i32, {12}, 1));
  const Tensor x = memory.slice(0, 0, 8);
  const Operation operation = runtime().prepare("y = x + x", {{"x", x}, {"y", x}});
  CHECK(operation.workspace_bytes() == 0);
  operation.launch({x, x});
  check_close(host(x), filled(i32, {8}, 2));
  check_error([&] { operation.launch({x, memory.slice(0, 4, 12)}); }, ErrorCode::argument, {"overlap"});
}

TEST_CASE("threads share a runtime, and compile a kernel once") {
  const TemporaryFolder folder;
  Settings fresh = with_cache_in(folder.path());
  Runtime shared(fresh);
  const Operation operation = shared.prepare(signature_from("y = x - max(x)", {"x=i32[100]"}));
  const Int before = shared.counters().compiled;
  const auto work = [&](Int number) {
    const Stream stream = shared.create_stream();
    const Tensor workspace = shared.empty(u8, {static_cast<Int>(operation.workspace_bytes())}, stream);
    const Tensor x = to_device(shared, filled(i32, {100}, static_cast<double>(number)), stream);
    const Tensor y = shared.empty(i32, {100}, stream);
    for (int i = 0; i < 20; ++i) {
      operation.launch({x, y}, stream, &workspace);
      shared.assign(x, x + y + number, stream);
    }
    return to_host(shared, x, stream);
  };
  std::vector<std::future<HostArray>> results(6);
  for (Int number = 0; number < 6; ++number) results[number] = std::async(std::launch::async, work, number);
  for (Int number = 0; number < 6; ++number) {
    check_close(results[number].get(), filled(i32, {100}, static_cast<double>(21 * number)));
  }
  CHECK(shared.counters().compiled == before + 1);
}

TEST_CASE("outputs come in the order of their first assignment") {
  const Outputs outputs = runtime().run("z = 1; a = 2; z = 3", {});
  REQUIRE(outputs.size() == 2);
  CHECK(outputs.begin()->name == "z");
  CHECK(to_host(runtime(), outputs.at("z")).integer(0) == 3);
  check_error([&] { outputs.at("b"); }, ErrorCode::name, {"no output 'b'"});
}

}  // namespace
}  // namespace kiln::test
