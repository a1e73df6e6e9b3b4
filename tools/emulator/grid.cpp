#include "tools/emulator/grid.hpp"

#include <algorithm>
#include <numeric>

#include "tools/emulator/barriers.hpp"
#include "tools/emulator/card.hpp"
#include "tools/emulator/copies.hpp"
#include "tools/emulator/shared_memory.hpp"
#include "tools/emulator/state.hpp"
#include "tools/emulator/wgmma.hpp"

namespace kiln::emulator {
namespace {

class Run {
 public:
  Run(const Grid& grid, int clusters) : grid_(grid), has_started_(clusters), shuffle_(seed()) {}

  std::optional<Fault> all() {
    std::vector<int> order(has_started_.size());
    std::iota(order.begin(), order.end(), 0);
    if (seed() != 0) std::ranges::shuffle(order, shuffle_);
    for (const int number : order) run(number, 0);
    return fault_;
  }

 private:
  // A card starts blocks in the order of their numbers, which a block that polls may count on. So those
  // before it then run, in order, and so with none left to poll for.
  void run(int number, int first_instance) {
    if (fault_ || has_started_[number]) return;
    has_started_[number] = true;
    Cluster cluster(grid_, number, first_instance, seed() != 0 ? &shuffle_ : nullptr);
    while (!fault_ && !cluster.run()) {
      while (first_instance == 0 && in_order_ < number) run(in_order_++, grid_.cluster_size);
    }
    if (!fault_) fault_ = cluster.fault;
  }

  const Grid& grid_;
  std::vector<bool> has_started_;
  int in_order_ = 0;  // All before it have started.
  std::mt19937_64 shuffle_;
  std::optional<Fault> fault_;
};

}  // namespace

Machine& machine() {
  static Machine machine = {
      .thread = 0,
      .block = 0,
      .threads = {},
      .blocks = {},
      .exchange_among = exchange_among,
      .barrier = barrier,
      .pdl_wait = [] { this_thread().has_passed_pdl_wait = true; },
      .allow_reading_ahead = [](bool is_allowed) { this_thread().reads_ahead = is_allowed; },
      .check_global = check_global,
      .check_store = check_store,
      .check_prefetch = check_prefetch,
      .poll = [] { this_cluster().poll(); },
      .cp_async = cp_async,
      .cp_async_commit_group = cp_async_commit_group,
      .cp_async_wait_group = cp_async_wait_group,
      .shared_address = shared_address,
      .in_block = in_block,
      .cluster_arrive = cluster_arrive,
      .cluster_wait = cluster_wait,
      .mbarrier_init = mbarrier_init,
      .mbarrier_arrive = mbarrier_arrive,
      .mbarrier_wait_parity = mbarrier_wait_parity,
      .st_async = st_async,
      .tma_load = tma_load,
      .tma_store = tma_store,
      .tma_store_wait_read = tma_store_wait_read,
      .fence_proxy_async = fence_proxy_async,
      .wgmma_fence = wgmma_fence,
      .wgmma = wgmma,
      .wgmma_commit_group = wgmma_commit_group,
      .wgmma_wait_group = wgmma_wait_group};
  return machine;
}

cuda::Status run_grid(const Grid& grid) {
  const std::uint64_t blocks = std::uint64_t{grid.blocks.x} * grid.blocks.y * grid.blocks.z;
  if (!std::in_range<int>(blocks)) return kNotSupported;
  machine().threads = grid.threads;
  machine().blocks = grid.blocks;
  try {
    const std::optional<Fault> fault = Run(grid, static_cast<int>(blocks) / grid.cluster_size).all();
    return fault ? with_report(fault->status, formatted("in {}, {}", grid.kernel->name(), fault->report))
                 : cuda::kSuccess;
  } catch (const std::exception& error) {
    return with_report(kLaunchFailed, error.what());
  }
}

}  // namespace kiln::emulator
