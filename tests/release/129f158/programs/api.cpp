// Names everything in the C++ API of release 129f158. It writes to the working folder. Never edit it.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <kiln/kiln.hpp>
#include <source_location>

namespace {

using kiln::Dims;
using kiln::ErrorCode;
using kiln::Expr;
using kiln::Runtime;
using kiln::Tensor;
using Numbers = std::vector<double>;
using Place = std::source_location;

constexpr std::string_view kWorkload =
    R"({"version": 1, "ops": [{"program": "y = x * s", "args": {"x": "f64[2,2]", "s": 0.5}}]})";

void check(bool holds, Place place = Place::current()) {
  if (!holds) throw std::logic_error("the check at line " + std::to_string(place.line()) + " failed");
}

template <class Work>
void check_error(ErrorCode code, Work work, Place place = Place::current()) {
  try {
    work();
  } catch (const kiln::Error& error) {
    return check(error.code() == code, place);
  }
  check(false, place);
}

template <class T = double>
Tensor filled(Runtime& rt, const Dims& shape, const std::vector<T>& values, kiln::DType dtype = kiln::f64) {
  const Tensor tensor = rt.empty(dtype, shape, kiln::Stream());
  rt.upload(tensor, values.data(), values.size() * sizeof(T), kiln::Stream());
  return tensor;
}

void check_values(Runtime& rt, const Tensor& tensor, const Numbers& right, Place place = Place::current()) {
  Numbers values(tensor.size());
  rt.download(values.data(), values.size() * sizeof(double), tensor, kiln::Stream());
  const auto is_close = [](double x, double y) { return std::abs(x - y) <= 1e-6 * (1 + std::abs(y)); };
  check(tensor.dtype() == kiln::f64 && std::ranges::equal(values, right, is_close), place);
}

// One program serves a list of scalar results: it adds up how far each is from its right value.
void check_all(Runtime& rt, const std::vector<std::pair<Expr, double>>& rows,
               Place place = Place::current()) {
  Expr error = 0.0;
  for (const auto& [value, right] : rows) error = error + abs(cast(value, kiln::f64) - right);
  check_values(rt, rt.eval(error), {0}, place);
}

void use_plain_types() {
  std::string names;
  for (const kiln::DType dtype :
       {kiln::boolean, kiln::i8, kiln::u8, kiln::i16, kiln::i32, kiln::i64, kiln::f8e4m3, kiln::f8e5m2,
        kiln::f16, kiln::bf16, kiln::f32, kiln::f64, kiln::c64, kiln::DType::c128}) {
    names += std::string(kiln::name_of(dtype)) + ":" + std::to_string(kiln::size_of(dtype)) + " ";
  }
  check(names ==
        "bool:1 i8:1 u8:1 i16:2 i32:4 i64:8 f8e4m3:1 f8e5m2:1 f16:2 bf16:2 f32:4 f64:8 c64:8 c128:16 ");

  int number = 0;
  for (const ErrorCode code :
       {ErrorCode::syntax, ErrorCode::name, ErrorCode::shape, ErrorCode::dtype, ErrorCode::argument,
        ErrorCode::limit, ErrorCode::no_driver, ErrorCode::no_device, ErrorCode::no_compiler,
        ErrorCode::compile, ErrorCode::driver, ErrorCode::out_of_memory, ErrorCode::device_fault,
        ErrorCode::io}) {
    check(static_cast<int>(code) == number++);
  }
  const kiln::Error error(ErrorCode::compile, "message", "log");
  const std::runtime_error& base = error;
  check(error.log() == "log" && std::string_view(base.what()) == "message");

  check(kiln::Scalar(true).dtype() == kiln::boolean && kiln::Scalar(7).integer() == 7);
  check(kiln::Scalar(0.5).number() == 0.5 && kiln::Scalar(std::complex(1.0, 2.0)).dtype() == kiln::c128);
}

void use_tensors(Runtime& rt, const Tensor& x) {
  const Tensor view = Tensor::wrap(x.data(), kiln::f64, {2, 2}, {1, 2}, std::make_shared<Tensor>(x));
  check(view.shape() == x.shape() && view.rank() == 2 && view.size() == 4 && !view.is_contiguous());
  check(view.strides() == x.transpose().strides() && view.strides() == x.permute({1, 0}).strides());
  check(x.select(0, 1).broadcast_to({3, 2}).strides() == Dims{0, 1});
  check(x.slice(1, std::nullopt, std::nullopt, 2).shape() == Dims{2, 1});
  check_values(rt, x.reshape({-1}).slice(0, 1, 3), {2, 3});
}

void use_streams(Runtime& rt, const Tensor& x) {
  const auto first = std::make_shared<kiln::Stream>(rt.create_stream(-1));
  const kiln::Stream second = rt.create_stream();
  const kiln::Stream wrapped = kiln::Stream::wrap(first->handle(), first);
  const kiln::Outputs out = rt.run("y = x * s", {{"x", x}, {"s", 2.0}}, wrapped, kiln::Options());
  const kiln::Event done = rt.record(wrapped);
  done.hold_back(second);
  out.at("y").record_stream(second);
  done.synchronize();
  check(done.is_reached() && !out.empty() && out.size() == 1 && out.begin() + 1 == out.end());
  for (const kiln::Output& output : out) check(output.name == "y" && output.tensor.size() == 4);
  rt.assign(out.at("y"), out.at("y") + x, second);
  rt.synchronize(second);
  rt.check(second);
  check_values(rt, rt.eval(out.at("y") + x, second), {4, 8, 12, 16});
  const kiln::MemoryUsage usage = rt.memory_usage(second);
  check(usage.bytes > 0 && usage.peak_bytes >= usage.bytes && usage.pool_bytes > 0);
}

void use_operations(Runtime& rt, const Tensor& x) {
  const kiln::SourceFile source = {.name = "twice.cu", .text = R"(#include "two.cuh"
      template <class T> __device__ T twice(T x) { return TWO * x; })"};
  const kiln::UserCode twice = kiln::UserFunction{.name = "twice",
                                                  .arity = 1,
                                                  .source = source,
                                                  .headers = {{"two.cuh", "#define TWO 2"}},
                                                  .takes_integers = true};
  const kiln::UserCode bump = kiln::UserKernel{
      .name = "bump",
      .arguments = "T* y",
      .source = {"bump.cu", R"(extern "C" __global__ void bump(T* y) { y[threadIdx.x] += STEP; })"},
      .headers = {},
      .parameters = {"T", "STEP"}};
  check(twice == kiln::UserCode(twice) && twice != bump);

  const kiln::TensorSpec spec = {.dtype = kiln::f64, .shape = {2, 2}, .strides = {2, 1}, .align = 16};
  const kiln::Operation op = rt.prepare(
      kiln::Signature{.program = "y = twice(x) + w; bump(y, grid=1, block=4, STEP=1)",
                      .parameters = {kiln::Signature::Parameter{.name = "x", .type = spec}, {"w", spec}},
                      .overlaps = {kiln::Overlap{.first = "x", .second = "w", .same_address = true}},
                      .options = {.dependent_launch = false,
                                  .candidate = 99,
                                  .exact_shapes = true,
                                  .fast_math = true,
                                  .portable = true,
                                  .line_info = true},
                      .user_code = {twice, bump}});
  const kiln::OutputSpec& output = op.outputs().at(0);
  const Tensor y = rt.empty(output.spec.dtype, output.spec.shape);
  const Tensor workspace = rt.empty(kiln::u8, {static_cast<std::int64_t>(op.workspace_bytes())});
  const std::vector<kiln::Value> values = {x, x, y};
  op.launch(std::span(values), kiln::Stream(), &workspace);
  check(output.name == "y");
  check_values(rt, y, {4, 7, 10, 13});

  const kiln::Arguments arguments = {kiln::Argument{.name = "x", .value = x}, {"s", 0.5}};
  rt.prepare("y = x * s", arguments, kiln::Options()).launch({x, 3.0, y}, kiln::Stream(), nullptr);
  check_values(rt, y, {3, 6, 9, 12});
  rt.define(twice);
  check_values(rt, rt.eval(kiln::call("twice", {x})), {2, 4, 6, 8});
  check_error(ErrorCode::syntax, [&] { rt.run("y = ", {}); });
  check_error(ErrorCode::shape, [&] { rt.run("y = x[5]", {{"x", x}}); });
}

void use_pointwise_functions(Runtime& rt) {
  const Expr h = filled(rt, {}, {0.5});
  const Expr t = filled(rt, {}, {2.0});
  const Expr six = filled<int>(rt, {}, {6}, kiln::i32);
  const Expr two = filled<int>(rt, {}, {2}, kiln::i32);
  // clang-format off
  check_all(rt, {
      {t + h, 2.5}, {t - h, 1.5}, {t * h, 1}, {t / h, 4}, {six % two, 0}, {six & two, 2}, {six | two, 6},
      {six ^ two, 4}, {six << two, 24}, {six >> two, 1}, {t == h, 0}, {t != h, 1}, {t < h, 0}, {t <= h, 0},
      {t > h, 1}, {t >= h, 1}, {-t, -2}, {~six, -7}, {add(t, h), 2.5}, {subtract(t, h), 1.5},
      {multiply(t, h), 1}, {divide(t, h), 4}, {remainder(h, t), 0.5}, {bitwise_and(six, two), 2},
      {bitwise_or(six, two), 6}, {bitwise_xor(six, two), 4}, {bitwise_left_shift(six, two), 24},
      {bitwise_right_shift(six, two), 1}, {bitwise_invert(six), -7}, {equal(t, t), 1}, {not_equal(t, t), 0},
      {less(h, t), 1}, {less_equal(t, t), 1}, {greater(t, t), 0}, {greater_equal(t, t), 1},
      {floor_divide(six, two), 3}, {logical_and(t, h), 1}, {logical_or(t, h), 1}, {logical_xor(t, h), 0},
      {logical_not(t), 0}, {maximum(t, h), 2}, {minimum(t, h), 0.5}, {where(t > h, t, h), 2},
      {clip(t, {}, h), 0.5}, {clip(h, kiln::OptionalExpr(t)), 2}, {Expr(kiln::Scalar(3)), 3}});
  check_all(rt, {
      {abs(-t), 2}, {acos(h), std::acos(0.5)}, {acosh(t), std::acosh(2)}, {asin(h), std::asin(0.5)},
      {asinh(h), std::asinh(0.5)}, {atan(h), std::atan(0.5)}, {atanh(h), std::atanh(0.5)}, {ceil(h), 1},
      {conj(t), 2}, {cos(h), std::cos(0.5)}, {cosh(h), std::cosh(0.5)}, {erf(h), std::erf(0.5)},
      {exp(h), std::exp(0.5)}, {expm1(h), std::expm1(0.5)}, {floor(h), 0}, {imag(t), 0}, {isfinite(t), 1},
      {isinf(t), 0}, {isnan(t), 0}, {log(h), std::log(0.5)}, {log10(h), std::log10(0.5)},
      {log1p(h), std::log1p(0.5)}, {log2(h), -1}, {negative(t), -2}, {positive(t), 2}, {real(t), 2},
      {reciprocal(t), 0.5}, {round(h), 0}, {rsqrt(t), std::sqrt(0.5)}, {sign(t), 1}, {signbit(-t), 1},
      {sin(h), std::sin(0.5)}, {sinh(h), std::sinh(0.5)}, {sqrt(h), std::sqrt(0.5)}, {square(t), 4},
      {tan(h), std::tan(0.5)}, {tanh(h), std::tanh(0.5)}, {trunc(h), 0}, {atan2(h, t), std::atan(0.25)},
      {copysign(t, -h), -2}, {hypot(h, t), std::sqrt(4.25)}, {nextafter(h, t) > h, 1}, {pow(h, t), 0.25},
      {logaddexp(h, t), std::log(std::exp(0.5) + std::exp(2))}});
  const Expr pair = filled(rt, {2}, {0.5, 2});
  check_all(rt, {
      {sigmoid(h), 0.62245933}, {gelu(h), 0.34573123}, {gelu_grad(h), 0.86749512}, {gelu_tanh(h), 0.34571401},
      {gelu_tanh_grad(h), 0.86736990}, {qgelu(h), 0.35038844}, {qgelu_grad(h), 0.87922191},
      {silu(h), 0.31122967}, {silu_grad(h), 0.73996119}, {relu(h), 0.5}, {relu_grad(h), 1}, {srelu(h), 0.25},
      {srelu_grad(h), 1}, {geglu(pair), 0.69142802}, {qgeglu(pair), 0.70077687}, {swiglu(pair), 0.62245933},
      {reglu(pair), 1}, {sreglu(pair), 0.5}, {clamped_swiglu(pair, 7.0, 1.0, 0.0), 0.62245933}});
  // clang-format on
}

void use_other_functions(Runtime& rt, const Tensor& x) {
  const Expr v = x.select(0, 0);
  const double total = std::log(std::exp(1) + std::exp(2));
  // clang-format off
  check_all(rt, {
      {sum(v), 3}, {prod(v), 2}, {mean(v), 1.5}, {max(v), 2}, {min(v), 1}, {argmax(v), 1}, {argmin(v), 0},
      {any(v), 1}, {all(v), 1}, {var(v), 0.25}, {kiln::std(v), 0.5}, {logsumexp(v), total}});
  check_all(rt, {
      {sum(v, {0}, false), 3}, {prod(v, {0}), 2}, {mean(v, {0}), 1.5}, {max(v, {0}), 2}, {min(v, {0}), 1},
      {argmax(v, {0}), 1}, {argmin(v, {0}), 0}, {any(v, {0}), 1}, {all(v, {0}), 1}, {var(v, {0}), 0.25},
      {kiln::std(v, {0}), 0.5}, {logsumexp(v, {0}), total}});
  // clang-format on
  check_values(rt, rt.eval(log(softmax(v, -1)) + log_softmax(v, -1)), {2 - (2 * total), 4 - (2 * total)});
  check_values(rt, rt.eval(rms_norm(v, v, 1.5) + layer_norm(v, v, v, 0.75)), {1, 5});
  check_values(rt, rt.eval(matmul(x, x, kiln::Precision::exact) + matmul(x, x, kiln::Precision::tf32)),
               {14, 20, 30, 44});

  const Tensor ones = filled<int>(rt, {2}, {1, 1}, kiln::i32);
  const kiln::Lengths lengths(ones);
  const kiln::Lengths offsets = kiln::Lengths::from_offsets(filled<int>(rt, {3}, {0, 1, 2}, kiln::i32));
  const Expr packed = pack_segments(x, lengths, 1, 0.0, true);
  const Expr folded = segment_sum(x, offsets) + segment_mean(x, Expr(ones)) + segment_max(x, lengths);
  const Expr repeated = segment_repeat(x, lengths, 2) * segment_mask(lengths, 1);
  check_values(rt, rt.eval(unpack_segments(packed, lengths, 2) + folded + repeated), {5, 10, 15, 20});
  check_values(rt, rt.eval(segment_matmul(x, x.broadcast_to({2, 2, 2}), lengths, kiln::Precision::split)),
               {7, 10, 15, 22});
  const Expr doubled =
      dequantize_mx(cast(x, kiln::f8e4m3), filled<std::uint8_t>(rt, {2, 1}, {128, 128}, kiln::u8), -1);
  check_values(rt, rt.eval(take(x, ones, 0) + doubled), {5, 8, 9, 12});
}

// It hands out one tensor of another runtime.
class Lender : public kiln::Allocator {
 public:
  explicit Lender(const Tensor& tensor) : tensor_(tensor) {}
  void* allocate(std::size_t /*bytes*/, int /*device*/, const kiln::Stream& /*stream*/) override {
    return tensor_.data();
  }
  void deallocate(void* /*pointer*/, std::size_t /*bytes*/, int /*device*/,
                  const kiln::Stream& /*stream*/) noexcept override {}

