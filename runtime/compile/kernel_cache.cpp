#include "runtime/compile/kernel_cache.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstring>

#include "base/environment.hpp"
#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/spelling.hpp"
#include "cache/json.hpp"
#include "cache/lease.hpp"
#include "runtime/codegen/kernel.hpp"
#include "runtime/codegen/user_files.hpp"
#include "runtime/compile/cache_places.hpp"
#include "runtime/compile/templates.hpp"
#include "runtime/target/target.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln {
namespace {

bool asks_for(const std::string& source, std::string_view line) {
  return unit_in(source).find(line) != std::string_view::npos;
}

// Contraction is off so that fusing two operations never changes how they round. Under fast math,
// lowering chooses what to contract. -default-device would allow
// generic lambdas, but it gives every use of a trait such as is_same a variable that the driver must load.
std::vector<const char*> options_for(const std::string& source) {
  const char* contraction = asks_for(source, kContractionLine) ? "--fmad=true" : "--fmad=false";
  std::vector options = {"--std=c++17", contraction, "--ptxas-options=-v"};
  if (asks_for(source, kFastMathLine)) {
    options.insert(options.begin() + 1, {"--use_fast_math", "-DKILN_FAST_MATH"});
  }
  if (asks_for(source, kDependentLaunchLine)) options.push_back("-DKILN_DEPENDENT_LAUNCH");
  if (asks_for(source, kLineInfoLine)) options.push_back("--generate-line-info");
  return options;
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

std::shared_future<KernelCache::Entry> ready(KernelCache::Entry entry) {
  std::promise<KernelCache::Entry> promise;
  promise.set_value(std::move(entry));
  return promise.get_future();
}

}  // namespace

std::string kernel_key(std::string_view object_format, const std::string& source, int arch) {
  const std::string arch_name = std::to_string(arch);
  const std::string source_digest = digest_with_includes(source);
  std::vector<std::string_view> parts = {object_format, arch_name, source_digest};
  for (const char* option : options_for(source)) parts.emplace_back(option);
  return digest(parts);
}

// A program may have 256 KiB, and hundreds of kernels.
std::string excerpt_of(const std::string& program) {
  constexpr std::size_t kLongest = 1000;
  return shortened(program, kLongest);
}

void credit_call(cache::Description& description, const Signature& call) {
  description.program = excerpt_of(call.program);
  description.call = call.program.empty() ? "" : op_of(call);
  description.dtypes.clear();
  for (const auto& [name, type] : call.parameters) {
    if (const auto* tensor = std::get_if<TensorSpec>(&type)) {
      description.dtypes.emplace_back(name_of(tensor->dtype));
    }
  }
}

cache::Entry credited(cache::Entry entry, const Signature& call) {
  auto description = cache::Description::from_json(entry.description);
  credit_call(description, call);
  entry.description = description.to_json();
  return entry;
}

bool is_older_compiler(const std::string& version, const std::string& other) {
  return strverscmp(version.c_str(), other.c_str()) < 0;
}

KernelCache::KernelCache(const Settings& settings, std::string object_format, int driver_major,
                         cache::Purpose purpose)
    : nvrtc_setting_(environment::nvrtc(settings.nvrtc)),
      object_format_(std::move(object_format)),
      variants_{cuda::kOldestMajor, driver_major},
      log_(settings),
      store_(cache_places(settings), purpose,
             {std::bind_front(&Log::warn, &log_), std::bind_front(&Log::note, &log_)}) {}

KernelCache::Entry KernelCache::get(const std::string& name, const std::string& source, int arch,
                                    const Signature& call, const Explain& explain) {
  const Order order = {key_of(source, arch), name, source, arch, call, explain};
  std::promise<Entry> promise;
  std::unique_lock lock(mutex_);
  Slot& slot = entries_[order.key];
  // A fork's child lacks the thread that was getting it.
  const bool is_new = !slot.is_ready() && std::exchange(slot.process, getpid()) != getpid();
  if (is_new) slot.entry = promise.get_future();
  const std::shared_future<Entry> entry = slot.entry;
  lock.unlock();
  if (!is_new) {
    // The other thread may be stuck.
    const bool is_ready = entry.wait_for(cache::Patience().longest_wait) == std::future_status::ready;
    if (!is_ready) return std::make_shared<cache::Entry>(build(order));
    // If it failed, this thread tries for itself, so that no two share an exception.
    return entry.get() != nullptr ? entry.get() : get(name, source, arch, call, explain);
  }
  try {
    promise.set_value(obtain(order));
  } catch (...) {
    // Forgotten, because the cause may pass: someone may prewarm the cache or install NVRTC.
    lock.lock();
    entries_.erase(order.key);
    promise.set_value(nullptr);
    throw;
  }
  store_.prune_if_due();
  return entry.get();
}

KernelCache::Entry KernelCache::get_if_cached(const std::string& name, const std::string& source, int arch) {
  const std::string key = key_of(source, arch);
  std::unique_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) {
    return found->second.is_ready() ? found->second.entry.get() : nullptr;
  }
  lock.unlock();
  std::optional<cache::Entry> stored = find_on_disk(key).entry;
  if (!stored) return nullptr;
  Entry entry = std::make_shared<cache::Entry>(std::move(*stored));
  lock.lock();
  const bool is_new = entries_.try_emplace(key, Slot{ready(entry)}).second;
  lock.unlock();
  if (is_new) note_hit(name, arch, key);
  store_.prune_if_due();
  return entry;
}

