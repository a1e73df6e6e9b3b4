// The kiln command and the demo, run as a user runs them.
#include "base/environment.hpp"
#include "cache/files.hpp"
#include "runtime/compile/tuning.hpp"
#include "runtime/cuda/library.hpp"
#include "runtime/workload/fields.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/npy.hpp"
#include "tools/support/process.hpp"
#include "tools/support/read_file.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

using Words = std::vector<std::string>;

// A machine with no GPU and an empty cache.
class Shell {
 public:
  std::string output;
  std::string errors;
  const TemporaryFolder folder;

  int run(Words words, const std::string& program = "kiln") {
    words.insert(words.begin(), cuda::own_folder() + "/" + program);
    const int status = run_process(std::move(words), folder / "output", folder / "errors");
    output = read_file(folder / "output").value();
    errors = read_file(folder / "errors").value();
    return status;
  }

  Json json(Words words, int expected_status = 0) {
    words.emplace_back("--json");
    const int status = run(std::move(words));
    INFO(errors);
    REQUIRE(status == expected_status);
    return Json::parse(output);
  }

 private:
  const ScopedVariable cache_{"KILN_CACHE_DIR", folder / "cache"};
  const ScopedVariable driver_{"KILN_DRIVER", "/nowhere/libcuda.so.1"};
};

Json counts(int compiled, int cached, int failed) {
  return {{"compiled", compiled}, {"cached", cached}, {"failed", failed}};
}

TEST_CASE("a stale tuning is reported until it is timed again, and is removed only on request") {
  Shell shell;
  const std::string emulator = cuda::own_folder() + "/../lib/libkiln_emulator.so";
  const ScopedVariable driver("KILN_DRIVER", emulator);
  const ScopedVariable compiler("KILN_NVRTC", emulator);
  const std::string card = shell.json({"tune", "--stale"})["card"];
  KernelCache cache({.cache_dir = shell.folder / "cache"});
  const std::string format = cuda::Nvrtc::load(emulator, cuda::kAnyMajor).object_format;
  const cache::Entry old = entry_of({card, format, "a class of another release", "its winner"}, "kernel", 80,
                                    signature_from("y = -x", {"x=f32[99]"}));
  cache.keep(old);
  const auto warns = [&](const Words& words) {
    REQUIRE(shell.run(words) == 0);
    return (shell.output + shell.errors).find("'kiln tune --stale' on " + card) != std::string::npos;
  };
  CHECK_FALSE(warns({"run", "y = x * x", "x=f32[99]"}));
  CHECK(warns({"run", "y = -x", "x=f32[99]"}));
  CHECK(warns({"prewarm", "y = x * x", "x=f32[99]"}));
  CHECK(warns({"doctor"}));
  CHECK(shell.json({"tune", "--stale"})["tuned"] == 1);
  CHECK_FALSE(warns({"doctor"}));
  CHECK(shell.json({"tune", "y = -x", "x=f32[99]", "--check"})["cached"] == 1);
  CHECK(cache.store().find_tuning(old.id.key).has_value());
  CHECK(shell.json({"tune", "--stale", "--forget"})["forgotten"] == 1);
  CHECK_FALSE(cache.store().find_tuning(old.id.key).has_value());

  // One whose class still holds is replaced.
  Tuning lost = tuning_in(cache.store().tunings().at(0)).value();
  lost.winner = "a candidate of another release";
  shell.json({"tune", "y = -x", "x=f32[99]", "--forget"});
  cache.keep(entry_of(lost, "kernel", 80, signature_from("y = -x", {"x=f32[99]"})));
  CHECK(warns({"doctor"}));
  CHECK(shell.json({"tune", "--stale"})["tuned"] == 1);
  CHECK_FALSE(warns({"doctor"}));
  CHECK(shell.run({"tune"}) == 2);
}

TEST_CASE("run reads and saves .npy files") {
  Shell shell;
  write_npy(shell.folder / "x.npy", vector_of(f16, {1, 2, 3}));
  const Json report = shell.json({"run", "x[1:] = x[:-1] * s; y = cast(sum(x), bf16)",
                                  "x=" + (shell.folder / "x.npy").string(), "s=-2", "--emulate", "--save",
                                  shell.folder / "out"});
  check_close(read_npy(shell.folder / "out/x.npy"), vector_of(f16, {1, -2, -4}));
  check_close(read_npy(shell.folder / "out/y.npy"), filled(f32, {}, -5));
  CHECK(report["outputs"][1]["first"][0] == "-5");
  CHECK(report["microseconds"].is_null());
}

