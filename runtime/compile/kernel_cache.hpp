// From a kernel's source to its object: in memory, else on disk, else from NVRTC.
#pragma once

#include <future>
#include <mutex>
#include <unordered_map>

#include "cache/store.hpp"
#include "kiln/runtime.hpp"
#include "runtime/compile/log.hpp"
#include "runtime/cuda/nvrtc.hpp"

namespace kiln {

std::string kernel_key(std::string_view object_format, const std::string& source, int arch);

/// Makes `call`, a canonical signature, the one that first needed the entry.
void credit_call(cache::Description& description, const Signature& call);
cache::Entry credited(cache::Entry entry, const Signature& call);

/// How much of a program a description holds.
std::string excerpt_of(const std::string& program);

/// Compares versions such as "12.9" and "13.0".
bool is_older_compiler(const std::string& version, const std::string& other);

/// Threads compile different kernels side by side, and wait for one that another is already compiling.
class KernelCache {
 public:
  using Entry = std::shared_ptr<const cache::Entry>;

  /// Says for the log why a kernel has to be compiled.
  using Explain = std::function<std::string()>;

  /// `object_format` and `driver_major` are those of the driver that will load the objects.
  explicit KernelCache(const Settings& settings, std::string object_format = "cubin",
                       int driver_major = cuda::kAnyMajor, cache::Purpose purpose = cache::Purpose::serving);

  std::string key_of(const std::string& source, int arch) const {
    return kernel_key(object_format_, source, arch);
  }

  /// `call` goes into the description of a new entry, whose figures are "registers", "spill_bytes" and
  /// "static_shared_bytes".
  Entry get(const std::string& name, const std::string& source, int arch, const Signature& call = {},
            const Explain& explain = {});

  /// The same, but it gives null in place of compiling or waiting.
  Entry get_if_cached(const std::string& name, const std::string& source, int arch);

  /// Like `get`, but it compiles an outdated entry again, since minor releases of NVRTC mend miscompiles.
  Entry get_up_to_date(const std::string& name, const std::string& source, int arch, const Signature& call);

  /// Whether the compiler at hand is newer than the one that built it. That loads the compiler. It is false
  /// in strict mode, and where there is no compiler.
  bool is_outdated(const cache::Description& description);
  bool is_outdated(const cache::Entry& entry);

  /// Whether `get` would return without compiling or waiting.
  bool has(const std::string& source, int arch);

  /// Makes sure that it is in the folder, to be evicted last. Throws if it cannot be. In strict mode it does
  /// nothing.
  void keep(const cache::Entry& entry);

  /// From now on, `get` throws in place of compiling. No other thread may be using the cache yet.
  void forbid_compiling() { is_strict_ = true; }
  bool is_strict() const { return is_strict_; }

  /// The entries on disk that this program was the first to need.
  std::map<cache::Id, cache::Description> list_for(const std::string& program) const;

  /// The intact entry from the newest compiler that suits the driver.
  cache::Reading find_on_disk(const std::string& key, cache::Purpose purpose = cache::Purpose::serving) {
    return store_.find(key, variants_, purpose);
  }

  /// Compiles without looking in the cache or adding to it.
  cuda::Compilation compile(const std::string& name, const std::string& source, int arch);

  /// Loaded on first use. With an architecture, it is one that knows it, if there is any.
  const cuda::Nvrtc& compiler(int arch = 0);

  cache::Store& store() { return store_; }
  const cache::Store& store() const { return store_; }
  const Log& log() const { return log_; }
  const std::string& object_format() const { return object_format_; }
  Counters counters() const;

 private:
  struct Order {
    std::string key;
    const std::string& name;
    const std::string& source;
    int arch;
    const Signature& call;
    const Explain& explain;
  };

  struct Slot {
    std::shared_future<Entry> entry;
    int process = 0;

    bool is_ready() const {
      return entry.valid() && entry.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    }
  };

  Entry obtain(const Order& order);
  void note_hit(const std::string& name, int arch, const std::string& key);
  cache::Entry build(const Order& order);
  void require_compiler(const Order& order);

  const std::string nvrtc_setting_;
  const std::string object_format_;
  const cache::Variants variants_;
  const Log log_;
  bool is_strict_ = false;
  cache::Store store_;
  std::atomic<std::int64_t> compiled_ = 0;
  std::atomic<std::int64_t> cached_ = 0;
  std::atomic<std::int64_t> missed_ = 0;
  std::atomic<double> compile_seconds_ = 0;

  std::mutex mutex_;
  std::unordered_map<std::string, Slot> entries_;

  std::mutex compiler_mutex_;
  std::map<int, cuda::Nvrtc> compilers_;
};

}  // namespace kiln
