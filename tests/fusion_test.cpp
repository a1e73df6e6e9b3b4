// Where a program is cut into kernels, and that what fuses keeps its meaning.
#include "runtime/plan/plan.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

TEST_CASE("views and pointwise work fuse into their neighbours") {
  const std::vector<std::string> square = {"x=f16[64,64]", "b=f16[64]", "n=i32[4]"};
  CHECK(cut_of("w[:-1] = c * v[1:]", {"w=c64[1000000]", "c=f32[999999]", "v=c64[1000000]"}) == "elementwise");
  CHECK(cut_of("y = sum(x, 1)", {"x=f16[1000,8,2048]"}) == "reduce");
  CHECK(cut_of("y = sqrt(mean(x * x, -1, keepdims=True) + 1e-5)", square) == "reduce");
  CHECK(cut_of("y = gelu(x @ x.T + b)", square) == "gemm_wgmma");
  CHECK(cut_of("y = pack_segments(x * 2, n, 8) + b", square) == "pack_segments");
  CHECK(cut_of("y = pack_segments(x, n, 200)", {"x=f16[12800,128]", "n=i64[128]"}) == "pack_segments");
  CHECK(cut_of("x += b", square) == "elementwise");
  CHECK(cut_of("x[:32] = x[32:]", square) == "elementwise");
  CHECK(cut_of("_unused = x @ x; y = b", square) == "elementwise");
  CHECK(cut_of("y = x[:0] @ x", square).empty());
}

TEST_CASE("segments, gathers and scales fuse with the work around them") {
  const std::vector<std::string> arguments = {"x=bf16[4096,512]", "dy=bf16[4096,512]", "p=bf16[1024,8,512]",
                                              "n=i32[1024]",      "o=i32[5001]",       "i=i64[4096,2]"};
  for (const auto& [program, cut] : std::vector<std::pair<std::string, std::string>>{
           {"y = unpack_segments(p * 2, n, 4096) + x", "unpack_segments"},
           {"y = pack_segments(x, offsets=o, max_length=9)", "pack_segments"},
           {"y = softmax(where(segment_mask(n, 512), p[:, 0], -inf))", "row_program"},
           {"_g = dy * gelu_grad(x); dx = _g; db = segment_sum(_g, n)", "reduce_segments +workspace"},
           {"_g = x * dy; db = segment_sum(_g, n); dx = _g * segment_repeat(n, n, 4096)[:, None]",
            "unpack_segments reduce_segments +workspace"},
           {"_g = x * dy; dx = _g; db = segment_sum(_g, n + 0)", "elementwise reduce_segments +workspace"},
           {"_p = x @ dy[:512]; z = reshape(dy, -1) + 1; y = _p + dy", "gemm_wgmma"},
           {"y = segment_mean(x[i[:, 0]], n)", "reduce_segments +workspace"},
           {"y = x - segment_repeat(p[:, 0], n, 4096)", "unpack_segments elementwise +workspace"},
           {"y = sum(x[i] * dy[:, :2, None], 1)", "reduce"},
           {"x[i] = 0; dy[i] = 1", "elementwise"},
           {"q, s = quantize_mx(swiglu(x), f8e4m3, 1)", "row_program"},
           {"q, s = quantize_mx(dy * silu_grad(x), f8e4m3, 0)", "row_program"},
           {"q, s = quantize_mx(x[:4003], f8e5m2, 0)", "row_program row_program"},
           {"y = dequantize_mx(cast(x, f8e4m3), cast(dy[:, :16], u8)) + dy", "elementwise"},
           {"y = reshape(rms_norm(reshape(x, (-1, 4, 128))), x.shape) + dy", "row_program"}}) {
    INFO(program);
    CHECK(cut_of(program, arguments) == cut);
  }
}

TEST_CASE("what cannot fuse goes through a temporary") {
  const std::vector<std::string> square = {"x=f16[64,64]"};
  CHECK(cut_of("x += x.T", square) == "tiled elementwise +workspace");
  CHECK(cut_of("x = x @ x", square) == "gemm_wgmma elementwise +workspace");
  CHECK(cut_of("y = x - max(x, 1)", square) == "reduce elementwise +workspace");
  CHECK(cut_of("y = exp(x) @ x", square) == "elementwise gemm_wgmma +workspace");
}

