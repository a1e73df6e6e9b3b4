#include <fstream>
#include <future>

#include "cache/files.hpp"
#include "cache/hash.hpp"
#include "runtime/dispatch/kernel_cache.hpp"
#include "runtime/workload/workload.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

cache::Record record_of(const std::string& source, const std::string& variant = "12.4") {
  return {cache::digest({source}),        variant,         source,
          std::string("\0object\xff", 8), {{"name", "k"}}, {{"registers", 8}}};
}

Json index_in(const TemporaryFolder& folder) {
  return Json::parse(cache::read_file(folder / "index.json").value());
}

// Runs one kernel in a new runtime, as a new process would.
Counters run_once(const fs::path& folder, bool may_compile = true) {
  Settings fresh = settings();
  fresh.cache_dir = folder;
  if (!may_compile) fresh.nvrtc = "none";
  Runtime brief(fresh);
  check_close(to_host(brief, brief.eval(to_device(brief, integers_of(i32, {4})) * 2)), integers_of(i32, {8}));
  return brief.counters();
}

TEST_CASE("a warm cache serves a process with no compiler") {
  const TemporaryFolder folder;
  check_error([&] { run_once(folder.path(), false); }, ErrorCode::no_compiler,
              {"elementwise_multiply_i32", "not cached", folder.path()});
  CHECK(run_once(folder / "first").compiled == 1);
  fs::rename(folder / "first", folder / "moved");
  fs::remove(folder / "moved/index.json");
  CHECK(run_once(folder / "moved", false).cached == 1);
}

TEST_CASE("a damaged record is never loaded, and is built again") {
  const TemporaryFolder folder;
  run_once(folder.path());
  const fs::path entry = fs::directory_iterator(folder / "v1")->path();
  const std::vector<std::function<void(std::string&)>> damages = {
      [](std::string& bytes) { bytes[bytes.size() / 2] ^= 1; },
      [](std::string& bytes) { bytes.resize(bytes.size() / 2); }, [](std::string& bytes) { bytes = "[]"; }};
  for (const std::string& file : cache::list_folder(entry)) {
    for (const auto& damage : damages) {
      std::string bytes = cache::read_file(entry / file).value();
      damage(bytes);
      cache::replace_file(entry / file, bytes);
      check_error([&] { run_once(folder.path(), false); }, ErrorCode::no_compiler, {"damaged"});
      CHECK(run_once(folder.path()).compiled == 1);
    }
  }
  CHECK(run_once(folder.path()).cached == 1);
}

TEST_CASE("a folder that cannot be written does not stop a call") {
  const TemporaryFolder folder;
  std::ofstream(folder / "file") << "kept";
  CHECK(run_once(folder / "file").compiled == 1);
  CHECK(cache::read_file(folder / "file") == "kept");
}

TEST_CASE("the key covers the source, the architecture and the object format, and no path") {
  const KernelCache cubins({.cache_dir = "here"});
  const std::string source = "#include \"elementwise.cuh\"\n";
  const std::string key = cubins.key_of(source, 90);
  CHECK(key == KernelCache({.cache_dir = "there", .nvrtc = "none"}, "cubin", 12).key_of(source, 90));
  CHECK(key != cubins.key_of(source + " ", 90));
  CHECK(key != cubins.key_of(source, 89));
  CHECK(key != KernelCache({}, "emulated").key_of(source, 90));
  CHECK(cache::digest({"ab", "c"}) != cache::digest({"a", "bc"}));
}

TEST_CASE("the newest compiler's variant that the driver can load is chosen") {
  const TemporaryFolder folder;
  cache::Store store(folder.path());
  for (const char* variant : {"12.2", "12.10", "13.0"}) store.save(record_of("source", variant));
  const auto chosen_for = [&](int driver_major) {
    const auto record = KernelCache({.cache_dir = folder.path()}, "cubin", driver_major)
                            .find_on_disk(record_of("source").key);
    return record ? record->variant : "none";
  };
  CHECK(chosen_for(13) == "13.0");
  CHECK(chosen_for(12) == "12.10");
  CHECK(chosen_for(11) == "none");
}

TEST_CASE("writers that race leave whole records and a complete index") {
  const TemporaryFolder folder;
  const auto write = [&](int writer) {
    cache::Store store(folder.path());
    bool was_always_whole = true;
    for (int i = 0; i < 20; ++i) {
      store.save(record_of("shared"));
      store.save(record_of(std::to_string((writer * 100) + i)));
      was_always_whole &= store.load(record_of("shared").key, "12.4").has_value();
    }
    return was_always_whole;
  };
  std::vector<std::future<bool>> writers(6);
  for (int i = 0; i < 6; ++i) writers[i] = std::async(std::launch::async, write, i);
  for (auto& writer : writers) CHECK(writer.get());
  const Json index = index_in(folder);
  CHECK(index["entries"].size() == 121);
  CHECK(index["entries"][record_of("shared").key]["12.4"]["figures"]["registers"] == 8);
}

TEST_CASE("a damaged index is rebuilt, and a newer one is left alone") {
  const TemporaryFolder folder;
  cache::Store(folder.path()).save(record_of("first"));
  const std::string deep = R"({"version": )" + std::string(300000, '[') + std::string(300000, ']') + "}";
  for (const char* damaged : {"{", "[1]", R"({"version": "x", "entries": 3})", deep.c_str()}) {
    cache::replace_file(folder / "index.json", damaged);
    cache::Store(folder.path()).save(record_of("second"));
    CHECK(index_in(folder)["entries"].size() == 2);
  }
  cache::replace_file(folder / "index.json", R"({"version": 2})");
  cache::Store(folder.path()).save(record_of("third"));
  CHECK(index_in(folder) == Json({{"version", 2}}));
}

TEST_CASE("a record in format 1 opens") {
  const TemporaryFolder folder;
  const std::string key(32, 'a');
  fs::create_directories(folder / "v1" / key);
  cache::replace_file(folder / "v1" / key / "13.0.cubin", "object");
  cache::replace_file(
      folder / "v1" / key / "13.0.json",
      R"({"bytes": 6, "checksum": "f677b8f03a9de2aef99baf3f7f284357", "figures": {"registers": 8}, "key": ")" +
          key + R"(", "labels": {"name": "k"}, "source": "text", "variant": "13.0"})");
  const cache::Record record = cache::Store(folder.path()).load(key, "13.0").value();
  CHECK(record.object == "object");
  CHECK(record.source == "text");
}

}  // namespace
}  // namespace kiln::test
