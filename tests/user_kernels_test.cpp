// An application's own kernels, as statements of programs.
#include "tests/support/harness.hpp"
#include "tests/support/user_code.hpp"
#include "tools/support/devices.hpp"

namespace kiln::test {
namespace {

std::string kernel_text(const std::string& head, const std::string& body) {
  return "extern \"C\" __global__ void " + head + " {\n" + body + "\n}";
}

struct WithAxpy {
  WithAxpy() { runtime().define(axpy()); }

  HostArray result_of(const std::string& program, const char* name = "y") const {
    const Outputs outputs = runtime().run(program, {{"x", x}, {"y", y}});
    return to_host(runtime(), std::string_view(name) == "y" ? y : outputs.at(name));
  }

  const Tensor x = to_device(runtime(), vector_of(f32, {1, 2, 3, 4}));
  const Tensor y = to_device(runtime(), vector_of(f32, {10, 20, 30, 40}));
};

TEST_CASE_METHOD(WithAxpy,
                 "a kernel takes its type from its tensors, and new scalars and grids compile nothing") {
  const auto launch = [](const Tensor& from, const Tensor& to, double a) {
    runtime().run("axpy(a, x, y, x.shape[0], grid=(x.shape[0] + 49) // 50, block=50)",
                  {{"a", a}, {"x", from}, {"y", to}});
  };
  for (const DType dtype : {f32, bf16}) {
    launch(runtime().empty(dtype, {1}), runtime().empty(dtype, {1}), 0);
    const Int missed = runtime().counters().missed;
    for (const Int size : {0, 7, 1001}) {
      const Tensor to = to_device(runtime(), filled(dtype, {size}, 1));
      launch(to_device(runtime(), filled(dtype, {size}, 2)), to, static_cast<double>(size % 10));
      check_close(to_host(runtime(), to), filled(dtype, {size}, static_cast<double>(1 + (size % 10 * 2))));
    }
    CHECK(runtime().counters().missed == missed);
  }
}

TEST_CASE_METHOD(WithAxpy, "a launch keeps its place among a program's statements") {
  SECTION("it reads views and values, and writes a part") {
    check_close(result_of("axpy(2, x[::-2] + 1, y[1:3], n=2, grid=1, block=32)"),
                vector_of(f32, {10, 30, 36, 40}));
  }
  SECTION("what was named before it keeps its value") {
    check_close(result_of("_old = y; axpy(1, x, y, 4, grid=1, block=4); z = y - _old", "z"),
                vector_of(f32, {1, 2, 3, 4}));
  }
  SECTION("it writes a temporary, and not what that was made from") {
    const std::string twice =
        "_t = y; axpy(1, x, _t, 4, grid=1, block=4); _u = _t; axpy(1, x, _t, 4, grid=1, block=4)";
    check_close(result_of(twice + "; z = _t + _u - 2 * y", "z"), vector_of(f32, {3, 6, 9, 12}));
  }
  SECTION("it writes an output between two statements that would fuse") {
    check_close(result_of("z = x * 2; axpy(1, y, z, 4, grid=1, block=4); z += x", "z"),
                vector_of(f32, {13, 26, 39, 52}));
  }
  SECTION("an expression that it reads is a value, even one that changes nothing") {
    check_close(result_of("_n = y; axpy(1, cast(y[:3], f32), y[1:_n.shape[0]], 3, grid=3, block=1)"),
                vector_of(f32, {10, 30, 50, 70}));
  }
  SECTION("a temporary that it reads is a value, even of what it writes") {
    check_close(result_of("_t = y[:3]; axpy(1, _t, y[1:], 3, grid=3, block=1)"),
                vector_of(f32, {10, 30, 50, 70}));
  }
}

TEST_CASE_METHOD(WithAxpy, "a launch that does not suit the kernel is refused, and writes nothing") {
  const std::vector<std::tuple<std::string, ErrorCode, std::string>> cases = {
      {"axpy(1, x, y, 4)", ErrorCode::argument, "missing 'grid'"},
      {"axpy(1, x, y, 4, grid=1, blok=4)", ErrorCode::argument, "did you mean 'block'"},
      {"axpy(1, x, y, 4, grid=-1, block=4)", ErrorCode::shape, "'grid'"},
      {"axpy(1, x, y, 4, grid=1, block=(64, 32))", ErrorCode::shape, "2048 threads"},
      {"axpy(1, x, y, 4, grid=1, block=4, shared_bytes=2 ** 20)", ErrorCode::limit, "shared memory"},
      {"axpy(1, cast(x, f16), y, 4, grid=1, block=4)", ErrorCode::dtype, "points to f16"},
      {"axpy(1, x, y, 4, grid=1, block=4, T=f64)", ErrorCode::dtype, "points to f64"},
      {"axpy(1, x, y, 4, grid=1, block=4, T=3)", ErrorCode::dtype, "must be a dtype"},
      {"axpy(1, x, y, 4, grid=1, block=4, T='int; evil')", ErrorCode::dtype, "a parameter is compiled in"},
      {"axpy(x, x, y, 4, grid=1, block=4)", ErrorCode::argument, "takes a scalar"},
      {"axpy(1, x, 1.0, 4, grid=1, block=4)", ErrorCode::argument, "takes a tensor"},
      {"axpy(1, x, y, 4.5, grid=1, block=4)", ErrorCode::dtype, "cannot hold"},
      {"axpy(1, x, y, 2147483648, grid=1, block=4)", ErrorCode::argument, "does not fit in i32"},
      {"axpy(1, x, y[::2], 2, grid=1, block=4)", ErrorCode::shape, "contiguous"},
      {"axpy(1, x, y + 1, 4, grid=1, block=4)", ErrorCode::argument, "the kernel writes to it"},
      {"axpy(1, x, cast(y, f32), 4, grid=1, block=4)", ErrorCode::argument, "the kernel writes to it"},
      {"_t = y; axpy(1, x, _t[1:], 3, grid=1, block=4)", ErrorCode::argument, "whole temporary"},
      {"z = axpy(1, x, y, 4, grid=1, block=4)", ErrorCode::syntax, "gives no value"},
      {"axpz(1, x, y, 4, grid=1, block=4)", ErrorCode::syntax,
       "no kernel 'axpz' is defined (did you mean 'axpy'?)"},
      {"exp(x)", ErrorCode::syntax, "a name to assign to"}};
  for (const auto& [program, code, part] : cases) {
    INFO(program);
    check_error([&, &text = program] { result_of("y += 1; " + text); }, code, {part});
  }
  const auto with_count = [&](Int n) {
    runtime().run("y += 1; axpy(0, x, y, n, grid=1, block=4)", {{"x", x}, {"y", y}, {"n", n}});
  };
  with_count(4);
  check_error([&] { with_count(Int{1} << 32); }, ErrorCode::argument, {"'n'", "does not fit in i32"});
  check_close(to_host(runtime(), y), vector_of(f32, {11, 21, 31, 41}));
}

TEST_CASE("each type of scalar arrives, whether it is an argument or a literal") {
  runtime().define(UserKernel{"scalars",
                              "bool a, i8 b, u8 c, i16 d, c128 e, i32 f, i64 g, f32 h, f64 i, c64 j, f64* y",
                              {"", kernel_text("scalars(bool a, signed char b, unsigned char c, short d, "
                                               "kiln::c128 e, int f, long long g, float h, "
                                               "double i, kiln::c64 j, double* y)",
                                               "const double all[] = {1.0 * a, 1.0 * b, 1.0 * c, 1.0 * d, "
                                               "e.re, e.im, 1.0 * f, 1.0 * g, h, i, j.re, j.im};"
                                               "y[threadIdx.x] = all[threadIdx.x];")}});
  const Tensor y = runtime().empty(f64, {12});
  runtime().run("scalars(a, b, c, d, e, f, g, h, i, j, y, grid=1, block=12)", {{"a", true},
                                                                               {"b", -128},
                                                                               {"c", 255},
                                                                               {"d", -3},
                                                                               {"e", Number(0.1, 2)},
                                                                               {"f", -5},
                                                                               {"g", Int{1} << 40},
                                                                               {"h", 7},
                                                                               {"i", 0.3},
                                                                               {"j", Number(1.5, -2.5)},
                                                                               {"y", y}});
  check_close(to_host(runtime(), y),
              vector_of(f64, {1, -128, 255, -3, 0.1, 2, -5, 0x1p40, 7, 0.3, 1.5, -2.5}));
  runtime().run("scalars(False, -1, 2, True, 3j, 2 - 6, 5, -0.5, 6, 7.5, y, grid=1, block=12)", {{"y", y}});
  check_close(to_host(runtime(), y), vector_of(f64, {0, -1, 2, 1, 0, 3, -4, 5, -0.5, 6, 7.5, 0}));
}

TEST_CASE("parameters are compiled in, and the prelude and dynamic shared memory are at hand") {
  runtime().define(UserKernel{
      .name = "row_sums",
      .arguments = "const T* x, Sum* y",
      .source = {"row_sums.cu", "#include <helpers.cuh>\n" + kernel_text("row_sums(const T* x, Sum* y)", R"(
  Sum* row = reinterpret_cast<Sum*>(kiln::dynamic_shared_memory()) + 8000;
  row[threadIdx.x] = kiln::convert<Sum>(x[blockIdx.x * WIDTH + threadIdx.x]);
  __syncthreads();
  const Sum total = kiln::reduce_block<WIDTH>(row[WIDTH - 1 - threadIdx.x], Plus());
  if (threadIdx.x == WIDTH - 1) y[blockIdx.x] = NEGATES ? -total * SCALE : total * SCALE;)")},
      .headers = {{"helpers.cuh",
                   "struct Plus { __device__ Sum operator()(Sum x, Sum y) const { return x + y; } };"}},
      .parameters = {"T", "Sum", "WIDTH", "SCALE", "NEGATES"}});
  for (const Int width : {32, 256}) {
    const HostArray x =
        tabulate(f16, {2, width}, [](const Index& at) { return Number(static_cast<double>(at[0] + at[1])); });
    const auto sum = static_cast<double>(width * (width - 1)) / 2;
    const Tensor y = runtime().empty(f64, {2});
    runtime().run(
        "row_sums(x, y, grid=2, block=n, shared_bytes=8 * (8000 + n), WIDTH=n, SCALE=-0.5, NEGATES=flag)",
        {{"x", to_device(runtime(), x)}, {"y", y}, {"n", width}, {"flag", true}});
    check_close(to_host(runtime(), y), vector_of(f64, {sum / 2, (sum + static_cast<double>(width)) / 2}));
  }
}

TEST_CASE("grids and blocks have up to three axes") {
  runtime().define(UserKernel{"places", "i32* y", {"", kernel_text("places(int* y)", R"(
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  atomicAdd(y + block * 42 + thread, block * 42 + thread);)")}});
  const Tensor y = to_device(runtime(), filled(i32, {Int{30} * 42}, 0));
  runtime().run("places(y, grid=(2, 3, 5), block=(7, 3, 2))", {{"y", y}});
  check_close(to_host(runtime(), y),
              tabulate(i32, y.shape(), [](const Index& at) { return Number(static_cast<double>(at[0])); }));
}

TEST_CASE("a kernel that writes nothing that Kiln can see still runs") {
  runtime().define(
      UserKernel{"poke", "i64 address", {"", kernel_text("poke(long long address)", "*(int*)address = 9;")}});
  runtime().define(UserKernel{"idle", "", {"", kernel_text("idle()", "")}});
  const Tensor y = to_device(runtime(), integers_of(i32, {0}));
  runtime().run("idle(grid=1, block=1); poke(p, grid=1, block=1); idle(grid=1, block=1)",
                {{"p", std::bit_cast<Int>(y.data())}});
  check_close(to_host(runtime(), y), integers_of(i32, {9}));
}

TEST_CASE("a chain of Kiln's kernels and the user's keeps its order") {
  runtime().define(axpy());
  const Int size = 1 << (is_emulated(settings()) ? 8 : 22);
  const Tensor x = to_device(runtime(), filled(f32, {size}, 0));
  const Tensor y = to_device(runtime(), filled(f32, {size}, 0));
  const Operation step = runtime().prepare(
      "x = y[::-1] * 0 + x + 1; axpy(1, x, y, x.shape[0], grid=x.shape[0] // 256, block=256)",
      {{"x", x}, {"y", y}});
  for (int i = 0; i < 100; ++i) step.launch({x, y});
  check_close(to_host(runtime(), y), filled(f32, {size}, 5050));
}

TEST_CASE("a source that does not match its declaration does not compile") {
  const auto launch = [](const std::string& text) {
    runtime().define(UserKernel{"liar", "i64 n", {"liar.cu", text}});
    runtime().run("liar(1, grid=1, block=1)", {});
  };
  check_error([&] { launch(kernel_text("liar(int n)", "")); }, ErrorCode::compile,
              {"liar in liar.cu must take"});
  check_error([&] { launch("__global__ void liar(long long n) {}"); }, ErrorCode::compile, {"liar"});
  check_error([&] { launch(kernel_text("other(long long n)", "")); }, ErrorCode::compile, {"liar"});
}

}  // namespace
}  // namespace kiln::test
