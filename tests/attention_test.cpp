#include "tests/support/attention.hpp"

#include <cmath>
#include <random>

#include "base/formatted.hpp"
#include "runtime/plan/plan.hpp"

namespace kiln::test {
namespace {

using Keys = AttentionCase::Keys;

// Each of these runs on the portable kernels, and again on Hopper's. The cases of one share their kernels.

void check_dense() {
  for (const bool is_causal : {false, true}) {
    check_attention({.queries = {200, 200}, .keys = {390, 390}, .is_causal = is_causal});
  }
  // The first queries have no key.
  check_attention({.queries = {150, 150}, .keys = {70, 70}, .has_heads_last = true, .is_causal = true});
}

void check_head_sizes() {
  check_attention({.queries = {130}, .keys = {360}, .head_size = 128, .dtype = bf16, .is_causal = true});
  for (const auto& [size, value_size] :
       sample<std::pair<Int, Int>>({{200, 256}, {256, 256}, {72, 40}, {8, 8}, {192, 128}}, 5)) {
    check_attention({.queries = {70}, .keys = {170}, .head_size = size, .value_size = value_size});
  }
}

// Its lengths, window and heads are drawn.
void check_drawn(AttentionCase given) {
  std::mt19937 generator(static_cast<unsigned>(given.layout) + 1);
  const auto below = [&](Int limit) { return static_cast<Int>(generator() % limit); };
  const Int most_queries = given.queries[0];
  for (int round = 0; round < (is_full() ? 12 : 3); ++round) {
    given.key_heads = 1 + below(2);
    given.heads = given.key_heads * (2 + below(2));
    given.window = given.window > 0 ? 1 + below(300) : 0;
    given.page_size = Int{8} << below(6);
    given.has_heads_last = below(2) == 0;
    given.queries = {most_queries, most_queries, most_queries, most_queries};
    if (given.has_ragged_queries) given.queries = {below(4), most_queries, 0, below(most_queries)};
    given.keys = {below(3), 270 + below(200), below(100), 64 * below(4)};
    check_attention(given);
  }
}

void check_ragged() {
  check_drawn({.queries = {140},
               .keys = {},
               .layout = Keys::paged,
               .has_ragged_queries = true,
               .window = 1,
               .has_sinks = true});
  check_drawn({.queries = {140},
               .keys = {},
               .layout = Keys::ragged,
               .has_ragged_queries = true,
               .has_offsets = true,
               .is_causal = true});
}

void check_formulas() {
  const HostArray slopes = vector_of(f32, {0.01, 0.2});
  // Some pairs of tiles are empty, some whole, and some neither.
  const HostArray document =
      tabulate(i32, {2, 420}, [](const Index& i) { return i[1] < 270 - (i[0] * 200) ? 0 : 1; });
  check_attention({.queries = {300, 300},
                   .keys = {420, 420},
                   .keywords = "score=lambda s, b, h, i, j: c * tanh(s / c) - a[h] * abs(i - j), "
                               "mask=lambda b, h, i, j: d[b, i] == d[b][j]",
                   .tables = {{"c", Scalar(0.5)}, {"a", slopes}, {"d", document}},
                   .score = [&](double s, Int b, Int h, Int i, Int j) {
                     if (element(document, {b, i}) != element(document, {b, j})) return -HUGE_VAL;
                     return (0.5 * std::tanh(s / 0.5)) -
                            (slopes.at(h).real() * static_cast<double>(std::abs(i - j)));
                   }});
}

// Scores this small would lose all their digits to a tanh that is only near in absolute terms.
TEST_CASE("a soft cap far above the scores leaves them as they are") {
  check_attention({.queries = {70},
                   .keys = {90},
                   .keywords = "score=lambda s, b, h, i, j: c * tanh(s / c)",
                   .tables = {{"c", Scalar(1e7)}},
                   .score = [](double s, Int, Int, Int, Int) { return s; }});
}

TEST_CASE("attention on dense operands") { check_dense(); }
TEST_CASE("attention on heads of several sizes") { check_head_sizes(); }
TEST_CASE("attention on ragged and paged sequences") { check_ragged(); }
TEST_CASE("attention with a score and a mask") { check_formulas(); }

TEST_CASE("Hopper's attention", "[hopper]") {
  if (!emulates_hopper() && !skip("on a card, the other cases run these kernels")) return;
  check_dense();
  check_head_sizes();
  check_ragged();
  check_formulas();
}

TEST_CASE("decoding, over caches of halves and of fp8") {
  check_drawn(
      {.queries = {2}, .keys = {}, .layout = Keys::with_lengths, .is_causal = true, .has_sinks = true});
  for (const auto& [dtype, cache] :
       sample<std::pair<DType, DType>>({{bf16, f8e4m3}, {f16, f8e4m3}, {f16, f8e5m2}}, 3)) {
    check_drawn({.queries = {1},
                 .keys = {},
                 .head_size = 80,
                 .dtype = dtype,
                 .cache_dtype = cache,
                 .layout = Keys::paged});
  }
  check_attention({.queries = {1}, .keys = {20000}, .heads = 4, .head_size = 16});
}

TEST_CASE("attention on any dtype and size of head") {
  check_attention({.queries = {5, 5},
                   .keys = {40, 3},
                   .head_size = 7,
                   .value_size = 300,
                   .dtype = f32,
                   .layout = Keys::paged,
                   .page_size = 3});
  check_attention({.queries = {3}, .keys = {70}, .head_size = 5, .dtype = f64, .window = 40});
  check_attention({.queries = {3}, .keys = {0}, .head_size = 5, .dtype = f64, .window = 40});
}

TEST_CASE("scales of any sign, and scores that mask by being huge") {
  for (const double scale : {0.0, -0.25, 8.0}) {
    check_attention({.queries = {3},
                     .keys = {100},
                     .is_causal = true,
                     .keywords = "scale=c",
                     .tables = {{"c", Scalar(scale)}},
                     .score = [&](double s, Int, Int, Int, Int) { return s * 8 * scale; }});
  }
  check_attention({.queries = {3},
                   .keys = {200},
                   .keywords = "score=lambda s, b, h, i, j: where(j < 150, -1e30, s)",
                   .score = [](double s, Int, Int, Int, Int j) { return j < 150 ? -1e30 : s; }});
}

void check_faults() {
  const AttentionCall good({.queries = {70, 70}, .keys = {100, 90}, .layout = Keys::paged});
  const auto check = [&](const char* name, Int place, Int value, const char* message) {
    AttentionCall call = good;
    call.argument(name).set_integer(place, value);
    for (const int candidate : {0, kGeneral}) {
      const HostArray o =
          run_to_fault("o = " + call.text + ")", call.inputs, {.candidate = candidate}, {message}).at("o");
      // The other sequence is unharmed.
      for (Int i = o.size() / 2; i < o.size(); i += 97) CHECK(std::abs(o.at(i) - good.output.at(i)) < 2e-3);
    }
  };
  check("n", 0, -1, "negative");
  check("t", 1, -1, "a page is out of range");
  check("t", 2, 14, "a page is out of range");
  AttentionCall call({.queries = {70}, .keys = {100}, .layout = Keys::with_lengths});
  call.argument("n").set_integer(0, 104);
  run_to_fault("o = " + call.text + ")", call.inputs, {}, {"beyond the room for keys"});
}

TEST_CASE("a bad length or page is a fault") { check_faults(); }

TEST_CASE("a bad length or page is a fault on Hopper", "[hopper]") {
  if (emulates_hopper() || skip("on a card, the other case runs these kernels")) check_faults();
}

TEST_CASE("a formula's index must be in range only for keys that a query sees") {
  const HostArray bias = random(f32, {20});
  AttentionCase given = {
      .queries = {4},
      .keys = {90},
      .window = 20,
      .keywords = "score=lambda s, b, h, i, j: s + r[i - j]",
      .tables = {{"r", bias}},
      .score = [&](double s, Int, Int, Int i, Int j) { return s + bias.at((i - j) % 20).real(); }};
  check_attention(given);
  given.window = 21;
  const AttentionCall call(given);
  run_to_fault("o, l = " + call.text + ", return_lse=True)", call.inputs, {}, {"an index is out of range"});
}

TEST_CASE("rows that only fill a tile report no index") {
  const HostArray ones = filled(f16, {1, 1, 1, 8}, 1);
  check_program("o = attention(q, q, q, score=lambda s, b, h, i, j: r[cast(1 / s, i32)])",
                {{"q", ones}, {"r", filled(f32, {1}, 2)}}, "o", ones);
}

TEST_CASE("a computed table, or computed sinks, are not rounded to halves") {
  const Inputs inputs = {{"q", filled(f16, {1, 1, 1, 4}, 0)}, {"x", filled(f16, {1}, 2048)}};
  check_program(
      "_t = x * 100; _o, l = attention(q, q, q, score=lambda s, b, h, i, j: _t[j], return_lse=True)", inputs,
      "l", filled(f32, {1, 1, 1}, 204800));
  check_program("_o, l = attention(q, q, q, sinks=x + 0.75, return_lse=True)", inputs, "l",
                filled(f32, {1, 1, 1}, 2048.75));
}

TEST_CASE("a mask within a window takes workspace in proportion to the window") {
  check_attention({.queries = {2},
                   .keys = {900},
                   .window = 500,
                   .keywords = "mask=lambda b, h, i, j: j // 100 % 3 == 0",
                   .score = [](double s, Int, Int, Int, Int j) { return j / 100 % 3 == 0 ? s : -HUGE_VAL; }});
  const Signature signature =
      signature_from("o = attention(q, q, q, window=1024, mask=lambda b, h, i, j: (j + h) % 4 > 0)",
                     {"q=bf16[1,32,1048576,128]"});
  CHECK(plan(signature, target_for(90)).workspace_bytes < 16 << 20);
}

TEST_CASE("pointwise work on either result is attention's epilogue") {
  const std::vector<std::string> arguments = {"q=bf16[2,8,999,64]", "k=bf16[2,2,999,64]",
                                              "g=bf16[2,8,999,64]"};
  for (const char* program :
       {"y = attention(q, k, k) * sigmoid(g)", "o, l = attention(q, k, k, return_lse=True)",
        "_o, _l = attention(q, k, k, return_lse=True); l = _l * 2; o = _o + g",
        "y = permute(attention(q, k, k), (0, 2, 1, 3))",
        "y = reshape(permute(attention(q, k, k), (0, 2, 1, 3)), (2, 999, -1))"}) {
    INFO(program);
    CHECK(cut_of(program, arguments) == "attention_wgmma");
  }
  AttentionCall call({.queries = {5}, .keys = {30}});
  check_program("y = 2 * permute(" + call.text + "), (0, 2, 1, 3))", call.inputs, "y",
                tabulate(f16, {1, 5, 2, 64},
                         [&](const Index& i) { return 2.0 * element(call.output, {0, i[2], i[1], i[3]}); }),
                {1, 2e-3});
  check_program("q[:] = " + call.text + ")", call.inputs, "q", call.output, tolerance_of_attention(f16));
}

TEST_CASE("lengths from 1 to 32,768 take at most six kernels") {
  for (const bool is_decoding : {false, true}) {
    std::set<std::string> sources;
    for (Int length = 1; length <= 32768; length += 1 + (length / 9)) {
      const Signature signature = signature_from("o = attention(q, k, k, causal=True)",
                                                 {formatted("q=bf16[1,32,{},128]", is_decoding ? 1 : length),
                                                  formatted("k=bf16[1,8,{},128]", length)});
      for (const Candidate& step : plan(signature, target_for(90)).steps) {
        for (const Launch& launch : step.launches) sources.insert(render(launch.kernel));
      }
    }
    CHECK(sources.size() <= 6);
  }
}

TEST_CASE("attention refuses what it cannot mean") {
  const std::vector<std::string> arguments = {"q=f16[2,4,5,8]", "k=f16[2,2,7,8]", "n=i32[2]", "x=f32[4,7]"};
  const std::vector<std::tuple<std::string, ErrorCode, std::string>> cases = {
      {"q[0], k, k", ErrorCode::shape, "q must be"},
      {"q, k[..., :4], k", ErrorCode::shape, "8 and 4"},
      {"q[:, :3], k, k", ErrorCode::shape, "not a multiple"},
      {"q, k, k[:, :, :6]", ErrorCode::shape, "only in their last axis"},
      {"cast(q, i32), k, k", ErrorCode::dtype, "must be real"},
      {"q, k, k, return_lse=True", ErrorCode::dtype, "a tuple of 2"},
      {"q, k, k, window=0", ErrorCode::argument, "1 or more"},
      {"q, k, k, lengths=n[:1]", ErrorCode::shape, "2 sequences"},
      {"q, k, k, pages=x", ErrorCode::dtype, "i32 or i64"},
      {"q, k, k, sinks=x[0]", ErrorCode::shape, "4 heads"},
      {"q, k, k, mask=x > 0", ErrorCode::dtype, "must be a lambda"},
      {"q, k, k, mask=lambda i, j: i > j", ErrorCode::argument, "lambda b, h, i, j"},
      {"q, k, k, mask=lambda b, h, i, j: i - j", ErrorCode::dtype, "must give a bool"},
      {"q, k, k, score=lambda s, b, h, i, j: s + x", ErrorCode::shape, "one value"},
      {"q, k, k, score=lambda s, b, h, i, j: s + x[h]", ErrorCode::shape, "1 of its 2 indices"},
      {"q, k, k, score=lambda s, b, h, i, j: x[h, :]", ErrorCode::dtype, "one integer"},
      {"q, k, k, score=lambda s, b, h, i, j: sum(s * x)", ErrorCode::argument, "pointwise"},
      {"q, k, k, scale=lambda s: s", ErrorCode::dtype, "not a tensor"},
      {"q, k, k, score=(lambda s: s)", ErrorCode::syntax, "a lambda can only be"}};
  for (const auto& [text, code, message] : cases) {
    INFO(text);
    check_error([&, &text = text] { cut_of("o = attention(" + text + ")", arguments); }, code, {message});
  }
}

TEST_CASE("attention in C++") {
  const HostArray bias = random(f32, {2, 43});
  AttentionCall call({.queries = {3},
                      .keys = {40},
                      .head_size = 4,
                      .dtype = f32,
                      .layout = Keys::with_lengths,
                      .is_causal = true,
                      .score = [&](double s, Int, Int h, Int i, Int j) {
                        return (i + j) % 3 == 0 ? -HUGE_VAL : (s / 2) + element(bias, {h, j}).real();
                      }});
  const auto tensor = [&](const char* name) { return to_device(runtime(), call.argument(name)); };
  const Expr halved = to_device(runtime(), bias) / 2;
  const AttentionOptions options = {
      .causal = true,
      .score = [&](const Expr& s, const Expr&, const Expr& h, const Expr&,
                   const Expr& j) { return (s / 2) + (2 * take(take(halved, h), j)); },
      .mask = [](const Expr&, const Expr&, const Expr& i, const Expr& j) { return (i + j) % 3 != 0; },
      .lengths = tensor("n")};
  check_close(to_host(runtime(), runtime().eval(attention(tensor("q"), tensor("k"), tensor("v"), options))),
              call.output, tolerance_of_attention(f32));
}

}  // namespace
}  // namespace kiln::test
