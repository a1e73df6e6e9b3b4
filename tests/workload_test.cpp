#include <cmath>

#include "runtime/ir/steps/program.hpp"
#include "runtime/lowering/lower.hpp"
#include "runtime/workload/fields.hpp"
#include "runtime/workload/sweep.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

std::vector<Signature> signatures_in(const std::string& text) {
  std::vector<Signature> signatures;
  expand(read_workload(text, "w.json"), [&](const Signature& signature) { signatures.push_back(signature); });
  return signatures;
}

TEST_CASE("a workload in format 1 expands") {
  const auto signatures = signatures_in(R"({"version": 1, "ops": [
    {"name": "up", "program": "y = x @ w.T", "args": {"x": "T[M, 2*(M+1)]", "w": "T[8,4]", "n": "M-1"},
     "for": {"T": ["f16", "bf16"], "M": [1, "4..9:4"]}, "fill": "skewed"},
    {"program": "w = x * s", "options": {"dependent_launch": false, "candidate": 1, "fast_math": true, "portable": true},
     "args": {"x": {"dtype": "f32", "shape": [4, "N"], "strides": [1, "N+1"], "align": 4}, "w": "f32[]", "s": 2.0},
     "for": {"N": 4}, "overlaps": [["w", "x"]]}]})");
  REQUIRE(signatures.size() == 7);
  CHECK(Json::parse(op_of(signatures[1]))["args"].dump() == R"({"x":"f16[4,10]","w":"f16[8,4]","n":"3"})");
  CHECK(Json::parse(op_of(signatures[5]))["args"].dump() == R"({"x":"bf16[8,18]","w":"bf16[8,4]","n":"7"})");
  CHECK(Json::parse(op_of(signatures[6])) == Json::parse(R"({"program": "w = x * s",
    "args": {"x": {"dtype": "f32", "shape": [4, 4], "strides": [1, 5], "align": 4}, "w": "f32[]", "s": "2.0"},
    "overlaps": [["w", "x"]],
    "options": {"candidate": 1, "dependent_launch": false, "fast_math": true, "portable": true}})"));
}

TEST_CASE("a signature goes to JSON and back") {
  const std::vector<Scalar> scalars = {
      true, std::numeric_limits<Int>::min(), 0.1, -0.0, 1e300, INFINITY, Number(1e-5, -2e+30), Number(0, 1)};
  for (const Scalar& scalar : scalars) {
    const Signature signature = {
        "a = b * s",
        {{"b", TensorSpec{c64, {2}, {-1}, 8}}, {"a", TensorSpec{c64, {2}}}, {"s", scalar}},
        {{"a", "b", true}}};
    const Signature read = signatures_in(write_workload({{op_of(signature)}})).at(0);
    CHECK(op_of(read) == op_of(signature));
    CHECK(read.overlaps.at(0).same_address);
    const auto& value = std::get<Scalar>(read.parameters.at(2).type);
    CHECK(value.dtype() == scalar.dtype());
    CHECK(value.integer() == scalar.integer());
    CHECK(value.number() == scalar.number());
  }
}

TEST_CASE("a workload as people write it means the same as a clean one") {
  const auto ops_in = [](const std::string& text) {
    std::vector<std::string> ops;
    std::ranges::transform(signatures_in(text), std::back_inserter(ops),
                           [](const Signature& signature) { return op_of(signature); });
    return ops;
  };
  const auto clean = ops_in(R"({"version":1,"ops":[{"program":"y = x","args":{"x":"f16[M,8]","w":"T[]"},
    "for":{"M":[1,"4..8:4"],"T":["f16","bf16"]}}]})");
  REQUIRE(clean.size() == 6);
  for (const std::string dtype : {"float16", "half", "FP16", "torch.float16", "np.float16", " F16 "}) {
    CHECK(ops_in("\xEF\xBB\xBF// A model.\r\n{\"ops\": [ /* one, \r\n op */\r\n"
                 R"({"program": "y = x", "args": {"x": ")" +
                 dtype +
                 R"( [ M , 8 ] ", "w": " T[ ]"}, // Shapes, as "x".)"
                 "\r\n"
                 R"("for": {"M": "1, 4 .. 8 : 4", "T": [")" +
                 dtype +
                 R"(", "torch.bfloat16"]}}], "version": 1})"
                 "\r\n") == clean);
  }
  CHECK(cut_of("y = cast(x, float16)", {"x=f32[2]"}) == "elementwise");
}

