#include "runtime/cuda/heap.hpp"

#include <thread>
#include <utility>

#include "runtime/core/formatted.hpp"
#include "runtime/cuda/marker.hpp"

namespace kiln::cuda {

using detail::Allocation;

namespace {

// A pool of Kiln's own leaves the settings of the process's default pool alone. Pools belong to a device
// and outlive contexts, so those share one. Null if the device has no pools.
Pool pool_of(const Driver& driver, int device) {
  static auto& pools = *new std::map<std::pair<const Driver*, int>, Pool>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  Pool& pool = pools[{&driver, device}];
  if (pool != nullptr || driver.attribute(device, kHasPools) == 0) return pool;
  const CaptureExemption exemption(driver);
  const PoolProperties properties = {kPinnedAllocation, 0, kOnDevice, device, {}};
  driver.check(driver.cuMemPoolCreate(&pool, &properties), "create a memory pool");
  std::uint64_t idle_bytes_kept = std::uint64_t{256} << 20;
  driver.check(driver.cuMemPoolSetAttribute(pool, kReleaseThreshold, &idle_bytes_kept),
               "set up the memory pool");
  return pool;
}

}  // namespace

class Heap::OrderedBlock final : public Allocation {
 public:
  OrderedBlock(Heap& heap, Address address, const Stream& stream)
      : Allocation(address), heap_(heap), free_{address, stream, {}} {}

  ~OrderedBlock() override {
    try {
      const ContextScope scope(heap_.context_);
      if (thread_ != std::this_thread::get_id()) free_.stream = on_any_thread(free_.stream);
      heap_.free_or_postpone(std::move(free_));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The context is gone or ruined, and there is no stream left to free on.
    }
  }

  void record_stream(const Stream& stream) override {
    const std::scoped_lock lock(heap_.mutex_);
    auto& others = free_.other_streams;
    const Stream other = on_any_thread(stream);
    if (std::ranges::find(others, other.handle(), &Stream::handle) == others.end()) others.push_back(other);
  }

 private:
  Heap& heap_;
  OrderedFree free_;
  const std::thread::id thread_ = std::this_thread::get_id();
};

// Its last owner may be a graph, whose callback must not call the driver. The heap frees it later.
class Heap::UnorderedBlock final : public Allocation {
 public:
  UnorderedBlock(Heap& heap, Address address) : Allocation(address), heap_(heap) {}

  ~UnorderedBlock() override {
    const std::scoped_lock lock(heap_.mutex_);
    heap_.dropped_unordered_.push_back(address());
  }

  // cuMemFree waits for every stream.
  void record_stream(const Stream& /*stream*/) override {}

 private:
  Heap& heap_;
};

Heap::Heap(const Context& context)
    : context_(context), driver_(context.driver()), pool_(pool_of(driver_, context.device())) {}

std::shared_ptr<Allocation> Heap::allocate(Int bytes, const Stream& stream) {
  Graph graph = capturing_graph(driver_, stream.handle());
  if (graph != nullptr || pool_ == nullptr) {
    // A graph with allocation nodes could not be instantiated twice, nor replayed while its outputs live.
    auto block = allocate_unordered(bytes);
    if (graph != nullptr) share_with_graph(block, graph);
    return block;
  }
  retry_postponed(stream);
  const CaptureExemption exemption(driver_);
  Address address = 0;
  Status status = driver_.cuMemAllocFromPoolAsync(&address, bytes, pool_, stream.handle());
  if (status == kOutOfMemory) {
    free_unordered();
    status = driver_.cuMemAllocFromPoolAsync(&address, bytes, pool_, stream.handle());
  }
  check_allocation(status, bytes);
  return std::make_shared<OrderedBlock>(*this, address, stream);
}

std::shared_ptr<Allocation> Heap::allocate_unordered(Int bytes) {
  free_unordered();
  const CaptureExemption exemption(driver_);
  Address address = 0;
  check_allocation(driver_.cuMemAlloc_v2(&address, bytes), bytes);
  return std::make_shared<UnorderedBlock>(*this, address);
}

void Heap::share_with_graph(std::shared_ptr<Allocation> block, Graph graph) const {
  using Share = std::shared_ptr<Allocation>;
  auto share = std::make_unique<Share>(std::move(block));
  UserObject object = nullptr;
  const auto drop = [](void* dropped) { delete static_cast<Share*>(dropped); };
  driver_.check(driver_.cuUserObjectCreate(&object, share.get(), drop, 1, kNoDestructorSync),
                "give the graph its memory");
  std::ignore = share.release();
  driver_.check(driver_.cuGraphRetainUserObject(graph, object, 1, kMoveReference),
                "give the graph its memory");
}

void Heap::collect(const Stream& stream) {
  retry_postponed(stream);
  free_unordered();
}

void Heap::free_or_postpone(OrderedFree block) {
  const auto is_captured = [&](const Stream& stream) {
    return is_bound_by_capture(driver_, stream.handle());
  };
  if (is_captured(block.stream) || std::ranges::any_of(block.other_streams, is_captured)) {
    const std::scoped_lock lock(mutex_);
    block.stream = on_any_thread(block.stream);
    postponed_.push_back(std::move(block));
    return;
  }
  const CaptureExemption exemption(driver_);
  for (const Stream& other : block.other_streams) {
    Marker(driver_, other.handle()).hold_back(block.stream.handle());
  }
  driver_.cuMemFreeAsync(block.address, block.stream.handle());
}

// Only a stream that the caller has just passed in is known to exist still.
void Heap::retry_postponed(const Stream& stream) {
  std::vector<OrderedFree> due;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(postponed_, [&](const OrderedFree& block) {
      const bool is_due = block.stream.handle() == on_any_thread(stream).handle();
      if (is_due) due.push_back(block);
      return is_due;
    });
  }
  for (OrderedFree& block : due) free_or_postpone(std::move(block));
}

void Heap::free_unordered() {
  std::unique_lock lock(mutex_);
  const std::vector<Address> dropped = std::exchange(dropped_unordered_, {});
  lock.unlock();
  const CaptureExemption exemption(driver_);
  for (const Address address : dropped) driver_.cuMemFree_v2(address);
}

void Heap::check_allocation(Status status, Int bytes) const {
  if (status != kSuccess) driver_.check(status, formatted("allocate {} bytes on the GPU", bytes));
}

}  // namespace kiln::cuda
