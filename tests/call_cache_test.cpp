// What a runtime remembers of its calls, and the indices that let one plan serve many.
#include "base/formatted.hpp"
#include "runtime/api/runtime_state.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

bool is_remembered(Runtime& host, const std::string& program, const Arguments& arguments) {
  detail::RuntimeState& state = detail::RuntimeState::of(host);
  const std::string key = CallCache::key_of(state.enter({}).context(), program, arguments, {});
  return state.calls.find(key, arguments) != nullptr;
}

TEST_CASE("the calls that were made longest ago are forgotten first") {
  Settings chosen = settings();
  chosen.call_cache_limit = 64 << 10;
  Runtime host(chosen);
  const Tensor x = host.empty(f32, {1000});
  const auto of_size = [&](Int size) { return Arguments{{"x", x.slice(0, 0, size)}}; };
  for (Int size = 100; size < 400; ++size) {
    host.run("x = 1", of_size(size));
    host.run("x = 1", of_size(99));
  }
  CHECK(is_remembered(host, "x = 1", of_size(99)));
  CHECK(is_remembered(host, "x = 1", of_size(390)));
  CHECK(!is_remembered(host, "x = 1", of_size(100)));
  CHECK(!is_remembered(host, "x = 1", of_size(300)));

  chosen.call_cache_limit = 1;
  Runtime forgetful(chosen);
  forgetful.run("x = 2", of_size(99));
  CHECK(!is_remembered(forgetful, "x = 2", of_size(99)));
  check_close(to_host(forgetful, x.slice(0, 0, 99)), filled(f32, {99}, 2));
}

// Each program runs with n as an argument, and again with its value in the text.
TEST_CASE("an index that changes no shape plans nothing anew") {
  const std::vector<std::string> programs = {
      "x[1, {0}] = x[0, {0}] * 2; y = sum(x[1], 0)",
      "x[:, {0} + 1] += x[:, {0}]; y = x[{0} % 3, -{0}]",
      "_old = x[2, {0}]; x[2] = 0; y = _old + x[0, {0}:{0} + 3]",
      "x[0, {0}] = 1; x[0, 2] = 5; y = x[0, {0}] + x[..., {0}][0, 0]",
      "_t = x * 2; _t[1, {0}] = 7; y = _t",
      "y = sum(x, 2)[:, {0}]; y[{0} % 3] = 0",
      "y = (x[0] @ x[1].T)[{0}] + x[i[{0}], 0, 0]; z = x[i][{0}]",
      "y = x[:, {0}:{0} + 4:2, 8 * {0}:8 * {0} + 16].T",
  };
  const HostArray data = random(i32, {3, 9, 64});
  const Tensor i = to_device(runtime(), integers_of(i32, {2, 0, 1, 1, 2, 0}));
  for (const std::string& form : programs) {
    const std::string program = formatted(fmt::runtime(form), "n");
    for (const int n : {1, 2, 5}) {
      INFO(program << " at " << n);
      const Tensor x = to_device(runtime(), data);
      const Tensor twin = to_device(runtime(), data);
      const Arguments arguments = {{"x", x}, {"i", i}, {"n", n}};
      CHECK(is_remembered(runtime(), program, arguments) == (n != 1));
      const Outputs expected = runtime().run(formatted(fmt::runtime(form), n), {{"x", twin}, {"i", i}}, {},
                                             {.candidate = kGeneral});
      for (const auto& [name, tensor] : runtime().run(program, arguments)) {
        check_close(to_host(runtime(), tensor), to_host(runtime(), expected.at(name)));
      }
      check_close(to_host(runtime(), x), to_host(runtime(), twin));
    }
  }
}

TEST_CASE("a slice that moves has a plan for each length and alignment") {
  const Tensor x =
      to_device(runtime(), tabulate(f32, {40}, [](const Index& i) { return static_cast<double>(i[0]); }));
  std::vector<int> planned;
  for (int n = 0; n < 36; ++n) {
    const Arguments arguments = {{"x", x}, {"n", n}};
    if (!is_remembered(runtime(), "y = x[n:n + 8]", arguments)) planned.push_back(n);
    check_close(to_host(runtime(), runtime().run("y = x[n:n + 8]", arguments).at("y")),
                to_host(runtime(), x.slice(0, n, n + 8)));
  }
  CHECK(planned == std::vector{0, 1, 2, 33, 34, 35});
}

TEST_CASE("a prepared operation takes any position that its kernels can serve") {
  const HostArray data = random(f32, {6, 8});
  const Tensor x = to_device(runtime(), data);
  const Tensor y = runtime().empty(f32, {4});
  const Operation operation = runtime().prepare("y = x[row, at:at + 4]", {{"x", x}, {"row", 0}, {"at", 0}});
  operation.launch({x, -2, 4, y});
  check_close(to_host(runtime(), y),
              tabulate(f32, {4}, [&](const Index& i) { return element(data, {4, 4 + i[0]}); }));
  check_error([&] { operation.launch({x, 6, 0, y}); }, ErrorCode::shape,
              {"'row' is 6, which is out of range"});
  check_error([&] { operation.launch({x, 0, 6, y}); }, ErrorCode::shape, {"'at:at + 4' picks 2 elements"});
  check_error([&] { operation.launch({x, 0, 1, y}); }, ErrorCode::shape, {"a multiple of 4"});

  runtime().run("x[row] = 0", {{"x", x}, {"row", 0}});
  check_error([&] { runtime().run("x[row] = 0", {{"x", x}, {"row", -7}}); }, ErrorCode::shape,
              {"column 1", "index -7 is out of range"});
  check_error([&] { runtime().run("x[row] = 0", {{"x", x.slice(0, 0, 0)}, {"row", 0}}); }, ErrorCode::shape,
              {"out of range"});
}

}  // namespace
}  // namespace kiln::test
