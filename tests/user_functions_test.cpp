// An application's own pointwise functions.
#include "runtime/api/operation_state.hpp"
#include "runtime/plan/plan.hpp"
#include "tests/support/harness.hpp"
#include "tests/support/user_code.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

UserFunction unary(const std::string& name, const std::string& body) {
  return {.name = name, .source = {"", "template <class T> __device__ T " + name + "(T x) { " + body + " }"}};
}

HostArray result_of(Runtime& runtime, const std::string& program, const HostArray& x) {
  return to_host(runtime, runtime.run(program, {{"x", to_device(runtime, x)}}).at("y"));
}

int launches_of(const std::string& program) {
  const Operation operation = runtime().prepare(signature_from(program, {"x=f16[16,16]"}));
  return detail::OperationState::of(operation).executable.kernel_count();
}

TEST_CASE("a function fuses into every kind of kernel") {
  runtime().define(mix());
  const HostArray x = tabulate(
      f16, {16, 16}, [](const Index& at) { return Number(static_cast<double>((at[0] + 2 * at[1]) % 3)); });
  const std::vector<std::pair<std::string, std::string>> pairs = {
      {"y = mix(x, x.T)", "y = x * 2 + x.T"},
      {"y = sum(mix(x, 1), 1)", "y = sum(x * 2 + 1, 1)"},
      {"y = mix(x, max(x, 1, keepdims=True))", "y = x * 2 + max(x, 1, keepdims=True)"},
      {"y = mix(x @ x, x[0])", "y = x @ x * 2 + x[0]"}};
  for (const auto& [own, plain] : pairs) {
    INFO(own);
    check_close(result_of(runtime(), own, x), result_of(runtime(), plain, x));
    CHECK(launches_of(own) == launches_of(plain));
  }
  const Tensor v = to_device(runtime(), vector_of(f32, {1, 2}));
  check_close(to_host(runtime(), runtime().eval(call("mix", {v, 0.5}))), vector_of(f32, {2.5, 4.5}));
}

TEST_CASE("a function's operands are all promoted to one type") {
  Runtime own(settings());
  own.define(UserFunction{
      .name = "width",
      .arity = 4,
      .source = {"", "template <class T> __device__ T width(T, T, T, T w) { return T(sizeof(T) * 10 + w); }"},
      .takes_integers = true});
  own.define(unary("halve", "return x / 2;"));
  const HostArray x = integers_of(i16, {1, 3});
  check_close(result_of(own, "y = width(x, x, 7, 2)", x), integers_of(i16, {22, 22}));
  check_close(result_of(own, "y = width(x, cast(x, f64), x, x)", x), vector_of(f64, {81, 83}));
  check_close(result_of(own, "y = width(x, x, 0.5, cast(x, u8))", x), vector_of(f32, {41, 43}));
  check_close(result_of(own, "y = halve(x)", x), vector_of(f32, {0.5, 1.5}));
  check_error([&] { result_of(own, "y = width(x)", x); }, ErrorCode::argument, {"width", "missing"});
  check_error([&] { result_of(own, "y = halve(x=x)", x); }, ErrorCode::argument, {"in order"});
}

TEST_CASE("a function of eight large operands is cut to fit") {
  Signature signature = signature_from("", {"x=f32[500]"});
  signature.user_code = {UserFunction{"f", 8, {"", "// It is never compiled."}}};
  std::string operands;
  for (int operand = 0; operand < 8; ++operand) {
    operands += operand > 0 ? ", 0" : "0";
    for (int i = 0; i < 20; ++i) operands += " + x[" + std::to_string((20 * operand) + i) + "]";
  }
  signature.program = "y = f(" + operands + ")";
  CHECK(plan(signature, target_for(90)).kernels().size() > 1);
}

