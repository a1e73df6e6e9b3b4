// The cache's parts. tests/python/test_cache_*.py try the whole with real processes.
#include <deque>
#include <future>
#include <latch>

#include "base/byte_limit.hpp"
#include "base/hash.hpp"
#include "cache/index.hpp"
#include "cache/lease.hpp"
#include "cache/prune.hpp"
#include "cache/verify.hpp"
#include "runtime/compile/cache_places.hpp"
#include "runtime/compile/kernel_cache.hpp"
#include "tests/support/harness.hpp"
#include "tools/support/temporary_folder.hpp"

namespace kiln::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using cache::Entry;
using cache::Folder;
using cache::Store;

constexpr cache::Variants kAny = {12, 13};

Entry entry_of(int number, int variant = 12) {
  return {{checksum(std::to_string(number)), variant},
          std::string(903, static_cast<char>(number)).replace(0, 3, "\0\n\xff", 3),
          "two\nlines\n",
          R"({"name":"k"})"};
}

Entry obtain(Store& store, int number) {
  Entry entry = store.obtain(entry_of(number).id.key, kAny, [&] { return entry_of(number); });
  store.prune_if_due();
  return entry;
}

// How many of `count` threads say true.
int in_threads(int count, const std::function<bool(int)>& work) {
  std::vector<std::future<bool>> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::async(std::launch::async, work, i);
  int agreed = 0;
  for (auto& thread : threads) agreed += thread.get() ? 1 : 0;
  return agreed;
}

TEST_CASE("an entry decodes only if every byte is there and right") {
  const Entry entry = entry_of(1);
  const std::string bytes = cache::encode(entry);
  const Entry decoded = cache::decode(entry.id, bytes).value();
  CHECK(std::tie(decoded.object, decoded.source, decoded.description) ==
        std::tie(entry.object, entry.source, entry.description));
  int accepted = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] = static_cast<char>(flipped[i] ^ (1 << (i % 8)));
    for (const std::string& damaged : {flipped, bytes.substr(0, i), bytes.substr(i + 1)}) {
      accepted += cache::decode(entry.id, damaged) ? 1 : 0;
    }
  }
  CHECK(accepted == 0);
  CHECK_FALSE(cache::decode(entry.id, bytes + "\n"));
  CHECK_FALSE(cache::decode(entry_of(1, 13).id, bytes));
}

TEST_CASE("the key covers the source, the architecture and the object format, and no path") {
  const KernelCache cubins({.cache_dir = "here"});
  const std::string source = "#include \"pointwise/elementwise.cuh\"\n";
  const std::string key = cubins.key_of(source, 90);
  CHECK(key == KernelCache({.cache_dir = "there", .nvrtc = "none"}, "cubin", 12).key_of(source, 90));
  CHECK(key != cubins.key_of(source + " ", 90));
  CHECK(key != cubins.key_of(source, 89));
  CHECK(key != KernelCache({}, "emulated").key_of(source, 90));
  CHECK(digest({"ab", "c"}) != digest({"a", "bc"}));
}

TEST_CASE("the newest compiler's variant that the driver can load is chosen") {
  const TemporaryFolder folder;
  for (const int variant : {12, 13}) Folder(folder.path()).write(entry_of(1, variant));
  const auto chosen_for = [&](int driver_major) {
    KernelCache cache({.cache_dir = folder.path()}, "cubin", driver_major);
    return cache.find_on_disk(entry_of(1).id.key).entry.value_or(Entry()).id.variant;
  };
  CHECK(chosen_for(14) == 13);
  CHECK(chosen_for(12) == 12);
  CHECK(chosen_for(11) == 0);
  fs::resize_file(Folder(folder.path()).entry_path(entry_of(1, 13).id), 9);
  CHECK(chosen_for(13) == 12);
}

TEST_CASE("threads compile a kernel once, even with nowhere to write, and a warm cache needs no compiler") {
  const TemporaryFolder folder;
  cache::replace_file(folder / "file", "kept");
  const auto run_in_threads = [&](const char* name, bool may_compile) {
    Settings fresh = with_cache_in(folder / name);
    if (!may_compile) fresh.nvrtc = "none";
    Runtime brief(fresh);
    const Tensor x = to_device(brief, integers_of(i32, {4}));
    const int right = in_threads(8, [&](int) { return to_host(brief, brief.eval(x * 2)).integer(0) == 8; });
    CHECK(right == 8);
    return brief.counters();
  };
  check_error([&] { run_in_threads("cache", false); }, ErrorCode::no_compiler,
              {"elementwise_multiply_i32", "not cached", folder.path()});
  CHECK(run_in_threads("cache", true).compiled == 1);
  CHECK(run_in_threads("cache", false).cached == 1);
  CHECK(run_in_threads("file", true).compiled == 1);
  CHECK(cache::read_regular_file(folder / "file", 9).bytes == "kept");
}

TEST_CASE("different entries are built at the same time") {
  const TemporaryFolder folder;
  Store store({folder.path()});
  std::latch all_building(4);
  const auto build_with_the_others = [&](int number) {
    bool has_met = false;
    store.obtain(entry_of(number).id.key, kAny, [&] {
      all_building.count_down();
      for (int i = 0; i < 2000 && !(has_met = all_building.try_wait()); ++i) {
        std::this_thread::sleep_for(10ms);
      }
      return entry_of(number);
    });
    return has_met;
  };
  CHECK(in_threads(4, build_with_the_others) == 4);
}

