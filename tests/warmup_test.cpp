// Prewarming, preloading, strict mode, explained misses and recording, through the C++ API.
#include <fcntl.h>

#include "cache/files.hpp"
#include "runtime/workload/sweep.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/read_file.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

constexpr std::string_view kWorkload = R"({"version": 1, "ops": [
  {"program": "y = x * 3", "args": {"x": "i32[N,8]"}, "for": {"N": "2..99"}}]})";

// A cache of its own, which takes from the tests' shared one what it can.
struct Service {
  Service() {
    chosen.cache_dir = folder / "cache";
    chosen.log = [this](LogLevel level, const std::string& message) {
      const std::scoped_lock lock(mutex);
      (level == LogLevel::warning ? warnings : notes).push_back(message);
    };
  }

  Runtime prewarmed_and_strict() {
    runtime().prewarm(Resource::in_memory(kWorkload));
    chosen.cache_layers = {settings().cache_dir};
    Runtime(chosen).prewarm(Resource::in_memory(kWorkload));
    chosen.cache_layers.clear();
    chosen.strict = true;
    notes.clear();
    return Runtime(chosen);
  }

  std::vector<std::string> recorded() const {
    std::vector<std::string> ops;
    for (const Op& op : read_workload(read_file(chosen.record).value(), "")) ops.push_back(op.json);
    return ops;
  }

  const TemporaryFolder folder;
  Settings chosen = settings();
  std::mutex mutex;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
};

// [rows, 8] of 0, 1, 2 and so on, `offset` elements past an aligned address.
Tensor counting(Runtime& runtime, Int rows, Int offset = 0) {
  HostArray array(i32, {(rows * 8) + offset});
  for (Int i = 0; i < array.size(); ++i) array.set_integer(i, i - offset);
  return to_device(runtime, array).slice(0, offset, {}).reshape({rows, 8});
}

Int last_tripled(Runtime& runtime, const Tensor& x) {
  return to_host(runtime, runtime.run("y = x * 3", {{"x", x}}).at("y")).integer(x.size() - 1);
}

TEST_CASE_METHOD(Service, "a prewarm compiles each kernel once, and a preload finds them") {
  Runtime first(chosen);
  first.prewarm_in_background(Resource::in_memory(std::string(kWorkload))).get();
  CHECK(first.counters().compiled == 2);
  CHECK(first.counters().missed == 2);
  CHECK(first.counters().compile_seconds > 0);
  check_contains(notes.at(0), "compiled elementwise_multiply_i32");

  cache::replace_file(folder / "w.json", kWorkload);
  chosen.nvrtc = "none";
  Runtime second(chosen);
  second.preload(folder / "w.json");
  std::filesystem::remove_all(chosen.cache_dir);
  CHECK(last_tripled(second, counting(second, 50)) == 3 * 399);
  const Counters counters = second.counters();
  CHECK(std::tuple(counters.compiled, counters.cached, counters.missed, counters.fallbacks) ==
        std::tuple(0, 2, 0, 0));
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(Service, "without its general kernel a preload warns, and a strict prewarm fails") {
  Runtime(chosen).prepare({"y = x * 3", {{"x", TensorSpec{i32, {5, 8}}}}});
  chosen.cache_layers = {std::exchange(chosen.cache_dir, "/dev/null/unwritable")};
  chosen.strict = true;
  Runtime strict(chosen);
  strict.preload(Resource::in_memory(kWorkload));
  check_contains(warnings.at(0), "1 general kernels are not cached");
  check_error([&] { strict.prewarm(Resource::in_memory(kWorkload)); }, ErrorCode::no_compiler,
              {"strict mode"});

  chosen.strict = false;
  check_error([&] { Runtime(chosen).prewarm(Resource::in_memory(kWorkload)); }, ErrorCode::io,
              {"cannot store a kernel in /dev/null/unwritable,"});
  Runtime({chosen.cache_layers.front(), chosen.driver, chosen.nvrtc}).prewarm(Resource::in_memory(kWorkload));
  CHECK_NOTHROW(strict.prewarm(Resource::in_memory(kWorkload)));
}

TEST_CASE_METHOD(Service, "a variable turns dependent launch off for calls and for warm-ups") {
  runtime();  // The one that all tests share must not see the variable.
  const ScopedVariable off("KILN_NO_DEPENDENT_LAUNCH", "1");
  chosen.record = folder / "calls.json";
  Runtime strict = prewarmed_and_strict();
  strict.run("y = x * 3", {{"x", strict.empty(i32, {5, 8})}});
  CHECK(strict.counters().fallbacks == 0);
  check_contains(recorded().at(0), R"("dependent_launch":false)");
}

TEST_CASE_METHOD(Service, "a bad op is named, and does not stop the others") {
  const std::string text = R"x({"version": 1, "ops": [{"name": "bad", "program": "y = gleu(1)"},
    {"program": "y = x * 3", "args": {"x": "i32[4,8]"}}]})x";
  Runtime own(chosen);
  const auto work = own.preload_in_background(Resource::in_memory(text));
  check_error([&] { work.get(); }, ErrorCode::name, {"op 1 \"bad\" at line 1", "did you mean 'gelu'"});
  CHECK(own.counters().compiled == 2);
  check_contains(warnings.at(0), "gleu");
  check_error([&] { own.prewarm_in_background(folder / "absent.json"); }, ErrorCode::io, {"absent.json"});
}

