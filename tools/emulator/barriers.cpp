#include "tools/emulator/barriers.hpp"

#include <bit>
#include <cstring>

#include "tools/emulator/shared_memory.hpp"

namespace kiln::emulator {
namespace {

// What an mbarrier's word holds, so that data which overwrites one is noticed.
constexpr std::uint64_t kMbarrierMark = 0x7fc16d627fc16d62;

// The PTX ISA's limit for both the arrivals and the bytes.
constexpr unsigned kMostCounted = (1U << 20) - 1;

Convergence& convergence_of(unsigned mask) {
  std::list<Convergence>& all = this_thread().warp->convergences;
  const auto found = std::ranges::find(all, mask, &Convergence::mask);
  return found != all.end() ? *found : all.emplace_back(Convergence{{}, mask});
}

bool is_complete(const Convergence& lanes) {
  return lanes.arrived ==
         (lanes.needs_all ? kWarpSize : std::popcount(lanes.mask & this_thread().warp->live));
}

void release(Convergence& lanes) {
  for (unsigned ended = ~this_thread().warp->live; ended != 0; ended &= ended - 1) {
    lanes.offers[lanes.phase % 2][std::countr_zero(ended)] = {};
  }
  lanes.end_phase();
}

// True for the last lane, which must then release the others.
bool converge(Convergence& lanes, const char* instruction, bool needs_all) {
  if (lanes.arrived == 0) std::tie(lanes.instruction, lanes.needs_all) = std::tie(instruction, needs_all);
  if (lanes.instruction != instruction && std::strcmp(lanes.instruction, instruction) != 0) {
    refuse("is at {}, while other lanes of its warp are at {}", instruction, lanes.instruction);
  }
  ++lanes.arrived;
  if (is_complete(lanes)) return true;
  wait_for(lanes, [instruction] { return formatted("the rest of the warp, at {}", instruction); });
  return false;
}

int expected_at(const Waitable& barrier, const Block& block) {
  return barrier.expected > 0 ? barrier.expected : block.live_threads;
}

void end_phase_if_complete(Mbarrier& barrier) {
  if (barrier.arrived == barrier.expected && barrier.pending_bytes == 0) barrier.end_phase();
}

}  // namespace

const Offer* exchange_among(unsigned mask, const char* instruction, const Offer& offer) {
  const int lane = this_thread().index % kWarpSize;
  if ((mask >> lane & 1) == 0) {
    refuse("is at {} with the mask {:#x}, which lacks its own lane", instruction, mask);
  }
  Convergence& lanes = convergence_of(mask);
  auto& offers = lanes.offers[lanes.phase % 2];
  offers[lane] = offer;
  if (converge(lanes, instruction, false)) release(lanes);
  return offers.data();
}

void once_for_warp(const char* instruction, const std::function<void()>& work) {
  Convergence& lanes = convergence_of(~0U);
  if (!converge(lanes, instruction, true)) return;
  work();
  release(lanes);
}

void barrier(int number, int threads, bool waits) {
  Block& block = this_block();
  if (number < 0 || number >= Block::kBarriers || threads % kWarpSize != 0) {
    refuse("names barrier {} of {} threads, but there are {} barriers, which count whole warps", number,
           threads, Block::kBarriers);
  }
  Waitable& named = block.barriers[number];
  if (named.arrived == 0) named.expected = threads;
  if (named.expected != threads) {
    refuse("expects {} threads at barrier {}, and those before it {}",
           threads > 0 ? threads : block.live_threads, number, expected_at(named, block));
  }
  if (++named.arrived == expected_at(named, block)) return named.end_phase();
  if (!waits) return;
  wait_for(named, [&block, number] {
    const Waitable& awaited = block.barriers[number];
    return formatted("barrier {}, which has {} of {} threads", number, awaited.arrived,
                     expected_at(awaited, block));
  });
}

void cluster_arrive() {
  Waitable& barrier = this_cluster().barrier;
  if (this_thread().cluster_phase) {
    refuse("arrives at its cluster's barrier again, and has not waited for it");
  }
  this_thread().cluster_phase = barrier.phase;
  if (++barrier.arrived == barrier.expected) barrier.end_phase();
}

void cluster_wait() {
  Waitable& barrier = this_cluster().barrier;
  const std::optional<unsigned> phase = std::exchange(this_thread().cluster_phase, std::nullopt);
  if (!phase) refuse("waits for its cluster's barrier, and has not arrived at it");
  if (phase != barrier.phase) return;
  wait_for(barrier, [&barrier] {
    return formatted("the cluster's barrier, which has {} of {} threads", barrier.arrived, barrier.expected);
  });
}

void leave_barriers() {
  for (Convergence& lanes : this_thread().warp->convergences) {
    if (lanes.arrived > 0 && is_complete(lanes)) release(lanes);
  }
  Waitable& of_block = this_block().barriers[0];
  if (of_block.arrived > 0 && of_block.arrived == expected_at(of_block, this_block())) of_block.end_phase();
  Waitable& of_cluster = this_cluster().barrier;
  if (this_thread().cluster_phase == of_cluster.phase) --of_cluster.arrived;
  if (--of_cluster.expected == of_cluster.arrived) of_cluster.end_phase();
}

void mbarrier_init(void* barrier, unsigned arrivals) {
  if (arrivals == 0 || arrivals > kMostCounted) refuse("makes an mbarrier for {} arrivals", arrivals);
  check_shared(this_block(), barrier, sizeof(kMbarrierMark), sizeof(kMbarrierMark));
  Mbarrier& made = this_cluster().mbarriers[barrier];
  if (!made.waiters.empty()) refuse("makes an mbarrier anew while threads wait for it");
  made = {{.waiters = {}, .expected = static_cast<int>(arrivals)}, &this_block()};
  std::memcpy(barrier, &kMbarrierMark, sizeof(kMbarrierMark));
}

Mbarrier& mbarrier_at(const void* address) {
  const auto found = this_cluster().mbarriers.find(address);
  if (found == this_cluster().mbarriers.end()) refuse("uses an mbarrier that has not been made");
  if (std::memcmp(address, &kMbarrierMark, sizeof(kMbarrierMark)) != 0) {
    refuse("uses {}, which has been overwritten", name_of_mbarrier(*found->second.block, address));
  }
  return found->second;
}

void mbarrier_arrive(void* barrier, unsigned expected_bytes) {
  Mbarrier& own = mbarrier_at(barrier);
  if (own.arrived == own.expected) {
    refuse("arrives at {}, which has had all its {} arrivals", name_of_mbarrier(*own.block, barrier),
           own.expected);
  }
  if (expected_bytes > kMostCounted) refuse("expects {} bytes at an mbarrier", expected_bytes);
  own.pending_bytes += static_cast<int>(expected_bytes);
  ++own.arrived;
  end_phase_if_complete(own);
}

void count_bytes(Mbarrier& barrier, int bytes) {
  barrier.pending_bytes -= bytes;
  end_phase_if_complete(barrier);
}

// As on the card, a thread that is two phases late waits on.
void mbarrier_wait_parity(void* barrier, unsigned parity) {
  Mbarrier& own = mbarrier_at(barrier);
  while (own.phase % 2 == parity % 2) {
    wait_for(own, [&own, barrier] {
      return formatted("phase {} of {}, which has {} of {} arrivals and {} bytes {}", own.phase,
                       name_of_mbarrier(*own.block, barrier), own.arrived, own.expected,
                       std::abs(own.pending_bytes), own.pending_bytes < 0 ? "too many" : "to come");
    });
  }
}

}  // namespace kiln::emulator