TEST_CASE("a wait for a lease ends") {
  const TemporaryFolder root;
  const Folder folder(root.path());
  const std::string key = entry_of(1).id.key;
  const auto never = [] { return false; };
  const auto takes_over = [&](cache::Patience patience) {
    const cache::Lease lease(folder, key, never, patience);
    return fs::exists(folder.lease_path(key, 1));
  };
  const auto leave_lease_from = [&](std::chrono::hours ago) {
    folder.create();
    cache::replace_file(folder.lease_path(key, 0), "");
    fs::last_write_time(folder.lease_path(key, 0), fs::file_time_type::clock::now() - ago);
  };
  SECTION("at the deadline, if its holder lives") {
    const cache::Lease held(folder, key, never);
    CHECK_FALSE(takes_over({.silence = 1h, .longest_wait = 50ms}));
    CHECK(fs::exists(folder.lease_path(key, 0)));
  }
  SECTION("at once, if it is from an old crash") {
    leave_lease_from(2h);
    CHECK(takes_over({.silence = 1h, .longest_wait = 10s}));
  }
  SECTION("after the silence, if its time lies in the future") {
    leave_lease_from(-2h);
    CHECK(takes_over({.silence = 200ms, .longest_wait = 10s}));
  }
  CHECK(folder.survey().temporaries.empty());
}

TEST_CASE("a build that fails gives up its lease") {
  const TemporaryFolder folder;
  Store store({folder.path()});
  CHECK_THROWS_AS(store.obtain(entry_of(1).id.key, kAny, []() -> Entry { throw std::domain_error("no"); }),
                  std::domain_error);
  CHECK(store.folder()->survey().temporaries.empty());
}

TEST_CASE("writers that race leave a complete index") {
  const TemporaryFolder folder;
  in_threads(6, [&](int writer) {
    Store store({folder.path()});
    for (int i = 0; i < 20; ++i) obtain(store, (writer * 20) + i);
    return true;
  });
  CHECK(cache::read_index(Folder(folder.path())).lines.size() == 120);
  CHECK(cache::verify(Folder(folder.path())).faults.empty());
}

TEST_CASE("the limit holds") {
  constexpr Int kLimit = 64 << 10;
  const TemporaryFolder folder;
  const cache::Places places = {.folder = folder.path(), .limit = kLimit};
  Int most = 0;
  const auto measure = [&] { most = std::max(most, Folder(folder.path()).survey().entry_bytes()); };
  SECTION("after each insertion of a process that never closes") {
    Store store(places);
    for (int number = 0; number < 200; ++number, measure()) obtain(store, number);
    CHECK(most <= kLimit);
  }
  SECTION("nearly, among processes that each store one entry and never close") {
    std::deque<Store> stores;
    for (int number = 0; number < 400; ++number, measure()) obtain(stores.emplace_back(places), number);
    CHECK(most <= 3 * kLimit);
  }
  CHECK(most > kLimit * 7 / 8);
}

TEST_CASE("readers beside evictions get whole entries") {
  const TemporaryFolder folder;
  const auto churn = [&](int thread) {
    std::atomic<bool> is_well = true;
    bool has_evicted = false;
    Store store({.folder = folder.path(), .limit = 4000}, cache::Purpose::serving,
                {.warn = [&](const std::string&) { is_well = false; },
                 .note = [&](const std::string& note) { has_evicted |= note.starts_with("evicted"); }});
    for (int i = 0; i < 100; ++i) {
      const int number = (i * (thread + 1)) % 7;
      const bool is_damaged = !store.find(entry_of(number).id.key, kAny).problem().empty();
      if (is_damaged || obtain(store, number).object != entry_of(number).object) is_well = false;
    }
    return is_well && has_evicted;
  };
  CHECK(in_threads(4, churn) == 4);
}

TEST_CASE("a limit is read as people write it") {
  const std::vector<std::pair<std::string, Int>> sizes = {
      {"1000", 1000},      {"4k", 4096},         {"500M", 500 << 20}, {"500Mi", 500 << 20},
      {"2GB", 2000000000}, {"1.5 GiB", 3 << 29}, {"none", kNoLimit}};
  for (const auto& [text, bytes] : sizes) CHECK(read_byte_limit(text) == bytes);
  for (const char* text : {"", "0", "-1G", "G", "1,5G", "1e3", "inf", "nan", "5 gallons", "99999999T"}) {
    check_error([&] { read_byte_limit(text); }, ErrorCode::argument, {text, "500M"});
  }
  const ScopedVariable limit("KILN_CACHE_LIMIT", "2k");
  CHECK(cache_places({}).limit == 2048);
  CHECK(cache_places({.cache_limit = 7}).limit == 7);
  check_error([] { cache_places({.cache_limit = -1}); }, ErrorCode::argument, {"negative"});
}

TEST_CASE("the cache folder follows the environment") {
  const TemporaryFolder own;
  const TemporaryFolder temporary;
  fs::permissions(temporary.path(), fs::perms::all | fs::perms::sticky_bit);
  const ScopedVariable home("HOME", own.path());
  const auto folder_with = [](const std::optional<std::string>& ours,
                              const std::optional<std::string>& caches) {
    const ScopedVariable first("KILN_CACHE_DIR", ours);
    const ScopedVariable second("XDG_CACHE_HOME", caches);
    return cache_places({}).folder.value();
  };
  CHECK(folder_with("/ours", "/caches") == "/ours");
  CHECK(folder_with({}, "/caches") == "/caches/kiln");
  CHECK(folder_with("", {}) == own / ".cache/kiln");
  CHECK(folder_with({}, temporary.path()) == own / ".cache/kiln");
}

}  // namespace
}  // namespace kiln::test
