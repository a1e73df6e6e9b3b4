#include "tools/emulator/cluster.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "tools/emulator/barriers.hpp"

namespace kiln::emulator {
namespace {

// No common value is made of it.
constexpr char kGuard = '\xa5';

Cluster* running_cluster;
Thread* running_thread;

}  // namespace

Cluster& this_cluster() { return *running_cluster; }
Thread& this_thread() { return *running_thread; }

void Waitable::end_phase() {
  ++phase;
  arrived = 0;
  for (Thread* waiter : waiters) this_cluster().make_ready(*waiter);
  waiters.clear();
}

void WorkGroups::complete_all_but(int groups) {
  for (; has_more_than(groups); pending.pop_front()) pending.front().complete();
}

void wait_for(Waitable& waitable, const std::function<std::string()>& describe) {
  Thread& thread = this_thread();
  waitable.waiters.push_back(&thread);
  thread.awaited = &describe;
  thread.fiber.suspend();
}

void stop_kernel(cuda::Status status, const std::string& problem) {
  this_cluster().fault = {
      status, formatted("thread {} of block {} {}", this_thread().index, this_block().index, problem)};
  Fiber::leave();
}

Cluster::Cluster(const Grid& launched, int number, int first_instance, std::mt19937_64* shuffle)
    : grid(launched), shuffle_(shuffle) {
  const auto size = static_cast<int>(grid.threads.x * grid.threads.y * grid.threads.z);
  for (int rank = 0; rank < grid.cluster_size; ++rank) {
    const Instance& instance = grid.kernel->instance(first_instance + rank);
    Block& block = blocks.emplace_back(Block{(number * grid.cluster_size) + rank, &instance, size});
    std::memset(instance.shared_memory, kPoison, grid.shared_bytes);
    std::memset(instance.shared_memory + grid.shared_bytes, kGuard, kSharedGuardBytes);
    for (int index = 0; index < size; ++index) {
      if (index % kWarpSize == 0) warps_.emplace_back().block = &block;
      warps_.back().lanes.push_back(&threads_.emplace_back(warps_.back(), index, run_thread));
      warps_.back().live |= 1U << (index % kWarpSize);
      make_ready(threads_.back());
    }
  }
  barrier.expected = static_cast<int>(threads_.size());
  // Odd clusters start their warps backwards, so that code which relies on an order goes wrong.
  if (number % 2 == 1) std::ranges::reverse(queue_);
}

// Unless it shuffles, a block gets as far ahead of the others as it can.
template <class Items, class BlockOf>
auto Cluster::take_next(Items& items, BlockOf block_of) {
  auto next = shuffle_ != nullptr ? items.begin() + (*shuffle_)() % items.size()
                                  : std::ranges::find(items, latest_block_, block_of);
  if (next == items.end()) next = items.begin();
  const auto taken = *next;
  items.erase(next);
  return taken;
}

bool Cluster::run() {
  running_cluster = this;
  is_polling_ = false;
  while (!fault && !is_polling_ && (!queue_.empty() || complete_async_work())) {
    if (!queue_.empty()) run_warp(*take_next(queue_, &Warp::block));
  }
  if (is_polling_) return false;
  if (!fault && !std::ranges::all_of(threads_, &Thread::has_ended)) report_deadlock();
  if (!fault) std::ranges::for_each(global_writes, [](const auto& write) { write(); });
  return true;
}

void Cluster::make_ready(Thread& thread) {
  Warp& warp = *thread.warp;
  warp.ready |= 1U << (thread.index % kWarpSize);
  if (!std::exchange(warp.is_queued, true)) queue_.push_back(&warp);
}

void Cluster::run_warp(Warp& warp) {
  latest_block_ = warp.block;
  machine().block = warp.block->index;
  // In a shuffle, other warps may get a turn at any instruction for which the lanes converge.
  for (bool goes_on = true; warp.ready != 0 && goes_on;
       goes_on = shuffle_ == nullptr || (*shuffle_)() % 4 != 0) {
    for (unsigned lanes = std::exchange(warp.ready, 0); lanes != 0 && !fault; lanes &= lanes - 1) {
      running_thread = warp.lanes[std::countr_zero(lanes)];
      machine().thread = running_thread->index;
      running_thread->fiber.resume();
    }
    if (fault || is_polling_) break;
  }
  warp.is_queued = warp.ready != 0;
  if (warp.is_queued) queue_.push_back(&warp);
}

void Cluster::run_thread() {
  this_block().instance->entry(this_cluster().grid.parameters);
  this_cluster().end_thread(this_thread());
}

void Cluster::end_thread(Thread& thread) {
  Block& block = *thread.warp->block;
  if (!thread.warp->wgmmas.pending.empty()) refuse("ends while its wgmma is in flight");
  if (thread.stores && !thread.stores->pending.empty()) {
    refuse("ends while TMA still reads a box that it stores");
  }
  thread.has_ended = true;
  thread.warp->live &= ~(1U << (thread.index % kWarpSize));
  --block.live_threads;
  leave_barriers();
  if (block.live_threads > 0) return;

  for (const Transfer& transfer : transfers) {
    if (transfer.barrier->block == &block) {
      refuse("ends its block while {} bytes are on their way to it", transfer.bytes);
    }
  }
  char* const end = block.instance->shared_memory + grid.shared_bytes;
  if (std::count(end, end + kSharedGuardBytes, kGuard) < kSharedGuardBytes) {
    stop_kernel(
        kIllegalAddress,
        formatted("ends a block that wrote beyond its {} bytes of dynamic shared memory", grid.shared_bytes));
  }
  // For any other block that still reads it.
  if (blocks.size() > 1) std::fill(block.instance->shared_memory, end, kPoison);
}

void Cluster::yield_to_all() {
  yielded_.push_back(running_thread);
  running_thread->fiber.suspend();
}

void Cluster::poll() {
  if (std::exchange(has_polled_, true) && !is_polling_) return;
  is_polling_ = true;
  make_ready(*running_thread);
  running_thread->fiber.suspend();
}

// Transfers come before the threads that wait for their own work. A producer then runs as far ahead as it can
// while a wgmma still reads its stage. Last come the transfers that no thread waits for.
bool Cluster::complete_async_work() {
  std::deque<std::list<Transfer>::iterator> awaited;
  for (auto transfer = transfers.begin(); transfer != transfers.end(); ++transfer) {
    if (!transfer->barrier->waiters.empty()) awaited.push_back(transfer);
  }
  if (awaited.empty() && !yielded_.empty()) {
    make_ready(*take_next(yielded_, [](const Thread* thread) { return thread->warp->block; }));
    return true;
  }
  if (transfers.empty()) return false;
  const auto transfer =
      awaited.empty() ? transfers.begin() : take_next(awaited, [](auto one) { return one->barrier->block; });
  transfer->land();
  count_bytes(*transfer->barrier, transfer->bytes);
  transfers.erase(transfer);
  return true;
}

void Cluster::report_deadlock() {
  constexpr int kMostLines = 16;
  std::string report = "a deadlock";
  int lines = 0;
  for (auto first = threads_.begin(); first != threads_.end() && lines < kMostLines;) {
    const auto state_of = [](const Thread& thread) {
      return std::pair(thread.warp->block->index, thread.has_ended ? "" : (*thread.awaited)());
    };
    const auto state = state_of(*first);
    const auto end =
        std::find_if(first, threads_.end(), [&](const Thread& other) { return state_of(other) != state; });
    const int last = std::prev(end)->index;
    const bool is_one = last == first->index;
    report +=
        formatted("\n  {} of block {} ",
                  is_one ? formatted("thread {}", last) : formatted("threads {} to {}", first->index, last),
                  state.first);
    if (first->has_ended) {
      report += is_one ? "has ended" : "have ended";
    } else {
      report += (is_one ? "waits for " : "wait for ") + state.second;
    }
    first = end;
    ++lines;
  }
  fault = {kLaunchFailed, report};
}

}  // namespace kiln::emulator
