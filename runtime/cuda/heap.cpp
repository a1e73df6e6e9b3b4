#include "runtime/cuda/heap.hpp"

#include <thread>
#include <utility>

#include "base/fail.hpp"

struct kiln::detail::StreamOwner {
  static bool exists_for(const Stream& stream) { return stream.handle_.use_count() > 0; }
};

namespace kiln::cuda {

using detail::Allocation;

namespace {

constexpr Int kIdleBytesKept = 256 << 20;

// A pool ignores cuCtxEnablePeerAccess, and has a list of its own. Without NVSwitch a GPU has at most eight
// peers, and to list more could fail every allocation.
void open_to_peers(const Driver& driver, Pool pool, int device) {
  constexpr std::size_t kMostPeers = 8;
  std::vector<PoolAccess> peers;
  for (int peer = 0; peer < driver.device_count(); ++peer) {
    int can_access = 0;
    if (peer != device) driver.cuDeviceCanAccessPeer(&can_access, peer, device);
    if (can_access != 0) peers.push_back({kOnDevice, peer, kReadAndWrite});
  }
  // If this fails, the pool still serves its own GPU.
  if (!peers.empty() && peers.size() <= kMostPeers) {
    driver.cuMemPoolSetAccess(pool, peers.data(), peers.size());
  }
}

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
  std::uint64_t idle_bytes_kept = kIdleBytesKept;
  driver.check(driver.cuMemPoolSetAttribute(pool, kReleaseThreshold, &idle_bytes_kept),
               "set up the memory pool");
  open_to_peers(driver, pool, device);
  return pool;
}

}  // namespace

class Heap::OrderedBlock final : public Allocation {
 public:
  OrderedBlock(Heap& heap, Piece piece, ResolvedStream stream)
      : Allocation(piece.address), heap_(heap), free_{std::move(piece), std::move(stream), {}} {}

  ~OrderedBlock() override {
    try {
      if (thread_ != std::this_thread::get_id()) free_.stream = free_.stream.on_any_thread();
      heap_.free_or_postpone(std::move(free_));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The context is gone or ruined, and there is no stream left to free on.
    }
  }

  void record_stream(const Stream& stream) override {
    heap_.add_user(free_.other_streams,
                   ResolvedStream(heap_.driver_, stream, &heap_.context_).on_any_thread());
  }

 private:
  Heap& heap_;
  OrderedFree free_;
  const std::thread::id thread_ = std::this_thread::get_id();
};

// Its last owner may be a graph, whose callback must not call the driver. The heap frees it later.
class Heap::UnorderedBlock final : public Allocation {
 public:
  UnorderedBlock(Heap& heap, Piece piece)
      : Allocation(piece.address), heap_(heap), piece_(std::move(piece)) {}

  ~UnorderedBlock() override {
    // Now, since the context may end before the heap gets round to it.
    piece_.account->refund(piece_.bytes);
    const std::scoped_lock lock(heap_.mutex_);
    heap_.dropped_bytes_ += piece_.bytes;
    heap_.dropped_unordered_.push_back(std::move(piece_));
  }

  // Its freeing waits for every stream.
  void record_stream(const Stream& /*stream*/) override {}

 private:
  Heap& heap_;
  Piece piece_;
};

// A tensor's turn on a block that belongs to a graph.
class Heap::CapturedBlock final : public Allocation {
 public:
  CapturedBlock(Heap& heap, CaptureSpares::Found found, const CaptureSpares::Branch& branch)
      : Allocation(found.block->address()), heap_(heap), found_(std::move(found)), branch_(branch) {}