TEST_CASE("a stray comma or a misspelling is named with its place and a suggestion") {
  const std::vector<std::pair<std::string, std::string>> rows = {
      {R"({"program": "y = 1"},)", "w.json: line 2, column 21: a stray comma"},
      {R"({"program": "y = 1"}, // One, two.)", "line 2, column 21: a stray comma"},
      {R"({"program": "y = 1",})", "line 2, column 20: a stray comma"},
      {R"({"for": {"M": [1,2,]}})", "line 2, column 19: a stray comma"},
      {R"({"for": {"M": [1,,2]}})", "line 2, column 18: a stray comma"},
      {R"(,{"program": "y = 1"})", "line 2, column 1: a stray comma"},
      {"# Notes", "starts with //"},
      {R"({"program": "y = x", "args": {"x": "f16[2,,3]"}})",
       "op 1 at line 2: argument 'x': '2,,3' has a stray comma"},
      {R"({"program": "y = x", "args": {"x": "f16[2,3,]"}})", "stray comma"},
      {R"({"program": "y = x", "args": {"x": "f16[2,3],"}})", "stray comma"},
      {R"({"program": "y = x", "args": {"x": "3,"}})", "stray comma"},
      {R"({"program": "y = x", "args": {"x": "f16[4,096]"}})", "without commas"},
      {R"({"program": "y = 1", "for": {"M": "1,2,"}})", "variable 'M': '1,2,' has a stray comma"},
      {R"({"program": "y = 1", "agrs": {}})",
       "op 1 at line 2: unknown field 'agrs' in an op (did you mean 'args'?)"},
      {R"({"program": "y = 1", "options": {"fastmath": true}})", "(did you mean 'fast_math'?)"},
      {R"({"program": "y = x", "args": {"x": {"dtype": "f16", "shape": [], "alignment": 4}}})",
       "(did you mean 'align'?)"},
      {R"({"program": "y = x", "args": {"x": "torch.flaot16[2]"}})", "(did you mean 'float16'?)"},
      {R"({"program": "y = x", "args": {"x": "float[2]"}})", "unknown dtype 'float'"},
      {R"({"program": "y = x", "args": {"x": "f16[Rows]"}, "for": {"rows": 1}})",
       "no argument uses the variable 'rows' (did you mean 'Rows'?)"},
      {R"({"program": "y = x", "args": {"x": "f16[rows,Rows]"}, "for": {"rows": 1}})",
       "(did you mean 'rows'?)"},
      {R"({"program": "y = M", "args": {"M": "f16[8]"}, "for": {"M": "1..9"}})",
       "no argument uses the variable 'M'"},
      {R"({"program": "y = 1", "for": {"T": ["bfloat61"]}})", "(did you mean 'bfloat16'?)"},
      {R"x({"program": "y = sofmax(1)"})x",
       "line 1, column 5: unknown function 'sofmax' (did you mean 'softmax'?)"},
      {R"x({"program": "y = sum(1, keepdim=True)"})x", "(did you mean 'keepdims'?)"},
      {R"x({"program": "y = cast(1, bf61)"})x", "(did you mean 'bf16'?)"},
      {R"(], "opps": [)", "unknown field 'opps' in the workload (did you mean 'ops'?)"},
  };
  for (const auto& [op, part] : rows) {
    std::string message = "no error";
    try {
      expand(read_workload("{\"version\": 1, \"ops\": [\r\n" + op + "\r\n]}", "w.json"), lower);
    } catch (const Error& error) {
      message = error.what();
    }
    check_contains(message, part);
  }
}

TEST_CASE("a bad workload is refused") {
  using enum ErrorCode;
  check_error([] { signatures_in("{\"version\": 1,\n\"ops\": [}"); }, syntax, {"line 2"});
  check_error([] { signatures_in(std::string(9999, '[')); }, syntax, {"nested"});
  check_error([] { signatures_in(R"({"ops": []})"); }, argument, {"version"});
  check_error([] { signatures_in(R"({"version": 2, "ops": []})"); }, argument, {"version is 2"});
  check_error([] { signatures_in(R"({"version": 1})"); }, argument, {"'ops'"});
  const std::vector<std::tuple<std::string, ErrorCode, std::string>> rows = {
      {R"("arg": {})", name, "unknown field 'arg'"},
      {R"("args": {"x": 1, "x": 2})", syntax, "twice"},
      {R"("args": {"x": "f17[2]"})", dtype, "argument 'x': unknown dtype 'f17'"},
      {R"("args": {"x": "f16[M]"})", name, "'M'"},
      {R"("args": {"x": "f16[2.5]"})", syntax, "'2.5'"},
      {R"("args": {"x": "f16[2"})", syntax, "']'"},
      {R"("args": {"x": "f16[4294967296*4294967296+3]"})", argument, "overflows"},
      {R"("args": {"x": "f16[4//0]"})", argument, "by zero"},
      {R"("args": {"x": null})", argument, "argument 'x'"},
      {R"("args": {"x": 18446744073709551615})", argument, "out of range"},
      {R"("args": {"x": {"dtype": "f16"}})", argument, "'shape'"},
      {R"("args": {"x": "M[2]"}, "for": {"M": [1]})", dtype, "with M=1"},
      {R"("for": {"M": "9..1"})", syntax, "rising"},
      {R"("for": {"M": []})", argument, "'M'"},
      {R"("for": {"inf": 1})", argument, "'inf'"},
      {R"("args": {"n": "M+N"}, "for": {"M": "1..4000", "N": "1..4000"})", limit, "combinations"},
      {R"("options": {"fast": true})", name, "'fast'"},
      {R"("options": {"exact_shapes": 1})", argument, "'exact_shapes'"},
      {R"("options": {"candidate": 1.5})", argument, "'candidate'"},
      {R"("overlaps": ["a", "b"])", argument, "pairs"},
  };
  for (const auto& row : rows) {
    check_error(
        [&] { signatures_in(R"({"version": 1, "ops": [{"program": "y = 1", )" + std::get<0>(row) + "}]}"); },
        std::get<1>(row), {std::get<2>(row)});
  }
}

}  // namespace
}  // namespace kiln::test