TEST_CASE("run draws lengths that fit the rows") {
  Shell shell;
  CHECK(shell.run({"run", "--emulate", "y = segment_sum(x[i], offsets=o); m = segment_mask(n, 4)",
                   "x=f32[3,2]", "i=i8[50]", "o=i32[6]", "n=i64[9]"}) == 0);
  CHECK(shell.run({"run", "--emulate", "p = pack_segments(x, n, 9)", "x=f32[20,2]", "n=i32[6]"}) == 0);
  check_contains(shell.output, "p: f32[6,9,2]");
}

TEST_CASE("column-major and damaged .npy files") {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& header, const std::string& data) {
    cache::replace_file(folder / "x.npy",
                        "\x93NUMPY" + std::string{1, 0, static_cast<char>(header.size()), 0} + header + data);
    return read_npy(folder / "x.npy");
  };
  CHECK(read("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3), }", "adbecf").bytes == "abcdef");
  check_error([&] { read("{'descr': '|u1', 'fortran_order': False, 'shape': (7,), }", "abc"); },
              ErrorCode::io, {"x.npy", "7 bytes"});
  CHECK(read(R"({"descr": ">f4", "fortran_order": False, "shape": ()})", "abcd").bytes == "dcba");
  check_error([&] { read("{'descr': '<U1', 'fortran_order': False, 'shape': (), }", "abcd"); },
              ErrorCode::dtype, {"'<U1'"});
  check_error([&] { read("{}", "abcd"); }, ErrorCode::io, {"'descr'"});
  check_error([&] { read_npy(folder / "absent.npy"); }, ErrorCode::io, {"absent.npy"});
}

TEST_CASE("bad usage exits with 2, and a failure with 1") {
  Shell shell;
  const std::vector<std::tuple<Words, int, std::string>> rows = {
      {{}, 2, "name a command"},
      {{"frobnicate"}, 2, "frobnicate"},
      {{"run"}, 2, "INPUT"},
      {{"run", "y = x", "x"}, 2, "NAME=VALUE"},
      {{"run", "y = x", "x=f17[2]"}, 2, "f17"},
      {{"run", "y = x", "x=1", "x=2"}, 2, "twice"},
      {{"run", "y = 1", "--option", "fast=true"}, 2, "'fast'"},
      {{"run", "y = 1", "--emulate", "--arch", "sm_89"}, 2, "cannot run sm_89"},
      {{"prewarm", "y = 1", "--arch", "hopper"}, 2, "sm_90"},
      {{"prewarm", "y = 1"}, 2, "--arch"},
      {{"run", "y = x + z", "x=f32[2]", "z=f32[3]"}, 1, "'z' is f32[3]"},
      {{"run", "y = 1"}, 1, "--emulate"},
      {{"prewarm", "y = x[5]", "x=f32[N]", "--for", "N=2,3", "--arch", "sm_90"}, 1, "with N=2"},
      {{"prewarm", "absent.json", "--arch", "sm_90"}, 1, "absent.json"},
      {{"inspect", std::string(32, '0')}, 1, "no intact kernel"},
      {{"inspect"}, 2, "--html"},
      {{"inspect", std::string(32, '0'), "--option", "portable=true"}, 2, "--option"},
      {{"inspect", "--html", shell.folder / "page.html"}, 1, "no kernels to show"},
      {{"tune", "y = x", "x=f32[2]"}, 1, "--emulate"},
      {{"tune", "y = x", "x=f32[2]", "--emulate", "--arch", "sm_89"}, 2, "cannot run sm_89"},
      {{"tune", "y = x", "x=f32[2]", "--forget", "--check"}, 2, "excludes"},
  };
  for (const auto& [words, status, part] : rows) {
    INFO(part);
    CHECK(shell.run(words) == status);
    check_contains(shell.errors, part);
  }
  CHECK_FALSE(std::filesystem::exists(shell.folder / "cache"));

  // Apart from the rest, since the combination that is good gets compiled.
  CHECK(shell.run({"prewarm", "y = x[5]", "x=f32[N]", "--for", "N=9,2", "--arch", "sm_90"}) == 1);
  check_contains(shell.errors, "with N=2");
}

