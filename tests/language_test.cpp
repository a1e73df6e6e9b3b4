// What lowering decides with no kernel run: dtypes, shapes and errors.
#include "runtime/lowering/lower.hpp"
#include "runtime/plan/plan.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

std::string type_of(const std::string& expression, const std::vector<std::string>& arguments) {
  const Program program = lower(signature_from("y = " + expression, arguments));
  const Buffer& output = program.buffers[program.outputs.at(0)];
  return to_string(output.dtype, output.layout.shape);
}

TEST_CASE("tensors promote as in PyTorch") {
  const std::vector<std::array<std::string, 3>> rows = {
      {"bool", "u8", "u8"},         {"i8", "u8", "i16"},       {"u8", "i32", "i32"},
      {"i32", "i64", "i64"},        {"i64", "f16", "f16"},     {"f16", "bf16", "f32"},
      {"bf16", "f32", "f32"},       {"f32", "f64", "f64"},     {"f16", "c64", "c64"},
      {"f64", "c64", "c128"},       {"i64", "c64", "c64"},     {"c64", "c128", "c128"},
      {"f8e4m3", "f8e4m3", "bf16"}, {"f8e5m2", "i64", "bf16"}, {"f8e4m3", "f16", "f32"}};
  for (const auto& [x, y, promoted] : rows) {
    CHECK(type_of("a * b", {"a=" + x + "[2]", "b=" + y + "[]"}) == promoted + "[2]");
    CHECK(type_of("b * a", {"a=" + x + "[2]", "b=" + y + "[]"}) == promoted + "[2]");
  }
}

TEST_CASE("scalars raise a kind and never widen within it") {
  CHECK(type_of("x * 1e300 + s", {"x=f16[]", "s=0.5"}) == "f16[]");
  CHECK(type_of("x + 1000", {"x=i8[]"}) == "i8[]");
  CHECK(type_of("x + 1", {"x=bool[]"}) == "i64[]");
  CHECK(type_of("x * 0.5", {"x=i64[]"}) == "f32[]");
  CHECK(type_of("x * 1j", {"x=bf16[]"}) == "c64[]");
  CHECK(type_of("x * 1j", {"x=f64[]"}) == "c128[]");
  CHECK(type_of("x / x", {"x=i64[]"}) == "f32[]");
  CHECK(type_of("exp(x)", {"x=u8[]"}) == "f32[]");
  CHECK(type_of("x * exp(1 / 3)", {"x=f16[]"}) == "f16[]");
  CHECK(type_of("inf", {}) == "f32[]");
  CHECK(type_of("sum(x)", {"x=bool[3]"}) == "i64[]");
  CHECK(type_of("mean(x)", {"x=i32[3]"}) == "f32[]");
}

TEST_CASE("some functions give another dtype than their operands'") {
  const std::vector<std::string> arguments = {"h=f16[2]", "z=c128[]", "u=u8[3,1]", "q=f8e5m2[2]", "n=3"};
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"h < u", "bool[3,2]"},
      {"isnan(z)", "bool[]"},
      {"logical_or(z, u)", "bool[3,1]"},
      {"abs(z) + imag(z)", "f64[]"},
      {"real(h)", "f16[2]"},
      {"floor(u) ** 2 << n", "u8[3,1]"},
      {"u ** 0.5", "f32[3,1]"},
      {"u * 10 ** -3", "f32[3,1]"},
      {"clip(u, 0, 0.5)", "f32[3,1]"},
      {"where(u, h, 0.5)", "f16[3,2]"},
      {"where(z, 1.0, 0) * h", "f32[2]"},
      {"where(n > 2, 1.0, 0) * h", "f16[2]"},
      {"q[::-1]", "f8e5m2[2]"},
      {"q * 2", "bf16[2]"},
      {"q @ q", "bf16[]"},
      {"broadcast_to(z, (2 ** n, 1 << n >> 1, n & 6 | 4 ^ ~-2, abs(-n), clip(n, 0, 2)))", "c128[8,4,7,3,2]"},
  };
  for (const auto& [expression, type] : rows) {
    INFO(expression);
    CHECK(type_of(expression, arguments) == type);
  }
}

TEST_CASE("a small literal power is a product or a root") {
  for (const std::string exponent : {"2", "2.0", "3", "0.5", "-0.5", "-1"}) {
    const Plan planned = plan(signature_from("y = x ** " + exponent, {"x=f32[8]"}), target_for(90));
    CHECK(render(planned.steps.at(0).launches.at(0).kernel).find("power") == std::string::npos);
  }
}