TEST_CASE("a function may have a built-in's name, and leaves operators and composites as they were") {
  Runtime own(settings());
  own.define(unary("exp", "return x + 100;"));
  own.define(UserFunction{
      "pow", 2, {"reduce.cuh", "template <class T> __device__ T pow(T x, T y) { return x - y; }"}});
  const HostArray x = vector_of(f16, {3, 3});
  check_close(result_of(own, "y = exp(x) + softmax(x)", x), vector_of(f16, {103.5, 103.5}));
  check_close(result_of(own, "y = sum(pow(x, 2) + x ** 2)", x), filled(f16, {}, 20));
  check_close(result_of(own, "y = sum(exp(x - max(x)))", x), filled(f16, {}, 200));
}

TEST_CASE("an edit of the source or of a header misses the cache, and an operation keeps what it had") {
  const TemporaryFolder folder;
  Settings chosen = with_cache_in(folder.path());
  Runtime own(chosen);
  const HostArray x = vector_of(f32, {1});
  UserFunction edited = mix("3");
  edited.source.text.replace(edited.source.text.find("+ y"), 1, "-");
  own.define(mix());
  const Operation first = own.prepare(signature_from("x = mix(x, x)", {"x=f32[1]"}));
  const std::vector<std::tuple<UserFunction, double, Int>> steps = {
      {mix(), 3, 1}, {mix("3"), 4, 2}, {edited, 2, 3}, {mix(), 3, 3}};
  for (const auto& [function, expected, compiled] : steps) {
    own.define(function);
    check_close(result_of(own, "y = mix(x, x)", x), vector_of(f32, {expected}));
    CHECK(own.counters().compiled == compiled);
  }
  own.define(edited);
  const Tensor v = to_device(own, x);
  first.launch({v});
  check_close(to_host(own, v), vector_of(f32, {3}));

  chosen.strict = true;
  Runtime strict(chosen);
  strict.define(mix("3"));
  check_close(result_of(strict, "y = mix(x, x)", x), vector_of(f32, {4}));
  strict.define(mix("4"));
  check_error([&] { result_of(strict, "y = mix(x, x)", x); }, ErrorCode::no_compiler,
              {"mix was cached with another source"});
}

TEST_CASE("a function's names, macros and files reach no other, nor Kiln's own") {
  Runtime own(settings());
  const auto define = [&](const std::string& name, const std::string& before, const std::string& body) {
    UserFunction function = unary(name, body);
    function.source = {"same.cu",
                       before + "\n#include \"same.cuh\" /* It goes\non. */\n" + function.source.text};
    function.headers = {{"same.cuh", "#pragma once\n__device__ inline int one() { return 1; }"}};
    own.define(function);
  };
  define("floor", "#define exp(v) 0\n#define N 7\n#ifndef K\n#define K 2\n#endif",
         "return x * K * one() + N;");
  define("down", "\xef\xbb\xbf#ifndef K\n#define K 3\n#endif\n#if 0\n#include <cmath>\n#endif",
         "return floor(x) * K * one() + T(sin(1.0) > 0.5);");
  const HostArray x = vector_of(f32, {1.5});
  check_close(result_of(own, "y = floor(x) + 100 * down(x) + exp(x - x) + sin(x - x)", x),
              vector_of(f32, {411}));
  for (const std::string include :
       {"#include </etc/hostname>", "#include \"../same.cuh\"", "#define P \"same.cuh\"\n#include P"}) {
    define("down", include, "return x;");
    check_error([&] { result_of(own, "y = down(x)", x); }, ErrorCode::compile, {"same.cu", "header"});
  }
}

TEST_CASE("a C++ expression keeps its meaning beside a function of a built-in's name") {
  Runtime own(settings());
  own.define(UserFunction{"add", 2, {"", "template <class T> __device__ T add(T x, T y) { return x * y; }"}});
  own.define(unary("sum", "return -x;"));
  const Tensor x = to_device(own, vector_of(f32, {3, 4}));
  check_close(to_host(own, own.eval(sum(x + call("add", {x, x})))), filled(f32, {}, 32));
  check_close(result_of(own, "y = _sum(sum(x))", vector_of(f32, {3, 4})), filled(f32, {}, -7));
}

