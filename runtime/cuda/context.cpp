#include "runtime/cuda/context.hpp"

#include "runtime/cuda/heap.hpp"

namespace kiln::cuda {
namespace {

// A destroyed context's handle may be used again, but never its id.
unsigned long long id_of(const Driver& driver, ContextHandle handle) {
  unsigned long long id = 0;
  driver.check(driver.cuCtxGetId(handle, &id), "identify the context");
  return id;
}

}  // namespace

Context::Context(const Driver& driver, ContextHandle handle)
    : driver_(driver), handle_(handle), id_(id_of(driver, handle)) {
  driver.check(driver.cuCtxGetDevice(&device_), "find the context's GPU");
  arch_ = driver.arch(device_);
  sm_count_ = driver.attribute(device_, kSmCount);
  model_ = driver.model(device_);
  heap_ = std::make_unique<Heap>(*this);
}

Context::~Context() = default;

bool Context::is(ContextHandle handle) const { return handle == handle_ && id_of(driver_, handle) == id_; }

Function Context::load(const std::string& key, const std::string& object, const std::string& name,
                       int shared_bytes) {
  const std::scoped_lock lock(mutex_);
  auto& [function, most_shared_bytes] = functions_[key];
  if (function != nullptr && shared_bytes <= most_shared_bytes) return function;
  const CaptureExemption exemption(driver_);
  if (function == nullptr) {
    Module module = nullptr;
    driver_.check(driver_.cuModuleLoadData(&module, object.data()), "load " + name);
    driver_.check(driver_.cuModuleGetFunction(&function, module, name.c_str()), "find " + name);
  }
  if (shared_bytes > most_shared_bytes) {
    driver_.check(driver_.cuFuncSetAttribute(function, kMaxDynamicSharedBytes, shared_bytes),
                  "reserve shared memory for " + name);
    most_shared_bytes = shared_bytes;
  }
  return function;
}

StatusWord Context::new_status_word() {
  constexpr std::size_t kWordsPerPage = 1024;
  const std::scoped_lock lock(mutex_);
  if (spare_status_words_.empty()) {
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

ContextScope::ContextScope(const Driver& driver, ContextHandle handle) : driver_(driver), handle_(handle) {
  if (context_of(driver, nullptr) == handle) return;
  driver.check(driver.cuCtxPushCurrent_v2(handle), "enter the context");
  has_pushed_ = true;
}

ContextScope::~ContextScope() {
  ContextHandle popped = nullptr;
  if (has_pushed_) driver_.cuCtxPopCurrent_v2(&popped);
}

Context& ContextScope::context() const {
  static auto& contexts = *new std::map<std::pair<const Driver*, unsigned long long>, Context>;
  static std::mutex mutex;
  const unsigned long long id = id_of(driver_, handle_);
  const std::scoped_lock lock(mutex);
  return contexts.try_emplace({&driver_, id}, driver_, handle_).first->second;
}

Graph capturing_graph(const Driver& driver, StreamHandle stream) {
  int status = kNotCapturing;
  Graph graph = nullptr;
  driver.check(driver.cuStreamGetCaptureInfo_v2(stream, &status, nullptr, &graph, nullptr, nullptr),
               "use the stream");
  return status == kCapturing ? graph : nullptr;
}

bool is_bound_by_capture(const Driver& driver, StreamHandle stream) {
  int capture = kNotCapturing;
  const Status status =
      driver.cuStreamGetCaptureInfo_v2(stream, &capture, nullptr, nullptr, nullptr, nullptr);
  return status == kCaptureImplicit || capture != kNotCapturing;
}

}  // namespace kiln::cuda