TEST_CASE("shapes follow NumPy") {
  const std::vector<std::string> arguments = {"x=f32[2,3,4]", "v=f32[4]", "n=2"};
  CHECK(type_of("x[..., None, 1]", arguments) == "f32[2,3,1]");
  CHECK(type_of("x[-1, ::-2].T", arguments) == "f32[4,2]");
  CHECK(type_of("x[:, n:n - 1]", arguments) == "f32[2,0,4]");
  CHECK(type_of("x[..., :x.shape[-1] // n]", arguments) == "f32[2,3,2]");
  CHECK(type_of("reshape(x.T, (n * 3, -1))", arguments) == "f32[6,4]");
  CHECK(type_of("broadcast_to(v, x.shape)", arguments) == "f32[2,3,4]");
  CHECK(type_of("sum(x, axis=(0, -1), keepdims=True)", arguments) == "f32[1,3,1]");
  CHECK(type_of("sum(x, ())", arguments) == "f32[2,3,4]");
  CHECK(type_of("x @ v", arguments) == "f32[2,3]");
  CHECK(type_of("v @ permute(x, (0, 2, 1))", arguments) == "f32[2,3]");
  CHECK(type_of("v @ v", arguments) == "f32[]");
  CHECK(type_of("(x +  # a comment\n v)", arguments) == "f32[2,3,4]");
  CHECK(type_of("sum + inf", {"sum=i8[1]", "inf=i8[5]"}) == "i8[5]");
}

TEST_CASE("Python's other spellings work") {
  const std::vector<std::string> arguments = {"x=f32[2,3,4]", "np=f32[5]"};
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"arange(0xFF + 0X1e + 0b11 + 0o17 + 1_000 + 0x_f_f)", "i64[1558]"},
      {"x * 1_0.5e1_0 * 2J", "c64[2,3,4]"},
      {"x[0] + \\\n x[1] + \\\r\n 1", "f32[3,4]"},
      {"sum(x, axis=[0, 1])", "f32[4]"},
      {"permute(x, [2, 0, 1,])", "f32[4,2,3]"},
      {"reshape(x, x.shape[:-1] + (2, -1))", "f32[2,3,2,2]"},
      {"reshape(x, (-1, *x.shape[:0:-1]))", "f32[2,4,3]"},
      {"reshape(x, [*x.shape[1:], x.shape[:1][0]])", "f32[3,4,2]"},
      {"np.T", "f32[5]"},
      {"1; (_a, _b) = x, 2; [_c, _d] = x.shape[1:]; _e, = _d,; y = _a[:_b, :_c - 1, _e - 1]", "f32[2,2]"},
  };
  for (const auto& [expression, type] : rows) {
    INFO(expression);
    CHECK(type_of(expression, arguments) == type);
  }
  CHECK(lower({"\xef\xbb\xbfy = 1\r\n"}).outputs.size() == 1);
  CHECK(lower({"y = 1  # One\rz = 2\r"}).outputs.size() == 2);
}

TEST_CASE("what other libraries spell otherwise is refused with what to write") {
  const std::vector<std::pair<std::string, std::string>> rows = {
      {"y = x.sum(1)", "no methods; write sum(x, ...)"},
      {"y = (x + 1).clamp(0)", "write clip(x, min, max)"},
      {"y = x.astype(f16)", "write cast(x, dtype)"},
      {"y = x.real", "write real(x)"},
      {"y = np.sum(x)", "no modules; write sum(...)"},
      {"y = torch.nn.functional.gelu(x)", "no modules; write gelu(...)"},
      {"y = x * np.inf", "write inf"},
      {"y = x[np.newaxis]", "write None"},
      {"y = cast(x, torch.float16)", "write float16"},
      {"y = sum(x, dim=0)", "write axis="},
      {"y = var(x, ddof=1)", "write correction="},
      {"y = clamp(x, 0, 1)", "write clip(x, min, max)"},
      {"y = x / len(x)", "write x.shape[0]"},
      {"y = max(x, x)", "write maximum(x, y)"},
      {"y = min(x, 0.5)", "write minimum(x, y)"},
      {"y = x[:max(2, 1)]", "write maximum(x, y)"},
      {"y = x − 1", "unexpected '−', which is not ASCII; write -"},
      {"y = x\u00a0+ 1", "write a plain space"},
      {"y = x * α", "unexpected 'α', which is not ASCII"},
      {"y = x \xe2", "unexpected byte 0xe2"},
      {"y = (x > 0) && (x < 1)", "write (a < b) & (c < d)"},
      {"return x", "write an assignment"},
      {"y = z = x", "do not chain"},
      {"y = x[[0, 1]]", "a list cannot be an index"},
      {"y = x[:, [0]]", "a list cannot be an index"},
      {"y = x + \\ \n 1", "the last character of its line"},
      {"y = 1__0", "not a number"},
      {"y = 1_", "not a number"},
      {"y = 0x", "not a number"},
      {"y = 0b12", "not a number"},
  };
  for (const auto& [program, advice] : rows) {
    INFO(program);
    CHECK_THROWS_AS(lower(signature_from(program, {"x=f32[2,3]"})), Error);
    try {
      lower(signature_from(program, {"x=f32[2,3]"}));
    } catch (const Error& error) {
      check_contains(error.what(), advice);
    }
  }
}