 private:
  Tensor tensor_;
};

void use_settings(Runtime& rt, const Tensor& x) {
  const kiln::Resource workload = kiln::Resource::in_memory(kWorkload);
  rt.prewarm(workload);
  rt.preload(workload);
  rt.prewarm_in_background(workload).get();
  rt.preload_in_background(workload).get();
  check_error(ErrorCode::io, [&] { rt.prewarm(kiln::Resource("absent.json")); });
  check(rt.counters().compile_seconds > 0);

  std::atomic<int> messages = 0;
  const auto log = [&](kiln::LogLevel level, const std::string&) {
    messages += static_cast<int>(level == kiln::LogLevel::info || level == kiln::LogLevel::warning);
  };
  const Tensor lent = rt.empty(kiln::u8, {4096});
  Runtime server(kiln::Settings{.cache_dir = "empty",
                                .driver = "",
                                .nvrtc = "none",
                                .device = 0,
                                .cache_limit = 1 << 20,
                                .cache_layers = {"cache"},
                                .bundles = {},
                                .strict = true,
                                .no_fallback = true,
                                .record = "calls.json",
                                .log = log,
                                .memory_limit = 1 << 20,
                                .allocator = std::make_shared<Lender>(lent),
                                .fork_safe = false});
  const Tensor y = server.run("y = x * s", {{"x", x}, {"s", 0.5}}).at("y");
  check_values(server, y, {0.5, 1, 1.5, 2});
  check(y.data() == lent.data() && messages > 0 && std::filesystem::file_size("calls.json") > 0);
  const kiln::Counters counters = server.counters();
  check(counters.compiled == 0 && counters.cached == 1 && counters.missed == 0 && counters.fallbacks == 0);
  check_error(ErrorCode::no_compiler, [&] { server.prepare("y = x - x * x", {{"x", x}}); });
  check_error(ErrorCode::out_of_memory, [&] { server.empty(kiln::u8, {2 << 20}); });
}

}  // namespace

int main() {
  try {
    use_plain_types();
    Runtime rt({.cache_dir = "cache"});
    const Tensor x = filled(rt, {2, 2}, {1, 2, 3, 4});
    use_tensors(rt, x);
    use_streams(rt, x);
    use_operations(rt, x);
    use_pointwise_functions(rt);
    use_other_functions(rt, x);
    use_settings(rt, x);
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
  std::puts("passed");
}