TEST_CASE("a workload that a runtime preloads may call that runtime's definitions") {
  Runtime own(settings());
  own.define(unary("gelu", "return x + 5;"));
  own.preload(Resource::in_memory(
      R"json({"version": 1, "ops": [{"program": "y = gelu(x)", "args": {"x": "f32[1]"}}]})json"));
  const Int missed = own.counters().missed;
  check_close(result_of(own, "y = gelu(x)", vector_of(f32, {1})), vector_of(f32, {6}));
  CHECK(own.counters().missed == missed);
}

TEST_CASE("a function that would narrow its operands does not compile") {
  Runtime own(settings());
  own.define(UserFunction{"single", 1, {"", "__device__ float single(float x) { return x; }"}});
  check_close(result_of(own, "y = single(x)", vector_of(f32, {5})), vector_of(f32, {5}));
  check_error([&] { result_of(own, "y = single(x)", vector_of(f64, {5})); }, ErrorCode::compile,
              {"single in single.cu must return T"});
}

TEST_CASE("names and texts that would leave their place are refused") {
  for (const std::string name :
       {"", "f(x); evil", "a b", "1st", "_hidden", "while", "f32", "kiln", "a::b", "f\n"}) {
    INFO(name);
    check_error([&] { UserCode(UserFunction{name, 1, {"f.cu", "x"}}); }, ErrorCode::name, {"cannot name"});
    check_error([&] { UserCode(UserKernel{name, "", {"f.cu", "x"}}); }, ErrorCode::name, {"cannot name"});
    check_error([&] { UserCode(UserKernel{"k", "", {"f.cu", "x"}, {}, {name}}); }, ErrorCode::name,
                {"cannot name"});
    check_error([&] { call(name, {1}); }, ErrorCode::name, {"cannot name"});
  }
  for (const std::string file : {"a\"b", "a>b", "../a", "/a", "a//b", "a\nb", "a b", "prelude/math.cuh"}) {
    INFO(file);
    check_error([&] { UserCode(UserFunction{"f", 1, {file, "x"}}); }, ErrorCode::name, {"'f'"});
    check_error([&] { UserCode(UserFunction{"f", 1, {"f.cu", "x"}, {{file, ""}}}); }, ErrorCode::name,
                {"'f'"});
  }
  for (const std::string arguments :
       {"i32 n) {} void evil(", "i32 n = 1", "i32** p", "i32", "i32 n,", "i32& n"}) {
    INFO(arguments);
    check_error([&] { UserCode(UserKernel{"k", arguments, {"", "x"}}); }, ErrorCode::syntax);
  }
  const auto of_text = [](const std::string& text) { UserCode(UserFunction{"f", 1, {"", text}}); };
  for (const std::string& text : {std::string("\na\0b", 4), std::string("\n\xff"), std::string("\n\xc0\x80"),
                                  std::string("\n\xed\xa0\x80")}) {
    check_error([&] { of_text(text); }, ErrorCode::argument, {"f.cu(2)", "UTF-8"});
  }
  CHECK_NOTHROW(of_text("// \u00b5s \u2264 \U0001f525"));
  check_error([&] { of_text(" \n"); }, ErrorCode::argument, {"no text"});
  check_error([] { UserCode(UserFunction{"f", 9, {"", "x"}}); }, ErrorCode::limit, {"1 to 8"});
  check_error([] { UserCode(UserFunction{"f", 1, {"a", "x"}, {{"a", "y"}}}); }, ErrorCode::name,
              {"two files"});
  check_error([] { UserCode(UserKernel{"k", "float* x", {"", "x"}}); }, ErrorCode::dtype, {"float", "f32"});
  check_error([] { UserCode(UserKernel{"k", "i32 n, i64 n", {"", "x"}}); }, ErrorCode::name, {"twice"});
  check_error([] { UserCode(UserKernel{"k", "i32 grid", {"", "x"}}); }, ErrorCode::name, {"every launch"});
}

}  // namespace
}  // namespace kiln::test