  ~CapturedBlock() override {
    try {
      heap_.spares_.add(branch_, found_.block, found_.bytes, users_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The block is then not used again, and goes with its graph.
    }
  }

  void record_stream(const Stream& stream) override {
    heap_.add_user(users_, {heap_.driver_, stream, &heap_.context_});
  }

  bool belongs_to(std::uint64_t capture) const override { return branch_.capture == capture; }

 private:
  Heap& heap_;
  CaptureSpares::Found found_;
  CaptureSpares::Branch branch_;
  std::vector<ResolvedStream> users_;
};

Heap::Heap(Context& context)
    : context_(context), driver_(context.driver()), pool_(pool_of(driver_, context.device())) {}

std::shared_ptr<Allocation> Heap::allocate(const std::shared_ptr<Account>& account, Int bytes,
                                           const Stream& stream) {
  ResolvedStream resolved(driver_, stream);
  std::uint64_t capture = 0;
  if (Graph graph = capturing_graph(driver_, stream.handle(), &capture)) {
    return allocate_in_capture(account, bytes, resolved, graph, capture);
  }
  if (pool_ == nullptr && account->allocator() == nullptr) return allocate_unordered(account, bytes);
  retry_postponed(resolved);
  return std::make_shared<OrderedBlock>(*this, take(account, bytes, &stream), std::move(resolved));
}

// A graph with allocation nodes could not be instantiated twice, nor replayed while its outputs live.
std::shared_ptr<Allocation> Heap::allocate_in_capture(const std::shared_ptr<Account>& account, Int bytes,
                                                      const ResolvedStream& stream, Graph graph,
                                                      std::uint64_t capture) {
  const CaptureSpares::Branch branch(capture, stream.handle(), account.get());
  CaptureSpares::Found found = spares_.take(branch, bytes, stream);
  if (!found.block) {
    // To free waits for the GPU, so a capture does it only to keep what is dropped from piling up.
    if (dropped_bytes_ > kIdleBytesKept) free_unordered();
    std::optional<Piece> piece;
    try {
      piece = take(account, found.bytes, nullptr);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory || found.bytes == bytes) throw;
      piece = take(account, found.bytes = bytes, nullptr);
    }
    found.block = std::make_shared<UnorderedBlock>(*this, std::move(*piece));
    share_with_graph(found.block, graph);
  }
  return std::make_shared<CapturedBlock>(*this, std::move(found), branch);
}

void Heap::add_user(std::vector<ResolvedStream>& users, ResolvedStream user) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(users, user) == users.end()) users.push_back(std::move(user));
}

std::shared_ptr<Allocation> Heap::allocate_unordered(const std::shared_ptr<Account>& account, Int bytes) {
  free_unordered();
  return std::make_shared<UnorderedBlock>(*this, take(account, bytes, nullptr));
}

Heap::Piece Heap::take(const std::shared_ptr<Account>& account, Int bytes, const Stream* stream) {
  // Memory for any stream must not end with a green context.
  std::optional<ContextScope> scope;
  if (stream == nullptr) scope.emplace(context_);
  const CaptureExemption exemption(driver_);
  bool is_within_limit = false;
  for (const bool is_second_try : {false, true}) {
    if (is_second_try) {
      retry_postponed(ResolvedStream(context_), true);
      free_unordered();
    }
    is_within_limit = account->reserve(bytes, is_second_try ? 0 : dropped_bytes_.load());
    if (!is_within_limit) continue;
    Address address = 0;
    try {
      address = try_to_take(account->allocator(), bytes, stream);
    } catch (...) {
      account->settle(bytes, false);
      throw;
    }
    account->settle(bytes, address != 0);
    if (address != 0) return {address, bytes, account};
  }
  std::string cause =
      account->allocator() != nullptr ? "the application's allocator has no room" : "it is full";
  if (!is_within_limit) {
    cause =
        formatted("the limit is {} bytes (KILN_MEMORY_LIMIT or Settings::memory_limit)", account->limit());
  }
  fail(ErrorCode::out_of_memory, "could not allocate {} bytes on GPU {}: {}, and this runtime holds {}",
       bytes, context_.device(), cause, account->usage().bytes);
}

// 0 if there is no room.
Address Heap::try_to_take(Allocator* allocator, Int bytes, const Stream* stream) {
  Address address = 0;
  if (allocator == nullptr) {
    const Status status = stream != nullptr
                              ? driver_.cuMemAllocFromPoolAsync(&address, bytes, pool_, stream->handle())
                              : driver_.cuMemAlloc_v2(&address, bytes);
    if (status == kOutOfMemory) return 0;
    driver_.check(status, "allocate memory on the GPU");
    return address;
  }
  const Stream& used = stream != nullptr ? *stream : own_stream();
  void* pointer = allocator->allocate(bytes, context_.device(), used);
  address = std::bit_cast<Address>(pointer);
  if (address % 16 != 0) {
    allocator->deallocate(pointer, bytes, context_.device(), used);
    fail(ErrorCode::argument, "the application's allocator gave {:#x}, which is not aligned to 16 bytes",
         address);
  }
  // That stream has no work but what the allocator has just queued.
  if (stream == nullptr) {
    driver_.check(driver_.cuStreamSynchronize(used.handle()), "wait for the allocator");
    keep_token();
  }
  return address;
}