TEST_CASE("prewarm counts distinct kernels, and inspect finds them with no compiler") {
  if (!has_nvrtc_or_skip()) return;
  Shell shell;
  const std::string workload = shell.folder / "workload.json";
  cache::replace_file(
      workload,
      R"({"version": 1, "ops": [{"program": "y = x * 2", "args": {"x": "T[N]"}, "for": {"T": ["f16", "f32"], "N": "2..500"}}]})");
  CHECK(shell.json({"prewarm", workload, "--arch", "sm_90", "--check"}, 1) == counts(0, 0, 4));
  CHECK(shell.json({"prewarm", "--arch", "sm_90", "y = x * 2", "x=f16[N]", "--for", "N=2..9"}) ==
        counts(2, 0, 0));
  CHECK(shell.json({"prewarm", workload, "--arch", "sm_90", "--arch", "sm_80", "-j", "2"}) ==
        counts(6, 2, 0));
  const Json unwritable = shell.json({"prewarm", workload, "--arch", "sm_90", "--cache-dir", workload}, 1);
  CHECK(unwritable["failed"] == 4);
  check_contains(unwritable["error"], "cannot write to the cache");
  REQUIRE(shell.run({"inspect", "y = x * 2", "x=f16[7]", "--arch", "sm_90", "--ptx"}) == 0);
  check_contains(shell.output, ".entry elementwise_multiply_f16");

  const ScopedVariable no_compiler("KILN_NVRTC", "none");
  CHECK(shell.json({"prewarm", workload, "--arch", "sm_90", "--check"}) == counts(0, 4, 0));
  CHECK(shell.json({"prewarm", workload, "--arch", "sm_89"}, 1)["failed"] == 4);
  const Json kernel = shell.json({"inspect", "z = w * 2", "w=f16[7]", "--arch", "sm_90"})["kernels"].at(0);
  CHECK(kernel["name"] == "elementwise_multiply_f16");
  CHECK(kernel["registers"] > 0);
  CHECK(kernel["spill_bytes"] == 0);
  REQUIRE(shell.run({"inspect", kernel["key"], "--source"}) == 0);
  check_contains(shell.output, "struct Elementwise");
  REQUIRE(shell.run({"inspect", "y = sum(x)", "x=i8[9]", "--arch", "sm_75", "--source"}) == 0);
  check_contains(shell.output, "reduce_rows_sum_i8");
}

TEST_CASE("doctor reports each part") {
  Shell shell;
  const Json without_driver = shell.json({"doctor"}, 1);
  CHECK(without_driver["driver"]["ok"] == false);
  CHECK(without_driver["cache"]["ok"] == true);
  const ScopedVariable driver("KILN_DRIVER", settings().driver);
  const ScopedVariable nvrtc("KILN_NVRTC", environment::nvrtc(settings().nvrtc));
  CHECK(shell.json({"doctor"})["launch"]["ok"] == true);
}

TEST_CASE("with no GPU the demo says so, and runs again with no compiler") {
  if (!has_nvrtc_or_skip()) return;
  Shell shell;
  REQUIRE(shell.run({}, "kiln-demo") == 0);
  for (const char* part : {"No GPU", "sm_90", "cold: compiled", "from the disk cache", "results are right"}) {
    check_contains(shell.output, part);
  }
  const ScopedVariable no_compiler("KILN_NVRTC", "none");
  CHECK(shell.run({}, "kiln-demo") == 0);
}

TEST_CASE("the command links no CUDA library") {
  const TemporaryFolder folder;
  REQUIRE(run_process({"ldd", cuda::own_folder() + "/kiln"}, folder / "libraries") == 0);
  const std::string libraries = read_file(folder / "libraries").value();
  check_contains(libraries, "libc.so");
  for (const char* name : {"libcu", "libnv"}) CHECK(libraries.find(name) == std::string::npos);
}

}  // namespace
}  // namespace kiln::test
