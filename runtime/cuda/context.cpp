#include "runtime/cuda/context.hpp"

#include <functional>

#include "runtime/cuda/heap.hpp"

namespace kiln::cuda {
namespace {

// A destroyed context's handle may be used again, but never its id.
unsigned long long id_of(const Driver& driver, ContextHandle handle) {
  unsigned long long id = 0;
  driver.check(driver.cuCtxGetId(handle, &id), "identify the context");
  return id;
}

struct Registry {
  std::recursive_mutex mutex;
  std::map<std::tuple<const Driver*, ContextHandle, unsigned long long>, std::unique_ptr<Context>> contexts;
};

Context& registered(const Driver& driver, ContextHandle handle,
                    const std::function<std::unique_ptr<Context>()>& make) {
  static auto& registry = *new Registry;
  const unsigned long long id = id_of(driver, handle);
  const std::scoped_lock lock(registry.mutex);
  std::unique_ptr<Context>& context = registry.contexts[{&driver, handle, id}];
  if (!context) context = make();
  return *context;
}

std::unique_ptr<Context> make_context(const Driver& driver, ContextHandle handle, StreamHandle stream) {
  ContextHandle primary = nullptr;
  GreenContext green = nullptr;
  if (driver.cuStreamGetCtx_v2 != nullptr) {
    // A green context has no per-thread stream.
    driver.check(driver.cuStreamGetCtx_v2(is_default(stream) ? nullptr : stream, &primary, &green),
                 "find the stream's context");
  }
  if (green == nullptr) return std::make_unique<Context>(driver, handle);
  Context& whole = registered(driver, primary, [&] { return std::make_unique<Context>(driver, primary); });
  return std::make_unique<Context>(whole, handle, green);
}

}  // namespace

Context* Context::of(const Driver& driver, StreamHandle stream) {
  ContextHandle handle = context_of(driver, stream);
  if (handle == nullptr) return nullptr;
  // A call asks several times, and this spares it the registry's lock.
  thread_local Context* last = nullptr;
  if (last == nullptr || &last->driver_ != &driver || !last->is(handle)) {
    last = &registered(driver, handle, [&] { return make_context(driver, handle, stream); });
  }
  return last;
}

Context::Context(const Driver& driver, ContextHandle handle)
    : driver_(driver), handle_(handle), id_(id_of(driver, handle)), whole_(*this) {
  const ContextScope scope(driver, handle);
  driver.check(driver.cuCtxGetDevice(&device_), "find the context's GPU");
  arch_ = driver.arch(device_);
  sm_count_ = driver.attribute(device_, kSmCount);
  model_ = driver.model(device_);
  heap_ = std::make_unique<Heap>(*this);
}

Context::Context(Context& primary, ContextHandle handle, GreenContext green)
    : driver_(primary.driver_),
      handle_(handle),
      id_(id_of(driver_, handle)),
      whole_(primary),
      green_(green),
      device_(primary.device_),
      arch_(primary.arch_) {
  DeviceResource partition = {};
  driver_.check(driver_.cuGreenCtxGetDevResource(green, &partition, kSmResource), "count the context's SMs");
  sm_count_ = static_cast<int>(partition.sm_count);
}

Context::~Context() = default;

bool Context::is(ContextHandle handle) const { return handle == handle_ && id_of(driver_, handle) == id_; }

Function Context::load(const std::string& key, const std::string& object, const std::string& name,
                       int shared_bytes, std::optional<int> carveout_percent) {
  if (green_ != nullptr) return whole_.load(key, object, name, shared_bytes, carveout_percent);
  const std::scoped_lock lock(mutex_);
  auto& [function, most_shared_bytes] = functions_[key];
  if (function != nullptr && shared_bytes <= most_shared_bytes) return function;
  const ContextScope scope(*this);
  const CaptureExemption exemption(driver_);
  if (function == nullptr) {
    Module module = nullptr;
    driver_.check(driver_.cuModuleLoadData(&module, object.data()), "load " + name);
    driver_.check(driver_.cuModuleGetFunction(&function, module, name.c_str()), "find " + name);
  }
  if (shared_bytes > most_shared_bytes) {
    driver_.check(driver_.cuFuncSetAttribute(function, kMaxDynamicSharedBytes, shared_bytes),
                  "reserve shared memory for " + name);
    if (carveout_percent) {
      driver_.check(driver_.cuFuncSetAttribute(function, kPreferredCarveout, *carveout_percent),
                    "set the carve-out of " + name);
    }
    most_shared_bytes = shared_bytes;
  }
  return function;
}

bool Context::can_launch(Function function, int threads, int shared_bytes, int cluster) {
  if (cluster <= 1) return true;
  const std::tuple key = {function, threads, shared_bytes, cluster};
  const std::scoped_lock lock(mutex_);
  if (const auto found = fitting_clusters_.find(key); found != fitting_clusters_.end()) return found->second;
  return fitting_clusters_[key] = ask_whether_cluster_fits(function, threads, shared_bytes, cluster);
}

bool Context::ask_whether_cluster_fits(Function function, int threads, int shared_bytes, int cluster) const {
  const ContextScope scope(whole_);
  const CaptureExemption exemption(driver_);
  // The driver learns the partition from the stream.
  StreamHandle handle = nullptr;
  driver_.check(green_ != nullptr ? driver_.cuGreenCtxStreamCreate(&handle, green_, kNonBlockingStream, 0)
                                  : driver_.cuStreamCreate(&handle, kNonBlockingStream),
                "create a stream");
  const std::unique_ptr<void, Status (*)(StreamHandle)> stream(handle, driver_.cuStreamDestroy_v2);
  LaunchAttribute shape = {kClusterShape, {cluster, 1, 1}};
  const LaunchConfig config = {.grid = {static_cast<unsigned>(cluster), 1, 1},
                               .block = {static_cast<unsigned>(threads), 1, 1},
                               .shared_bytes = static_cast<unsigned>(shared_bytes),
                               .stream = handle,
                               .attributes = &shape,
                               .attribute_count = 1};
  int clusters = 0;
  const Status status = driver_.cuOccupancyMaxActiveClusters(&clusters, function, &config);
  if (status == kInvalidClusterSize) return false;
  driver_.check(status, "ask whether a cluster fits");
  return clusters > 0;
}

StatusWord Context::new_status_word() {
  if (green_ != nullptr) return whole_.new_status_word();
  constexpr std::size_t kWordsPerPage = 1024;
  const std::scoped_lock lock(mutex_);
  if (spare_status_words_.empty()) {
    const ContextScope scope(*this);
    const CaptureExemption exemption(driver_);
    void* page = nullptr;
    Address address = 0;
    driver_.check(driver_.cuMemHostAlloc(&page, kWordsPerPage * sizeof(std::uint32_t), kMappedHostMemory),
                  "allocate status words");
    driver_.check(driver_.cuMemHostGetDevicePointer_v2(&address, page, 0), "map status words");
    for (std::size_t i = 0; i < kWordsPerPage; ++i) {
      spare_status_words_.push_back(
          {static_cast<std::uint32_t*>(page) + i, address + (i * sizeof(std::uint32_t))});
    }
  }
  const StatusWord word = spare_status_words_.back();
  spare_status_words_.pop_back();
  *word.host = 0;
  return word;
}

ContextHandle context_of(const Driver& driver, StreamHandle stream) {
  ContextHandle handle = nullptr;
  driver.check(is_default(stream) ? driver.cuCtxGetCurrent(&handle) : driver.cuStreamGetCtx(stream, &handle),
               "find the stream's context");
  return handle;
}

ContextHandle primary_context(const Driver& driver, int ordinal) {
  ContextHandle handle = nullptr;
  driver.check(driver.cuDevicePrimaryCtxRetain(&handle, driver.device(ordinal)),
               "open the GPU's primary context");
  return handle;
}

ContextScope::ContextScope(const Driver& driver, ContextHandle handle) : driver_(driver) {
  if (context_of(driver, nullptr) != handle) enter(handle);
}

ContextScope::ContextScope(Context& context) : driver_(context.driver()), context_(&context) {
  ContextHandle current = context_of(driver_, nullptr);
  if (current != context.handle() && current != context.whole().handle()) enter(context.whole().handle());
}

void ContextScope::enter(ContextHandle handle) {
  driver_.check(driver_.cuCtxPushCurrent_v2(handle), "enter the context");
  has_pushed_ = true;
}

ContextScope::~ContextScope() {
  ContextHandle popped = nullptr;
  if (has_pushed_) driver_.cuCtxPopCurrent_v2(&popped);
}

Graph capturing_graph(const Driver& driver, StreamHandle stream, std::uint64_t* id) {
  int status = kNotCapturing;
  Graph graph = nullptr;
  driver.check(driver.cuStreamGetCaptureInfo_v2(stream, &status, id, &graph, nullptr, nullptr),
               "use the stream");
  return status == kCapturing ? graph : nullptr;
}

}  // namespace kiln::cuda