void Heap::give_back(const Piece& piece, const Stream* stream) {
  if (Allocator* allocator = piece.account->allocator()) {
    allocator->deallocate(std::bit_cast<void*>(piece.address), piece.bytes, context_.device(),
                          stream != nullptr ? *stream : own_stream());
  } else if (stream != nullptr) {
    driver_.cuMemFreeAsync(piece.address, stream->handle());
  } else {
    driver_.cuMemFree_v2(piece.address);
  }
  if (stream != nullptr) piece.account->refund(piece.bytes);
}

// For what a caller's allocator gives to no stream in particular. It ends with the context.
const Stream& Heap::own_stream() {
  const std::scoped_lock lock(mutex_);
  if (own_stream_.handle() == nullptr) {
    StreamHandle handle = nullptr;
    driver_.check(driver_.cuStreamCreate(&handle, kNonBlockingStream), "create a stream");
    own_stream_ = Stream::wrap(handle);
  }
  return own_stream_;
}

Int Heap::pool_bytes() const {
  std::uint64_t bytes = 0;
  const CaptureExemption exemption(driver_);
  if (pool_ != nullptr) {
    driver_.check(driver_.cuMemPoolGetAttribute(pool_, kReservedBytes, &bytes), "query the pool");
  }
  return static_cast<Int>(bytes);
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
  retry_postponed({driver_, stream});
  free_unordered();
}

void Heap::free_or_postpone(OrderedFree block) {
  if (block.stream.unnamed_in() != nullptr) {
    block.other_streams.push_back(std::exchange(block.stream, ResolvedStream(context_)));
  }
  const ContextScope scope(is_default(block.stream.handle()) ? block.stream.context() : context_);
  if (block.stream.is_bound_by_capture() ||
      std::ranges::any_of(block.other_streams, &ResolvedStream::is_bound_by_capture)) {
    const std::scoped_lock lock(mutex_);
    block.stream = block.stream.on_any_thread();
    postponed_.push_back(std::move(block));
    return;
  }
  const CaptureExemption exemption(driver_);
  for (const ResolvedStream& other : block.other_streams) Marker(other).hold_back(block.stream);
  give_back(block.piece, &block.stream.stream());
}

// A borrowed stream is known to exist still only if the caller has just passed it in. Any other may be about
// to be captured by another thread, so it is left alone unless memory is short.
void Heap::retry_postponed(const ResolvedStream& stream, bool is_short) {
  const auto can_use = [&](const ResolvedStream& other) {
    if (other == stream.on_any_thread()) return true;
    return is_short && (other == ResolvedStream(context_) || detail::StreamOwner::exists_for(other.stream()));
  };
  std::vector<OrderedFree> due;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(postponed_, [&](const OrderedFree& block) {
      const bool is_due = can_use(block.stream);
      if (is_due) due.push_back(block);
      return is_due;
    });
  }
  for (OrderedFree& block : due) free_or_postpone(std::move(block));
}

void Heap::free_unordered() {
  std::unique_lock lock(mutex_);
  std::vector<Piece> dropped = std::exchange(dropped_unordered_, {});
  const Int bytes = dropped_bytes_.exchange(0);
  lock.unlock();
  if (dropped.empty()) return;
  const ContextScope scope(context_);
  const CaptureExemption exemption(driver_);
  const auto is_callers = [](const Piece& piece) { return piece.account->allocator() != nullptr; };
  if (std::ranges::any_of(dropped, is_callers) && !wait_for_all_streams()) {
    lock.lock();
    dropped_bytes_ += bytes;
    std::ranges::move(dropped, std::back_inserter(dropped_unordered_));
    return;
  }
  for (const Piece& piece : dropped) give_back(piece, nullptr);
}

// cuMemFree does. So would cuCtxSynchronize, but that ruins the capture of any thread.
bool Heap::wait_for_all_streams() {
  const std::scoped_lock lock(token_mutex_);
  keep_token();
  const bool has_waited = token_ != 0 && driver_.cuMemFree_v2(std::exchange(token_, 0)) == kSuccess;
  keep_token();
  return has_waited;
}

// Ahead of need, since the GPU may be full by then.
void Heap::keep_token() {
  const std::scoped_lock lock(token_mutex_);
  if (token_ == 0 && driver_.cuMemAlloc_v2(&token_, 1) != kSuccess) token_ = 0;
}

}  // namespace kiln::cuda