TEST_CASE_METHOD(Service, "destroying the runtime stops the work in the background") {
  const std::string text = R"({"version": 1, "ops": [{"program": "y = x + 1", "args": {"x": "f32[N]"},
    "for": {"N": "1..100000"}, "options": {"exact_shapes": true}}]})";
  const auto work = Runtime(chosen).prewarm_in_background(Resource::in_memory(text));
  check_error([&] { work.get(); }, ErrorCode::argument, {"destroyed"});
  CHECK(warnings.empty());
}

TEST_CASE_METHOD(Service, "a fallback is counted, explained once, and ends when its kernel has come") {
  Runtime strict = prewarmed_and_strict();
  for (const Int rows : {7, 7, 900}) {
    CHECK(last_tripled(strict, counting(strict, rows, 1)) == 3 * ((rows * 8) - 1));
  }
  CHECK(strict.counters().fallbacks == 3);
  CHECK(strict.counters().compiled == 0);
  REQUIRE(warnings.size() == 1);
  check_contains(warnings[0], "In 'y = x * 3', x is aligned to 4 bytes; cached for 16.");

  const std::string misaligned =
      write_workload({{op_of({"y = x * 3", {{"x", TensorSpec{i32, {7, 8}, {}, 4}}}})}});
  check_error([&] { strict.prewarm(Resource::in_memory(misaligned)); }, ErrorCode::no_compiler,
              {"op 1", "strict mode"});
  chosen.strict = false;
  Runtime(chosen).prewarm(Resource::in_memory(misaligned));
  strict.preload(Resource::in_memory(misaligned));
  CHECK(last_tripled(strict, counting(strict, 7, 1)) == 3 * 55);
  CHECK(strict.counters().fallbacks == 3);
}

TEST_CASE_METHOD(Service, "an error for a miss says how the call differs from the nearest that is cached") {
  const ScopedVariable variable("KILN_NO_FALLBACK", "1");
  Runtime strict = prewarmed_and_strict();
  const std::vector<std::pair<Signature, std::string>> rows = {
      {{"y = x * 3", {{"x", TensorSpec{i32, {5, 8}, {}, 8}}}}, "', x is aligned to 8 bytes; cached for 16."},
      {{"y = x * 3", {{"x", TensorSpec{i32, {5, 8}, {16, 2}}}}},
       "', x is strided by [16,2]; cached for contiguous."},
      {{"y = x * 3", {{"x", TensorSpec{f16, {2, 8}}}}}, "', x is f16; cached for i32."},
      {{"y = x * 3", {{"x", TensorSpec{i32, {}}}}}, "', x has shape []; cached for [2,8]."},
      {{"y = x * 3", {{"x", 1.5}}}, "', x is a scalar f64; cached for i32."},
      {{"y = x * 3", {{"x", TensorSpec{i32, {5, 8}}}}, {}, {.fast_math = true}},
       "', fast_math is true; cached for false."},
      {{"z = w * 3", {{"w", TensorSpec{i32, {5, 8}, {}, 4}}}}, "', w is aligned to 4 bytes; cached for 16."},
      {{"y = x * 4", {{"x", TensorSpec{i32, {5, 8}}}}}, "no kernel that was built for this program"},
  };
  for (const auto& row : rows) {
    check_error([&] { strict.prepare(row.first); }, ErrorCode::no_compiler, {"strict mode", row.second});
  }
  CHECK(strict.counters().missed == std::ssize(rows));
  CHECK(strict.counters().fallbacks == 0);

  chosen.strict = false;
  Runtime(chosen).prepare(rows.front().first);
  check_contains(notes.back(), "compiled");
  check_contains(notes.back(), rows.front().second);
  const ScopedVariable misspelt("KILN_STRICT", "ture");
  check_error([&] { const Runtime refused(chosen); }, ErrorCode::argument, {"KILN_STRICT", "ture"});
}