TEST_CASE("temporaries that do not live at once share the workspace") {
  std::string program = "_t = x";
  for (int i = 0; i < 20; ++i) program += "; _t = _t @ x";
  CHECK(plan(signature_from(program + "; y = _t", {"x=f32[64,64]"}), target_for(90)).workspace_bytes ==
        Int{2} * 64 * 64 * 4);
}

TEST_CASE("statements over one shape share a kernel") {
  const std::vector<std::string> arguments = {"x=f16[64,64]", "d=f32[64,128]", "b=f16[64]"};
  CHECK(cut_of("y = exp(x); z = y + b; x = z", arguments) == "elementwise");
  CHECK(cut_of("d[:, :64] = x; d[:, 64:] = -x", arguments) == "elementwise");
  CHECK(cut_of("d[:, ::2] = d[:, 1::2]", arguments) == "elementwise");
  CHECK(cut_of("s = sum(x, 0); t = s * b", arguments) == "reduce");
  CHECK(cut_of("c = x @ x; e = exp(c)", arguments) == "gemm_wgmma");
  CHECK(cut_of("y = exp(x); z = y[::-1]", arguments) == "elementwise elementwise");
  CHECK(cut_of("y = x[::-1]; x = 2 * x", arguments) == "elementwise elementwise");
}

TEST_CASE("statements that share a kernel take effect in order") {
  const Inputs inputs = {{"x", integers_of(i32, {1, 2, 3, 4, 5, 6})}};
  const Results results = run("y = x * 2; x = y + x; z = x - y; x[::2] = x[1::2]; w = x[::-1]", inputs);
  check_close(results.at("y"), integers_of(i32, {2, 4, 6, 8, 10, 12}));
  check_close(results.at("z"), integers_of(i32, {1, 2, 3, 4, 5, 6}));
  check_close(results.at("w"), integers_of(i32, {18, 18, 12, 12, 6, 6}));
  check_program("y = x - min(x); x[0] = max(x); z = x + y", inputs, "z",
                integers_of(i32, {6, 3, 5, 7, 9, 11}));
  check_program("x[:3] = x[3:]; x[2:5] = x[3:] + 1", inputs, "x", integers_of(i32, {4, 5, 5, 6, 7, 6}));
}

TEST_CASE("a reduction that feeds back into its rows is one kernel, if they fit on the chip") {
  const std::string centring = "y = x - mean(x, -1, keepdims=True)";
  CHECK(cut_of(centring, {"x=f32[9,100]"}) == "row_program");
  CHECK(cut_of(centring, {"x=bf16[1024,151936]"}) == "row_program");
  CHECK(cut_of(centring, {"x=f32[100000000]"}) == "reduce elementwise +workspace");
  for (const std::string call : {"softmax(x * 2)", "log_softmax(x)"}) {
    CHECK(cut_of("y = " + call, {"x=bf16[2,9000000]"}) == "reduce elementwise +workspace");
  }
  for (const std::string call : {"softmax(x)", "log_softmax(x)", "rms_norm(x, g)", "layer_norm(x, g, g)"}) {
    CHECK(cut_of("y = " + call, {"x=bf16[64,4096]", "g=bf16[4096]"}) == "row_program");
  }
  CHECK(cut_of("y = x - max(x, 0)", {"x=f16[64,64]"}) == "row_program");
  CHECK(cut_of("y = softmax(x) + x.T", {"x=f16[512,512]"}) == "row_program tiled +workspace");
  CHECK(cut_of("low = min(x, 1); high = max(x, 1)", {"x=f16[64,64]"}) == "reduce");
  CHECK(cut_of("h = x @ x; y = h / sum(h, 1, keepdims=True)", {"x=f16[64,64]"}) == "gemm_wgmma row_program");
}

// How many kernels serve N = 1 to 4096.
std::size_t kernels_for_any_n(const std::string& program, const std::vector<std::string>& arguments) {
  std::set<std::string> sources;
  for (int n = 1; n <= 4096; n += is_full() || n < 300 ? 1 : 7) {
    std::vector<std::string> sized = arguments;
    for (std::string& argument : sized) {
      if (const auto at = argument.find('N'); at != std::string::npos) {
        argument.replace(at, 1, std::to_string(n));
      }
    }
    for (const Candidate& step : plan(signature_from(program, sized), target_for(90)).steps) {
      for (const Launch& launch : step.launches) sources.insert(render(launch.kernel));
    }
  }
  return sources.size();
}

