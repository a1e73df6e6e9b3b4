// The threads of one cluster, which run side by side, and all that they wait for. A launch without clusters
// has clusters of one block.
//
// A warp runs until all its lanes wait. Asynchronous work completes only when nothing else can run, and then
// only the piece that a thread waits for. So whatever a kernel forgets to wait for has not happened.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <utility>

#include "base/formatted.hpp"
#include "tools/emulator/device/machine.cuh"
#include "tools/emulator/fiber.hpp"
#include "tools/emulator/object.hpp"
#include "tools/emulator/status.hpp"

namespace kiln::emulator {

constexpr int kWarpSize = 32;

/// Bytes of it are a NaN in every float dtype.
constexpr char kPoison = '\xff';

struct Thread;
struct Warp;
struct Block;
class Operand;

/// What ended a kernel.
struct Fault {
  cuda::Status status;
  std::string report;
};

/// A barrier's count of arrivals, or another thing that threads wait for.
struct Waitable {
  std::vector<Thread*> waiters;
  unsigned phase = 0;  ///< How often it has let them go on.
  int arrived = 0;
  int expected = 0;

  void end_phase();
};

struct Mbarrier : Waitable {
  Block* block = nullptr;
  int pending_bytes = 0;  ///< Below 0, if bytes have come before they were expected.
};

/// Bytes on their way to shared memory, which count at an mbarrier when they land.
struct Transfer {
  Mbarrier* barrier;
  int bytes;
  std::function<void()> land;
};

/// An asynchronous instruction that one of its issuer's `wait_group`s completes.
struct GroupedWork {
  int group;
  std::function<void()> complete;
};

struct WorkGroups {
  std::deque<GroupedWork> pending;
  int committed = 0;

  void add(std::function<void()> complete) { pending.push_back({committed, std::move(complete)}); }
  bool has_more_than(int groups) const {
    return !pending.empty() && pending.front().group < committed - groups;
  }
  void complete_all_but(int groups);
};

struct Thread {
  Thread(Warp& own, int number, void (*body)()) : warp(&own), index(number), fiber(body) {}

  Warp* warp;
  int index;  ///< In its block.
  Fiber fiber;
  bool has_ended = false;
  bool has_passed_pdl_wait = false;
  bool reads_ahead = false;
  const std::function<std::string()>* awaited = nullptr;  ///< Says what it waits for.
  std::optional<unsigned> cluster_phase;                  ///< In which it arrived, until it has waited.
  std::unique_ptr<WorkGroups> copies, stores;
};

/// A warp's 16 rows of accumulators, while wgmma works on them.
struct Accumulators {
  std::array<float*, kWarpSize> registers;
  std::vector<float> values;  ///< By (column, row).
  int wgmmas = 0;
};

/// Where some lanes of a warp meet.
struct Convergence : Waitable {
  unsigned mask = ~0U;
  const char* instruction = nullptr;
  bool needs_all = false;  ///< Lanes that have ended are missed.

  /// Two sets, since a lane makes its next offer while others still read the last ones.
  std::array<std::array<Offer, kWarpSize>, 2> offers = {};
};

struct Warp {
  Block* block = nullptr;
  std::vector<Thread*> lanes;
  unsigned live = 0;   ///< A bit for each lane that has not ended.
  unsigned ready = 0;  ///< And for each that can run.
  bool is_queued = false;

  std::list<Convergence> convergences;  ///< One for each mask.

  std::array<const Wgmma*, kWarpSize> wgmma_operands = {};
  bool is_fenced = false;
  WorkGroups wgmmas;
  std::list<Accumulators> accumulators;
};

struct Block {
  static constexpr int kBarriers = 16;

  int index;  ///< In the grid.
  const Instance* instance;
  int live_threads;
  std::array<Waitable, kBarriers> barriers = {};

  /// Its dynamic shared memory as TMA and wgmma see it, which lacks what threads wrote after their last
  /// fence.
  std::vector<char> async_view = {};
  bool has_fenced = false;

  /// The B that wgmma last read, by its descriptor, columns, element and order.
  std::map<std::tuple<std::uint64_t, int, Element, bool>, std::shared_ptr<Operand>> decoded = {};
};

struct Grid {
  Kernel* kernel;
  void* const* parameters;
  Extents blocks, threads;
  int cluster_size;
  int shared_bytes;
  bool is_dependent;
};

class Cluster {
 public:
  /// Its blocks run in the kernel's instances from `first_instance` on. With `shuffle`, warps take turns at
  /// random.
  Cluster(const Grid& grid, int number, int first_instance, std::mt19937_64* shuffle);

  /// False if it stopped since a thread polls. It then goes on at the next call.
  bool run();

  const Grid& grid;
  std::deque<Block> blocks;
  Waitable barrier;
  std::map<const void*, Mbarrier> mbarriers;
  std::list<Transfer> transfers;
  std::vector<std::function<void()>> global_writes;  ///< Which nothing waits for but the end of the kernel.
  std::optional<Fault> fault;

  void make_ready(Thread& thread);

  /// These are for the running thread. The first goes on once no other work can.
  void yield_to_all();
  void poll();

 private:
  static void run_thread();
  void end_thread(Thread& thread);
  void run_warp(Warp& warp);
  bool complete_async_work();
  void report_deadlock();

  template <class Items, class BlockOf>
  auto take_next(Items& items, BlockOf block_of);

  std::mt19937_64* shuffle_;
  std::deque<Warp> warps_;
  std::deque<Thread> threads_;
  std::deque<Warp*> queue_;
  std::deque<Thread*> yielded_;
  Block* latest_block_ = nullptr;
  bool has_polled_ = false;
  bool is_polling_ = false;
};

/// What each loaded kernel's `kiln_machine` points to.
Machine& machine();

Cluster& this_cluster();
Thread& this_thread();
inline Block& this_block() { return *this_thread().warp->block; }

/// Suspends the running thread until the phase ends. `describe` is for the report of a deadlock.
void wait_for(Waitable& waitable, const std::function<std::string()>& describe);

/// Ends the kernel, with a report that names the running thread.
[[noreturn]] void stop_kernel(cuda::Status status, const std::string& problem);

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> problem, Values&&... values) {
  stop_kernel(kLaunchFailed, fmt::format(problem, std::forward<Values>(values)...));
}

}  // namespace kiln::emulator