TEST_CASE_METHOD(Service,
                 "a recording has each distinct call once, even one that failed for want of a kernel") {
  chosen.record = folder / "calls.json";
  chosen.strict = true;
  Runtime own(chosen);
  CHECK(recorded().empty());
  const Tensor x = counting(own, 4);
  const auto call = [&](const std::string& program, const Arguments& arguments) {
    check_error([&] { own.run(program, arguments); }, ErrorCode::no_compiler);
  };
  for (const double s : {0.5, 7.0}) call("y = x * s", {{"x", x}, {"s", s}, {"idle", x}});
  for (const Int n : {2, 3, 2}) call("y = x[:n] + k", {{"x", x}, {"n", n}, {"k", n}});
  call("x = v", {{"x", x.slice(1, 1, 5)}, {"v", x.slice(1, 0, 4)}});
  check_error([&] { own.run("y = q", {}); }, ErrorCode::name);
  const std::vector<std::string> expected = {
      R"({"program":"y = x * s","args":{"x":"i32[4,8]","s":"1.0"}})",
      R"({"program":"y = x[:n] + k","args":{"x":"i32[4,8]","n":"2","k":"1"}})",
      R"({"program":"y = x[:n] + k","args":{"x":"i32[4,8]","n":"3","k":"1"}})",
      R"({"program":"x = v","args":{"x":{"dtype":"i32","shape":[4,4],"strides":[8,1],"align":4},)"
      R"("v":{"dtype":"i32","shape":[4,4],"strides":[8,1]}},"overlaps":[["x","v"]]})"};
  CHECK(recorded() == expected);
}

void record_call(Runtime& strict, int number) {
  check_error([&] { strict.prepare({"y = " + std::to_string(number)}); }, ErrorCode::no_compiler);
}

TEST_CASE_METHOD(Service,
                 "a recording that was cut short anywhere goes on, and any other file is left alone") {
  chosen.record = folder / "calls.json";
  chosen.strict = true;
  const std::string before = write_workload({{op_of({"y = 1"})}});
  const std::string after = write_workload({{op_of({"y = 1"})}, {op_of({"y = 2"})}});
  for (std::size_t size = 0; size <= after.size(); ++size) {
    INFO(size);
    const bool is_overwriting = size < before.size() && size + kWorkloadClosing.size() >= before.size();
    cache::replace_file(chosen.record, after.substr(0, size) + (is_overwriting ? before.substr(size) : ""));
    Runtime own(chosen);
    for (const int number : {1, 2}) record_call(own, number);
    CHECK(read_file(chosen.record) == after);
  }
  for (const std::string other : {"notes", R"({"version": 1, "ops": [{"program": "y = 1"}]})",
                                  "{\"version\": 1, \"ops\": [\n{\"program\":\"y = 1\"}]}\n",
                                  "{\"version\": 1, \"ops\": [\n{\"program\":\"y = 1\"}\n]} // Mine."}) {
    cache::replace_file(chosen.record, other);
    check_error([&] { const Runtime refused(chosen); }, ErrorCode::io, {"calls.json", "not a recording"});
    CHECK(read_file(chosen.record) == other);
  }
  chosen.record = folder / "absent/calls.json";
  check_error([&] { const Runtime refused(chosen); }, ErrorCode::io, {"cannot record", "No such file"});
}

TEST_CASE_METHOD(Service, "a recording outlasts a stopped peer, and being moved away") {
  chosen.record = folder / "calls.json";
  chosen.strict = true;
  {
    Runtime own(chosen);
    record_call(own, 1);
    std::filesystem::rename(chosen.record, folder / "earlier.json");
    record_call(own, 2);
    cache::File peer(chosen.record, O_RDWR);
    REQUIRE(!peer.try_to_lock());
    record_call(own, 3);
    CHECK(recorded() == std::vector{op_of({"y = 2"})});
  }
  CHECK(recorded() == std::vector{op_of({"y = 2"}), op_of({"y = 3"})});
  CHECK(warnings.empty());
}

}  // namespace
}  // namespace kiln::test