TEST_CASE("an error marks its place and names its operands") {
  check_error([] { lower(signature_from("_t = a\ny = exp(_t + b)", {"a=f16[2,3]", "b=f32[4]"})); },
              ErrorCode::shape,
              {"line 2, column 9: shapes [2,3] and [4] do not broadcast ('_t' is f16[2,3], 'b' is f32[4])\n"
               "  y = exp(_t + b)\n"
               "          ^^^^^^"});
}

TEST_CASE("bad programs are refused") {
  using enum ErrorCode;
  const std::vector<std::tuple<std::string, ErrorCode, std::string>> rows = {
      {"", syntax, "expected a statement"},
      {"x + 1", syntax, "expected '='"},
      {"y = x +", syntax, "column 8"},
      {"y = (x", syntax, "')'"},
      {"y = x x", syntax, "end of the statement"},
      {"y = x *** 2", syntax, "'*'"},
      {"y = 0 < x < 1", syntax, "do not chain"},
      {"y = x > 0 & x < 1", syntax, "do not chain"},
      {"y = b and b", syntax, "logical_and"},
      {"y = exp(b or b)", syntax, "logical_or"},
      {"y = not (b)", syntax, "logical_not"},
      {"y = x if b else 0", syntax, "where("},
      {"x <= 1", syntax, "expected '='"},
      {"x, i += 1, 2", syntax, "expected '='"},
      {"u, v = x", argument, "tuple of 2"},
      {"u, v = x, x, x", argument, "tuple of 2"},
      {"y = z < 1", dtype, "less does not take c64"},
      {"y = x & 1", dtype, "f32"},
      {"y = i ** -2", dtype, "negative power"},
      {"y = where(b, x)", argument, "where(condition, x, y) is missing 'y'"},
      {"y = x[]", syntax, "an index"},
      {"y = 1.2.3", syntax, "not a number"},
      {"y = 99999999999999999999", syntax, "i64"},
      {"y = x $ 1", syntax, "'$'"},
      {"y = 'a", syntax, "not closed"},
      {"exp(x) = 1", syntax, "name to assign"},
      {"y = " + std::string(257, '(') + "x", limit, "nested more than 256"},
      {"y = " + std::string(257, '~') + "i", limit, "nested more than 256"},
      {"y = q", name, "'q'"},
      {"q[0] = 1", name, "'q'"},
      {"y = frob(x)", name, "'frob'"},
      {"y = x(x)", name, "cannot be called"},
      {"y = x.size", name, "'size'"},
      {"y = exp(x, x)", argument, "2 arguments"},
      {"y = sum(x, dim=0)", argument, "'dim'"},
      {"y = sum(x, 0, axis=1)", argument, "twice"},
      {"y = cast(x)", argument, "'dtype'"},
      {"s = 1", argument, "only a tensor"},
      {"y = sum(x, 2)", shape, "axis 2"},
      {"y = sum(x, (0, -2))", shape, "twice"},
      {"y = max(x[:0], 0)", shape, "empty"},
      {"y = x @ x", shape, "3 and 2"},
      {"y = x[2]", shape, "index 2"},
      {"y = x[0, 0, 0]", shape, "too many"},
      {"y = x[::0]", shape, "step"},
      {"x[0] = x", shape, "cannot broadcast"},
      {"y = pack_segments(x, i, -1)", shape, "max_length"},
      {"y = x[s]", dtype, "'s' must be an integer"},
      {"y = x[x]", dtype, "an index tensor must hold integers"},
      {"y = x[i > 0]", dtype, "to mask, use where"},
      {"x[i][0] = 1", argument, "in its last subscript"},
      {"x[i][i] = 1", argument, "in its last subscript"},
      {"y = segment_sum(x)", argument, "is missing 'lengths'"},
      {"y = segment_sum(x, i, offsets=i)", argument, "not both"},
      {"y = sum(x, offsets=i)", argument, "no parameter 'offsets'"},
      {"y = segment_sum(x, offsets=i[:0])", shape, "one entry more"},
      {"y = segment_sum(x, i[None])", shape, "must be a vector"},
      {"y = segment_max(i * 1j, i)", dtype, "no order"},
      {"y = segment_mask(i, -1)", shape, "max_length is -1"},
      {"y = segment_repeat(i[1:], i, 4)", shape, "but axis 0 of v has"},
      {"y = unpack_segments(i, i, 4)", shape, "p needs rank 2"},
      {"y = unpack_segments(i[:, None], i, -4)", shape, "rows is -4"},
      {"y = segment_matmul(x, x, i)", shape, "[segments, K, N]"},
      {"q, t = quantize_mx(i, f8e4m3)", dtype, "takes reals"},
      {"q, t = quantize_mx(x, f16)", dtype, "f8e4m3 or f8e5m2"},
      {"q, t = quantize_mx(x, f8e4m3, 5)", shape, "axis 5"},
      {"y = dequantize_mx(x, x)", dtype, "s must be u8"},
      {"y = dequantize_mx(cast(x, f8e5m2), cast(x, u8))", shape, "one scale for each 32"},
      {"i[...] = 0.5", dtype, "cast"},
      {"x[...] = z", dtype, "cast"},
      {"i /= 2", dtype, "cast"},
      {"y = relu(z)", dtype, "'z' is c64[3]"},
      {"y = max(z)", dtype, "order"},
      {"y = -b", dtype, "bool"},
      {"y = cast(x, x)", dtype, "not a dtype"},
      {"y = (x, x)", dtype, "not a tensor"},
      {"y = sum(x, 0, 1)", dtype, "True or False"},
      {"y = pack_segments(x, z, 2)", dtype, "i32 or i64"},
      {"y = pack_segments(i, i, 2, pad=0.5)", dtype, "cast"},
      {"y = matmul(x, x.T, precision='fast')", name, "tf32"},
  };
  for (const auto& row : rows) {
    INFO(std::get<0>(row).substr(0, 80));
    check_error(
        [&] {
          lower(
              signature_from(std::get<0>(row), {"x=f32[2,3]", "i=i32[3]", "z=c64[3]", "b=bool[3]", "s=0.5"}));
        },
        std::get<1>(row), {"line 1", std::get<2>(row)});
  }
}