TEST_CASE("sweeping an extent takes 20 kernels at most, or 26 for bytes, and sweeping the batch 5") {
  if (is_sanitized() && !skip("this test takes minutes under a sanitizer")) return;
  for (const std::string program :
       {"y = x * 2 + x[:1]", "y = sum(x, 1)", "y = argmax(x, -1)", "y = permute(x, (0, 2, 1))",
        "y = softmax(x, 1)", "y = var(x, 1)", "y = softmax(x)", "y = argmin(x, 1)", "y = rms_norm(x)",
        "y = logsumexp(x, -1)"}) {
    for (const std::string& dtype : sample<std::string>({"f16", "u8", "f32", "f64"}, 4)) {
      const std::size_t most = dtype == "u8" ? 26 : 20;
      for (const std::string shape : {"[N,1024,1]", "[N,8,2048]", "[N,77,33]", "[4096,N,1]", "[512,N,1024]",
                                      "[512,64,N]", "[3,N,5]", "[3,1,N]"}) {
        INFO(program << " on " << dtype << shape);
        CHECK(kernels_for_any_n(program, {"x=" + dtype + shape}) <= (shape[1] == 'N' ? 5 : most));
      }
    }
  }
}

TEST_CASE("exact shapes are compiled in") {
  const auto source_for = [](const std::string& argument, bool exact_shapes) {
    Signature signature = signature_from("y = sum(x, 1)", {argument});
    signature.options.exact_shapes = exact_shapes;
    return render(plan(signature, target_for(90)).steps.at(0).launches.at(0).kernel);
  };
  CHECK(source_for("x=f32[64,1024]", false) == source_for("x=f32[65,1024]", false));
  CHECK(source_for("x=f32[64,1024]", true) != source_for("x=f32[65,1024]", true));

  const Inputs inputs = {{"x", random(f32, {72, 130})}, {"s", 0.5}};
  const std::string program = "t = x.T * s; m = mean(x, 0); y = x - max(x, 1, keepdims=True); c = x @ t";
  const Results usual = run(program, inputs);
  for (const auto& [name, exact] : run(program, inputs, {.exact_shapes = true})) {
    check_close(exact, usual.at(name));
  }
}

TEST_CASE("a view that spans 2^31 elements gets wide indices, even beside an empty axis") {
  for (const char* program : {"y[::2147483648] = sum(x, 1)", "z = sum(x, 1) + y[::2147483648]",
                              "z = sum(x[:, :0], 1) + y[::2147483648]", "y[::2147483648] = sum(x[:, :0], 1)",
                              "y[::2147483648] = x[:, 0]"}) {
    const Plan planned = plan(signature_from(program, {"x=i8[2,3]", "y=i8[2147483649]"}), target_for(90));
    check_contains(render(planned.steps.at(0).launches.at(0).kernel), "using Index = i64");
  }
}

TEST_CASE("steps that could share a kernel are brought together, and equal ones are done once") {
  CHECK(cut_of("a = max(x, 1); b = sum(z, 0); c = x - mean(x, 1, keepdims=True)",
               {"x=f32[99,64]", "z=f32[9,70]"}) == "row_program reduce");
  CHECK(cut_of("c = relu(a @ b); d = tanh(a @ b)", {"a=f32[512,64]", "b=f32[64,512]"}) == "gemm_fma");
  CHECK(cut_of("y = sum(x, 1) + 1; z = sum(x, 1) * 2", {"x=f32[4096,4096]"}) == "reduce");
  CHECK(cut_of("a = mean(x, 1); b = var(x, 1); c = var(x, 1)", {"x=f32[4096,4096]"}) == "reduce");
}

TEST_CASE("neighbouring holes in the workspace serve a larger temporary") {
  // Two temporaries of 1 KiB are free again when one of 2 KiB is made, and 256 bytes live through it all.
  const Signature signature = signature_from(
      "_a = cumsum(x); _b = cumsum(z); _s = max(_a[::-1] * _b); _c = cumsum(w * _s); y = _c[::-1] * _c",
      {"x=f32[256]", "z=f32[256]", "w=f32[512]"});
  CHECK(program_for(signature, target_for(90)).workspace_bytes == 2048 + 256);
}

}  // namespace
}  // namespace kiln::test
