// Operations that are prepared for ranges of sizes, and graphs.
#include <numeric>

#include "runtime/api/operation_state.hpp"
#include "runtime/api/runtime_state.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

// It has tensor maps on sm_90, a workspace, a window, and arithmetic on an extent.
TEST_CASE("each size of a range has the executable that it would have alone") {
  const Signature signature =
      signature_from("_h = x @ w.T; y = _h - max(_h, 0); cache[at + 1:at + 1 + x.shape[0]] = x",
                     {"x=bf16[1,64]", "w=bf16[64,64]", "cache=bf16[99,64]", "at=0"});
  const SizeRanges ranges = {{"M", 33, 48, {{"x", 0}}}};
  const Operation operation = runtime().prepare_ranges(signature, ranges);
  const auto& state = detail::OperationState::of(operation);
  const Sizes sizes(signature, ranges);
  for (Int number = 0; number < sizes.count(); ++number) {
    const Operation alone = runtime().prepare(sizes[number]);
    CHECK(*state.ranged->table.get(number) == detail::OperationState::of(alone).executable);
    CHECK(operation.workspace_bytes() >= alone.workspace_bytes());
  }
  CHECK(*state.ranged->table.get(0) != state.executable);
}

TEST_CASE("a launch takes its size from its arguments") {
  const Operation operation = runtime().prepare_ranges(signature_from("y = x[1:] * 2", {"x=i32[1]"}),
                                                       {{"M", 1, 3, {{"x", 0, 1, 1}}}});
  const Tensor x = to_device(runtime(), integers_of(i32, {1, 2, 3, 4, 5}));
  const std::vector<Value> arguments = {x.slice(0, 0, 3)};
  CHECK(operation.outputs()[0].spec.shape == Dims{3});
  const Tensor y = runtime().empty(i32, operation.outputs_for(arguments)[0].spec.shape);
  operation.launch({arguments[0], y});
  check_close(to_host(runtime(), y), integers_of(i32, {4, 6}));
  check_error([&] { operation.launch({x, y}); }, ErrorCode::shape, {"extent 5", "M = 1..3"});
  check_error([&] { operation.launch({x.slice(0, 0, 2), y}); }, ErrorCode::shape, {"'y' is i32[2]"});
  check_error([&] { operation.outputs_for({}); }, ErrorCode::argument, {"has 1 arguments"});
}

TEST_CASE("a use that the signature lacks is refused") {
  const auto check_refused = [](const std::vector<SizeRange::Use>& uses, ErrorCode code,
                                const std::string& part) {
    const Signature signature = signature_from("y = x * s", {"x=f32[4]", "s=0.5"});
    check_error([&] { runtime().prepare_ranges(signature, {{"M", 1, 3, uses}}); }, code,
                {"the range 'M'", part});
  };
  check_refused({}, ErrorCode::argument, "no extent");
  check_refused({{"z"}}, ErrorCode::name, "no argument 'z'");
  check_refused({{"x", 1}}, ErrorCode::shape, "no extent for the axis 1");
  check_refused({{"x"}, {"x", 0, 1, 0, true}}, ErrorCode::shape, "no stride");
  check_refused({{"x"}, {"x"}}, ErrorCode::argument, "already has a size");
  check_refused({{"x", 0, 0}}, ErrorCode::argument, "scale of 0");
  check_refused({{"s"}}, ErrorCode::dtype, "must be an integer");
}

TEST_CASE("a graph replays what was captured, on data from pinned memory") {
  const Stream stream = runtime().create_stream();
  const Tensor x = runtime().empty(i32, {3}, stream);
  const Tensor total = to_device(runtime(), integers_of(i64, {0}));
  const Graph graph = runtime().capture(stream, [&] { runtime().assign(total, total + sum(x), stream); });
  const std::shared_ptr<void> pinned = runtime().allocate_pinned(12);
  std::iota(static_cast<int*>(pinned.get()), static_cast<int*>(pinned.get()) + 3, 1);
  runtime().upload(x, pinned.get(), 12, stream);
  graph.replay(stream);
  graph.replay();
  check_close(to_host(runtime(), total), integers_of(i64, {12}));

  check_error([&] { runtime().capture(stream, [&] { graph.replay(stream); }); }, ErrorCode::argument,
              {"being captured"});
  check_error([&] { runtime().capture({}, [] {}); }, ErrorCode::argument, {"default stream"});
  graph.replay(stream);
  check_close(to_host(runtime(), total), integers_of(i64, {18}));
}

}  // namespace
}  // namespace kiln::test
