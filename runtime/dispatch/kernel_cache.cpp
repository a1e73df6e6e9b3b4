#include "runtime/dispatch/kernel_cache.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>

#include "cache/hash.hpp"
#include "runtime/core/fail.hpp"
#include "runtime/cuda/library.hpp"
#include "runtime/dispatch/templates.hpp"
#include "runtime/plan/plan.hpp"

namespace kiln {
namespace {

using cuda::setting_or_environment;

// Contraction is off so that fusing two operations never changes how they round. Without
// -default-device, NVRTC takes a generic lambda for host code.
std::array<const char*, 4> options_for(const std::string& source) {
  const bool is_fast = source.find(kFastMathLine) != std::string::npos;
  return {"--std=c++17", "-default-device", is_fast ? "--use_fast_math" : "--fmad=false",
          "--ptxas-options=-v"};
}

std::string home_folder() {
  std::string home = setting_or_environment({}, "HOME");
  if (!home.empty()) return home;
  passwd entry = {};
  passwd* found = nullptr;
  std::array<char, 4096> strings;
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_dir : ".";
}

// Absolute, so that the cache stays where it is when the process changes its folder.
std::filesystem::path cache_folder(const std::string& setting) {
  std::filesystem::path folder = setting_or_environment(setting, "KILN_CACHE_DIR");
  if (folder.empty()) {
    const std::string shared = setting_or_environment({}, "XDG_CACHE_HOME");
    folder = (shared.starts_with('/') ? shared : home_folder() + "/.cache") + "/kiln";
  }
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(folder, error);
  return error ? folder : absolute;
}

// From a variant such as "13.0".
std::pair<int, int> version_of(const std::string& variant) {
  std::pair<int, int> version;
  const char* end = variant.data() + variant.size();
  const char* dot = std::from_chars(variant.data(), end, version.first).ptr;
  if (dot != end) std::from_chars(dot + 1, end, version.second);
  return version;
}

// The number that ptxas prints just before `unit`, as in "Used 32 registers"; 0 if it prints none.
std::int64_t figure_in(std::string_view log, std::string_view unit) {
  // Its remarks use the same words.
  for (std::size_t end = log.find(unit); end != std::string_view::npos; end = log.find(unit, end + 1)) {
    std::int64_t figure = 0;
    const char* word = log.data() + (log.rfind(' ', end - 1) + 1);
    if (std::from_chars(word, log.data() + end, figure).ec == std::errc()) return figure;
  }
  return 0;
}

void print_note(const std::string& note) {
  static_cast<void>(std::fputs(("kiln: " + note + "\n").c_str(), stderr));
}

bool is_set(const std::string& value) { return !value.empty() && value != "0"; }

}  // namespace

KernelCache::KernelCache(const Settings& settings, std::string object_format, int driver_major)
    : nvrtc_setting_(setting_or_environment(settings.nvrtc, "KILN_NVRTC")),
      object_format_(std::move(object_format)),
      driver_major_(driver_major),
      is_logging_(is_set(setting_or_environment({}, "KILN_LOG"))),
      store_(cache_folder(settings.cache_dir)) {}

std::string KernelCache::key_of(const std::string& source, int arch) const {
  const std::string arch_name = std::to_string(arch);
  std::vector<std::string_view> parts = {object_format_, arch_name, source};
  for (const char* option : options_for(source)) parts.emplace_back(option);
  for (const cuda::Header& header : included_templates(source)) parts.push_back(header.text);
  return cache::digest(parts);
}

const cache::Record& KernelCache::get(const std::string& name, const std::string& source, int arch) {
  const std::string key = key_of(source, arch);
  std::promise<cache::Record> promise;
  std::unique_lock lock(mutex_);
  const auto [entry, is_new] = records_.try_emplace(key, promise.get_future());
  const std::shared_future<cache::Record> record = entry->second;
  lock.unlock();
  if (is_new) {
    try {
      promise.set_value(obtain(key, name, source, arch));
    } catch (...) {
      // Forgotten, because the cause may pass: someone may prewarm the cache or install NVRTC.
      promise.set_exception(std::current_exception());
      lock.lock();
      records_.erase(key);
    }
  }
  return record.get();
}

std::optional<cache::Record> KernelCache::find_on_disk(const std::string& key) const {
  auto variants = store_.variants(key);
  std::ranges::sort(variants, std::greater(), version_of);
  for (const std::string& variant : variants) {
    if (version_of(variant).first > driver_major_) continue;
    if (auto record = store_.load(key, variant)) return record;
  }
  return std::nullopt;
}

cache::Record KernelCache::obtain(const std::string& key, const std::string& name, const std::string& source,
                                  int arch) {
  if (auto record = find_on_disk(key)) {
    ++cached_;
    if (is_logging_) print_note(formatted("found {} for sm_{} in the cache as {}", name, arch, key));
    return std::move(*record);
  }
  try {
    compiler();
  } catch (const Error& error) {
    const bool is_absent = store_.variants(key).empty();
    fail(error.code(), "kernel {} for sm_{} is {} in {}, and {}", name, arch,
         is_absent ? "not cached" : "damaged, or too new for this driver,", store_.folder().string(),
         error.what());
  }
  const auto start = std::chrono::steady_clock::now();
  cuda::Compilation built = compile(name, source, arch);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const cache::Record record = {
      key,
      compiler().version(),
      standalone(source),
      std::move(built.object),
      {{"name", name}, {"arch", formatted("sm_{}", arch)}, {"format", object_format_}},
      {{"registers", figure_in(built.log, " registers")},
       {"spill_bytes", figure_in(built.log, " bytes spill stores")},
       {"static_shared_bytes", figure_in(built.log, " bytes smem")}}};
  save(record);
  ++compiled_;
  if (is_logging_) {
    print_note(formatted("compiled {} for sm_{} in {:.0f} ms as {}", name, arch, time.count(), key));
  }
  return record;
}

void KernelCache::save(const cache::Record& record) {
  try {
    store_.save(record);
  } catch (const std::system_error& error) {
    if (has_warned_.exchange(true)) return;
    print_note(formatted("cannot write to the cache in {}: {}; the next process will compile again",
                         store_.folder().string(), error.code().message()));
  }
}

cuda::Compilation KernelCache::compile(const std::string& name, const std::string& source, int arch) {
  const bool is_for_hopper = source.find(kHopperLine) != std::string::npos;
  return compiler().compile(name, source, included_templates(source), arch, is_for_hopper,
                            options_for(source));
}

const cuda::Nvrtc& KernelCache::compiler() {
  const std::scoped_lock lock(compiler_mutex_);
  if (compiler_) return *compiler_;
  cuda::Nvrtc nvrtc = cuda::Nvrtc::load(nvrtc_setting_, driver_major_);
  if (nvrtc.object_format != object_format_) {
    fail(
        ErrorCode::no_compiler,
        "the compiler {} emits '{}' where '{}' is needed. Set KILN_DRIVER and KILN_NVRTC to a matching pair.",
        nvrtc.path, nvrtc.object_format, object_format_);
  }
  return compiler_.emplace(std::move(nvrtc));
}

}  // namespace kiln
