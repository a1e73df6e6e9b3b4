// The format of bundles, and what a runtime says when it opens one.
#include "cache/bundle.hpp"

#include "base/hash.hpp"
#include "runtime/compile/kernel_cache.hpp"
#include "runtime/compile/staleness.hpp"
#include "runtime/workload/needs.hpp"
#include "runtime/workload/sweep.hpp"
#include "tests/support/harness.hpp"

namespace kiln::test {
namespace {

using cache::Bundle;

// With true keys, and objects that no test loads.
Bundle bundle_for(const std::vector<std::string>& arguments, int variant = 13) {
  Workload workload;
  for (const std::string& argument : arguments) {
    workload.push_back({op_of(signature_from("y = x + 1", {argument}))});
  }
  std::vector<cache::Entry> entries;
  for (const Need& need : needs_of(workload, std::array{target_for(90)}, {}, 1).kernels) {
    cache::Description description = {.name = need.name,
                                      .arch = "sm_90",
                                      .format = "cubin",
                                      .compiler = std::to_string(variant) + ".0",
                                      .figures = {}};
    credit_call(description, need.call);
    entries.push_back(
        {{kernel_key("cubin", need.source, 90), variant}, "object", "source", description.to_json()});
  }
  return cache::bundle_of(std::string(release()), write_workload(workload), entries);
}

// As someone might who alters a bundle on purpose.
std::string replaced_and_sealed(std::string bytes, const std::string& old, const std::string& replacement) {
  bytes.replace(bytes.find(old), old.size(), replacement);
  bytes.resize(bytes.size() - kDigestSize - 1);
  return bytes + checksum(bytes) + "\n";
}

TEST_CASE("a bundle is refused if any byte is changed, missing or added") {
  const Bundle bundle = bundle_for({"x=f32[8]"});
  const std::string bytes = encode(bundle);
  CHECK(encode(cache::decode_bundle(bytes, "b")) == bytes);
  const auto check_refused = [](const std::string& damaged) {
    check_error([&] { cache::decode_bundle(damaged, "b"); }, ErrorCode::io, {"the bundle b"});
  };
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] ^= 1;
    check_refused(flipped);
    check_refused(bytes.substr(0, i));
  }
  check_refused(bytes + "\n");
}

TEST_CASE("a bundle with a right checksum is still refused for what it says") {
  Bundle bundle = bundle_for({"x=f32[8]"});
  const std::string bytes = encode(bundle);
  const std::string name = bundle.entries[0].id.name();
  const std::vector<std::array<std::string, 3>> rows = {
      {name, "../../" + name, "not an entry of a cache"},
      {name, "/tmp/" + name.substr(5), "not an entry of a cache"},
      {name, name + "/../../x", "not an entry of a cache"},
      {name, bundle.entries[1].id.name(), "does not match its checksum"},
      {"objectsource", "Objectsource", "does not match its checksum"},
      {R"("size":)", R"("size":9999)", "shorter than its manifest"},
      {R"("size":)", R"("size":-)", "shorter than its manifest"},
      {R"("entries":)", R"("entries":[],"others":)", "longer than its manifest"},
      {R"("archs")", R"("arch")", "archs"},
      {"kiln-bundle 1", "kiln-bundle 2", "its format is 2"},
  };
  for (const auto& row : rows) {
    check_error([&] { cache::decode_bundle(replaced_and_sealed(bytes, row[0], row[1]), "b"); }, ErrorCode::io,
                {row[2]});
  }
  bundle.entries[0].description = R"({"call":)" + std::string(100000, '[');
  check_error([&] { cache::decode_bundle(encode(bundle), "b"); }, ErrorCode::io, {"nested"});
}

TEST_CASE("a bundle that cannot serve says why") {
  const auto problem_of = [](const Bundle& bundle, int arch = 90, int driver = 13) {
    return why_unfit(bundle, arch, "cubin", driver).value_or("none");
  };
  Bundle bundle = bundle_for({"x=f32[8]"});
  CHECK(problem_of(bundle) == "none");
  CHECK(problem_of(bundle_for({"x=f32[8]"}, 12)) == "none");
  check_contains(problem_of(bundle, 90, 12), "too new for this driver: NVRTC 13.0");
  check_contains(problem_of(bundle, 89), "is for sm_90, and this GPU is sm_89");

  bundle.release = "0.0.1";
  CHECK(problem_of(bundle) == "none");
  bundle.workload = bundle_for({"x=f32[8]", "x=f16[8]"}).workload;
  check_contains(problem_of(bundle), "needs more kernels");
  bundle.entries[0].id.key = checksum("other templates");
  check_contains(problem_of(bundle), "is stale: Kiln 0.0.1 built it");
}

TEST_CASE("a runtime reports a bundle when it opens it") {
  std::string warnings;
  Settings chosen = settings();
  chosen.log = [&](LogLevel, const std::string& message) { warnings += message; };
  Bundle bundle = bundle_for({"x=f32[8]"}, cuda::kAnyMajor);
  const std::string bytes = encode(bundle);
  chosen.bundles = {Resource::in_memory(bytes)};
  const Runtime opened(chosen);
  check_contains(warnings, "the bundle (in memory) is");
  chosen.bundles = {Resource::in_memory(std::string_view(bytes).substr(0, 500))};
  check_error([&] { const Runtime refused(chosen); }, ErrorCode::io, {"truncated or altered"});
  chosen.bundles = {"/nowhere/app.kiln"};
  check_error([&] { const Runtime refused(chosen); }, ErrorCode::io,
              {"cannot read the bundle '/nowhere/app.kiln'"});
}

}  // namespace
}  // namespace kiln::test
