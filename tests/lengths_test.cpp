// What every operation on segments does with lengths that are bad, absent or very many.
#include <limits>

#include "tests/support/segments.hpp"

namespace kiln::test {
namespace {

constexpr Int kHuge = std::numeric_limits<Int>::max();

// `#` stands for the lengths or the offsets.
const std::vector<std::string>& calls() {
  static const std::vector<std::string> all = {
      "pack_segments(x, max_length=3, #)", "unpack_segments(w, rows=x.shape[0], #)", "segment_sum(x, #)",
      "segment_repeat(w, rows=x.shape[0], #)", "segment_matmul(x, w, #)"};
  return all;
}

std::string spelt(std::string call, bool are_offsets) {
  return call.replace(call.find('#'), 1, are_offsets ? "offsets=n" : "lengths=n");
}

Inputs inputs_for(const Dims& bounds, bool are_offsets, Int rows = 10, Int columns = 8) {
  return {{"x", filled(f16, {rows, columns}, 1)},
          {"w", filled(f16, {std::ssize(bounds) - (are_offsets ? 1 : 0), columns, columns}, 1)},
          {"n", integers_of(i64, bounds)}};
}

struct BadBounds {
  Dims bounds;
  bool are_offsets;
  const char* fault;
};

TEST_CASE("bad lengths and offsets are reported, touch nothing, and leave the context usable") {
  Dims last_is_negative(1100, 0);
  last_is_negative.back() = -1;
  const std::vector<BadBounds> cases = {
      {{2, -1, 3, 0}, false, "negative"},           {{0, 0, 0, -kHuge - 1}, false, "negative"},
      {{4, 4, 3, 0}, false, "more than the rows"},  {{kHuge, kHuge, 2, 1}, false, "more than the rows"},
      {Dims(1100, 1), false, "more than the rows"}, {last_is_negative, false, "negative"},
      {{0, 8, 2, 9, 10}, true, "negative"},         {{-3, 2, 4, 6, 8}, true, "negative"},
      {{0, kHuge, -kHuge - 1, 1, 2}, true, ""},     {{0, 2, 4, 6, 11}, true, "more than the rows"}};
  for (const std::string& call : calls()) {
    for (const auto& [bounds, are_offsets, fault] : cases) {
      const std::string text = spelt(call, are_offsets);
      for (const int candidate : {0, kGeneral}) {
        INFO(text << " of " << to_string(Dims(bounds.begin(), bounds.begin() + 4)));
        run_to_fault("y = " + text, inputs_for(bounds, are_offsets), {.candidate = candidate}, {text, fault});
      }
    }
    run("y = " + spelt(call, false), inputs_for({4, 6, 0, 0}, false));
  }
  check_program("p = pack_segments(x, n, 4)", inputs_for({4, 6}, false), "p", filled(f16, {2, 4, 8}, 1));
}

TEST_CASE("lengths beyond the rows read nothing that lies after them") {
  const Inputs inputs = {{"x", integers_of(i32, {1, 2, 3, 9, 9, 9, 9, 9, 9})},
                         {"n", integers_of(i32, {2, 3, 2})}};
  for (const int candidate : {0, kGeneral}) {
    const Results results =
        run_to_fault("p = reshape(pack_segments(x[:3], n, 3), -1); s = segment_sum(x[:3], n)", inputs,
                     {.candidate = candidate}, {});
    check_close(results.at("p"), integers_of(i32, {1, 2, 0, 3, 0, 0, 0, 0, 0}));
    check_close(results.at("s"), integers_of(i64, {3, 3, 0}));
  }
}

TEST_CASE("bad lengths are reported even where the result is empty") {
  for (const std::string& call : calls()) {
    const std::string text = spelt(call, false);
    run_to_fault("y = " + text, inputs_for({1, 10}, false, 10, 0), {}, {text, "more than the rows"});
    run_to_fault("y = " + text, inputs_for({0, 1}, false, 0), {}, {text, "more than the rows"});
  }
  run_to_fault("p = pack_segments(x, n, 0)", inputs_for({1, 10}, false), {}, {"more than the rows"});
}

TEST_CASE("with no segments every row is spare, and with no rows every segment is empty") {
  const std::vector<std::pair<Dims, Dims>> shapes = {{{0, 3, 8}, {2, 3, 8}},
                                                     {{10, 8}, {0, 8}},
                                                     {{0, 8}, {2, 8}},
                                                     {{10, 8, 8}, {0, 8, 8}},
                                                     {{10, 8}, {0, 8}}};
  for (std::size_t i = 0; i < calls().size(); ++i) {
    const std::string program = "y = " + spelt(calls()[i], false);
    INFO(program);
    check_close(run(program, inputs_for({}, false)).at("y"), filled(f16, shapes[i].first, 0));
    check_close(run("y = " + spelt(calls()[i], true), inputs_for({4}, true)).at("y"),
                filled(f16, shapes[i].first, 0));
    check_close(run(program, inputs_for({0, 0}, false, 0)).at("y"), filled(f16, shapes[i].second, 0));
  }
}

TEST_CASE("an exact pack reports spare rows") {
  const std::string call = "pack_segments(x, max_length=3, exact=True, #)";
  for (const auto& [bounds, are_offsets, fault] : std::vector<BadBounds>{{{4, 5}, false, "less than"},
                                                                         {{}, false, "less than"},
                                                                         {Dims(1100), false, "less than"},
                                                                         {{0, 4, 9}, true, "less than"},
                                                                         {{1, 4, 10}, true, "less than"}}) {
    run_to_fault("y = " + spelt(call, are_offsets), inputs_for(bounds, are_offsets), {},
                 {"pack_segments", fault});
  }
  run("y = " + spelt(call, false), inputs_for({4, 6}, false));
  run("y = " + spelt(call, true), inputs_for({0, 4, 10}, true));
}

TEST_CASE("a mask is true before each length, and reports a negative one") {
  const HostArray expected =
      tabulate(boolean, {3, 16}, [](const Index& i) { return i[1] < Dims{3, 0, 99}[i[0]] ? 1.0 : 0.0; });
  check_program("m = segment_mask(n, 16)", {{"n", integers_of(i64, {3, 0, kHuge})}}, "m", expected);
  check_program("m = segment_mask(offsets=o, max_length=16)", {{"o", integers_of(i32, {2, 5, 5, 40})}}, "m",
                expected);
  check_close(run_to_fault("m = segment_mask(n, 16)", {{"n", integers_of(i64, {3, -1, 16})}}, {},
                           {"segment_mask(n, 16)", "negative"})
                  .at("m"),
              expected);
  run_to_fault("m = segment_mask(offsets=o, max_length=16)", {{"o", integers_of(i32, {2, 5, 4, 40})}}, {},
               {"negative"});
}

// Each count takes another way to the offsets: one block, several, totals first, and blocks that loop.
TEST_CASE("up to millions of segments") {
  std::vector<Int> counts = {1025, 8192, 8193};
  if (has_gpu_or_skip()) counts.insert(counts.end(), {1'000'000, 2'200'000});
  for (const Int count : counts) {
    const Int rows = 2 * count;
    const Dims lengths = spreads(count, rows).front();
    const Dims owners = owners_of(offsets_of(lengths), rows);
    const Results results =
        run("owners = segment_repeat(arange(n.shape[0]), n, rows); counts = segment_sum(owners >= 0, n)\n"
            "first = max(pack_segments(owners, n, 2, -1), 1)",
            {{"n", integers_of(i32, lengths)}, {"rows", rows}});
    check_close(results.at("owners"), integers_of(i64, owners));
    check_close(results.at("counts"), integers_of(i64, lengths));
    check_close(results.at("first"), tabulate(i64, {count}, [&](const Index& i) {
                  return static_cast<double>(lengths[i[0]] > 0 ? i[0] : -1);
                }));
  }
}

}  // namespace
}  // namespace kiln::test