KernelCache::Entry KernelCache::get_up_to_date(const std::string& name, const std::string& source, int arch,
                                               const Signature& call) {
  Entry entry = get(name, source, arch, call);
  if (!is_outdated(*entry)) return entry;
  const Explain explain = [] { return "An older NVRTC built the one that was cached."; };
  const Order order = {entry->id.key, name, source, arch, call, explain};
  entry = std::make_shared<cache::Entry>(store_.obtain(
      order.key, variants_, [&] { return build(order); },
      [&](const cache::Entry& found) { return is_outdated(found); }));
  const std::scoped_lock lock(mutex_);
  entries_[order.key].entry = ready(entry);
  return entry;
}

bool KernelCache::is_outdated(const cache::Description& description) {
  if (is_strict_ || description.format != object_format_) return false;
  try {
    const int arch = parse_target(description.arch).arch;
    const cuda::Nvrtc& nvrtc = compiler(arch);
    return nvrtc.nearest_arch(arch) != 0 && is_older_compiler(description.compiler, nvrtc.version());
  } catch (const Error&) {
    return false;
  }
}

bool KernelCache::is_outdated(const cache::Entry& entry) {
  return is_outdated(cache::Description::from_json(entry.description));
}

bool KernelCache::has(const std::string& source, int arch) {
  const std::string key = key_of(source, arch);
  std::unique_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found != entries_.end() && found->second.is_ready()) return true;
  lock.unlock();
  return find_on_disk(key).entry.has_value();
}

void KernelCache::keep(const cache::Entry& entry) {
  if (is_strict_ || store_.keep(entry)) return;
  fail(ErrorCode::io, "cannot store a kernel in {}, which is full or not writable",
       store_.needed_folder().root().native());
}

std::map<cache::Id, cache::Description> KernelCache::list_for(const std::string& program) const {
  auto listed = store_.list(cache::Description::program_field(excerpt_of(program)));
  std::erase_if(listed, [&](const auto& item) { return item.second.format != object_format_; });
  return listed;
}

KernelCache::Entry KernelCache::obtain(const Order& order) {
  bool was_built = false;
  const auto build_and_note = [&] {
    was_built = true;
    return build(order);
  };
  // Strict mode does not wait for another process's compiler either.
  std::optional<cache::Entry> entry =
      is_strict_ ? find_on_disk(order.key).entry : store_.obtain(order.key, variants_, build_and_note);
  if (!entry) entry = build_and_note();
  if (!was_built) note_hit(order.name, order.arch, order.key);
  return std::make_shared<cache::Entry>(std::move(*entry));
}

void KernelCache::note_hit(const std::string& name, int arch, const std::string& key) {
  ++cached_;
  if (log_.takes_notes()) log_.note(formatted("found {} for sm_{} in the cache as {}", name, arch, key));
}

void KernelCache::require_compiler(const Order& order) {
  try {
    if (is_strict_) {
      fail(ErrorCode::no_compiler, "strict mode forbids compiling (KILN_STRICT or Settings::strict).");
    }
    compiler(order.arch);
  } catch (const Error& error) {
    const cache::Reading other = store_.find(order.key, {cuda::kOldestMajor, cuda::kAnyMajor});
    std::string state = other.entry ? "too new for this driver" : "not cached";
    if (!other.problem().empty()) state = "damaged (its file " + other.problem() + ")";
    fail(error.code(), "kernel {} for sm_{} is {} in {}, and {}", order.name, order.arch, state,
         store_.paths(), error.what());
  }
}

cache::Entry KernelCache::build(const Order& order) {
  const auto& [key, name, source, arch, call, explain] = order;
  ++missed_;
  require_compiler(order);
  const std::string explanation = explain && log_.takes_notes() ? ". " + explain() : "";
  const auto start = std::chrono::steady_clock::now();
  cuda::Compilation built = compile(name, source, arch);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  ++compiled_;
  compile_seconds_ += time.count();
  log_.note(formatted("compiled {} for sm_{} in {:.0f} ms as {}{}", name, arch, 1e3 * time.count(), key,
                      explanation));
  cache::Description description = {
      .name = name,
      .arch = formatted("sm_{}", arch),
      .format = object_format_,
      .compiler = compiler(arch).version(),
      .figures = {{"registers", figure_in(built.log, " registers")},
                  {"spill_bytes", figure_in(built.log, " bytes spill stores")},
                  {"static_shared_bytes", figure_in(built.log, " bytes smem")}}};
  credit_call(description, call);
  return {{key, compiler(arch).major}, std::move(built.object), source, description.to_json()};
}

Counters KernelCache::counters() const {
  return {.compiled = compiled_, .cached = cached_, .missed = missed_, .compile_seconds = compile_seconds_};
}

cuda::Compilation KernelCache::compile(const std::string& name, const std::string& source, int arch) {
  const std::vector<SourceFile> files = user_files_in(source);
  std::vector<cuda::Header> headers = included_templates(source);
  for (const SourceFile& file : files) headers.push_back({file.name, file.text});
  return compiler(arch).compile(name, std::string(unit_in(source)), headers, arch,
                                asks_for(source, kHopperLine), options_for(source));
}

const cuda::Nvrtc& KernelCache::compiler(int arch) {
  const std::scoped_lock lock(compiler_mutex_);
  if (const auto found = compilers_.find(arch); found != compilers_.end()) return found->second;
  cuda::Nvrtc nvrtc = cuda::Nvrtc::load(nvrtc_setting_, variants_.newest, arch);
  if (nvrtc.object_format != object_format_) {
    fail(
        ErrorCode::no_compiler,
        "the compiler {} emits '{}' where '{}' is needed. Set KILN_DRIVER and KILN_NVRTC to a matching pair.",
        nvrtc.path, nvrtc.object_format, object_format_);
  }
  return compilers_[arch] = std::move(nvrtc);
}

}  // namespace kiln