TEST_CASE("a program may reach each limit, and not pass it") {
  Signature signature = {"y = " + std::string(256, '(') + "1" + std::string(256, ')')};
  signature.program.resize(256 << 10, ' ');
  for (int i = 0; i < 4096; ++i) signature.parameters.push_back({"s" + std::to_string(i), Scalar(i)});
  CHECK(lower(signature).steps.size() == 1);
  check_error([&] { lower({signature.program + " "}); }, ErrorCode::limit, {"262145 bytes", "256 KiB"});
  signature.parameters.push_back({"s4096", Scalar(0)});
  check_error([&] { lower(signature); }, ErrorCode::limit, {"4097 arguments", "limit is 4096"});
}

TEST_CASE("bad signatures are refused") {
  const TensorSpec plain = {f32, {4}};
  check_error([&] { lower({"y = x", {{"x", plain}, {"x", plain}}}); }, ErrorCode::name, {"twice"});
  check_error([&] { lower({"y = 1", {{"a b", plain}}}); }, ErrorCode::name, {"'a b'"});
  check_error([&] { lower({"y = x", {{"x", plain}}, {{"x", "q"}}}); }, ErrorCode::name, {"'q'"});
  check_error([] { lower({"y = x", {{"x", TensorSpec{f32, {4}, {}, 2}}}}); }, ErrorCode::argument,
              {"'x'", "alignment"});
  check_error([] { lower({"x = 1", {{"x", TensorSpec{f32, {4, 4}, {1, 1}}}}}); }, ErrorCode::argument,
              {"overlap"});
}

}  // namespace
}  // namespace kiln::test
