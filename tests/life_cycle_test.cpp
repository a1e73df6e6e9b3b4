// Forking, and exiting.
#include "runtime/cuda/library.hpp"
#include "tests/support/application.hpp"
#include "tools/support/process.hpp"
#include "tools/support/read_file.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

// All that it prints, on a cold cache.
std::string play(const std::string& scene, std::vector<std::string> words = {}) {
  const TemporaryFolder folder;
  words.insert(words.begin(), {"timeout", "120", "env", "KILN_CACHE_DIR=" + (folder / "cache").string()});
  if (is_emulated(settings())) {
    words.insert(words.end(), {"KILN_DRIVER=" + settings().driver, "KILN_NVRTC=" + settings().nvrtc});
  }
  words.insert(words.end(), {cuda::own_folder() + "/kiln-life-cycle", scene});
  const int ended = run_process(words, folder / "output");
  std::string output = read_file(folder / "output").value();
  INFO(output);
  CHECK(ended == 0);
  return output;
}

TEST_CASE("a fork-safe runtime prewarms and forks, and each process then launches with no compile") {
  CHECK(play("fork", {"KILN_FORK_SAFE=1"}) ==
        "child got 30 and compiled 0\nchild got 30 and compiled 0\nparent got 30 and compiled 0\n");
}

TEST_CASE("the child of any other runtime is told what to set, and its parent is unharmed") {
  const std::string output = play("fork");
  CHECK(output.starts_with("child failed"));
  check_contains(output, "KILN_FORK_SAFE=1");
  CHECK(output.ends_with("parent got 30 and compiled 0\n"));
}

// A copy is a driver that this process has yet to start.
Settings fork_safe_and_unstarted(const TemporaryFolder& folder, int device) {
  Settings chosen = emulated(device);
  std::filesystem::copy_file(chosen.driver, folder / "driver.so");
  chosen.driver = folder / "driver.so";
  chosen.fork_safe = true;
  return chosen;
}

TEST_CASE("a fork-safe runtime reports a missing GPU as any other does") {
  const TemporaryFolder folder;
  const Settings chosen = fork_safe_and_unstarted(folder, 7);
  check_error([&] { const Runtime none(chosen); }, ErrorCode::no_device, {"no GPU 7", "finds 2"});
}

TEST_CASE("a fork-safe runtime takes a driver that the application has started") {
  const TemporaryFolder folder;
  const Settings chosen = fork_safe_and_unstarted(folder, 0);
  ok(cuda::Driver::load_without_starting(chosen.driver).cuInit(0));
  CHECK(Runtime(chosen).empty(u8, {3}).size() == 3);
}

TEST_CASE("a process with static runtimes and queued work exits in silence") { CHECK(play("exit").empty()); }

}  // namespace
}  // namespace kiln::test
