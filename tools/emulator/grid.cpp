#include "tools/emulator/grid.hpp"

#include <ucontext.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tools/emulator/memory.hpp"
#include "tools/emulator/status.hpp"

namespace kiln::emulator {
namespace {

constexpr int kWarpSize = 32;
constexpr int kCopyBytes = 16;

enum class Waiting : std::uint8_t { to_start, for_warp, for_block, finished };

struct PendingCopy {
  void* to;
  std::array<char, kCopyBytes> bytes;
  int group;
};

// swapcontext makes a system call, so it only starts a fiber. After that, the compiler's own longjmp
// switches: the C library's is watched by sanitizers and by _FORTIFY_SOURCE, which take a change of stacks
// for a fault.
using Landing = std::array<void*, 5>;

[[noreturn, gnu::noinline]] void jump_to(Landing& landing) { __builtin_longjmp(landing.data(), 1); }

struct Fiber {
  Landing start;
  Landing resume;
  Waiting waiting;
  unsigned exchanges;
  int committed_groups;
  std::deque<PendingCopy> copies;
  std::array<char, 256 << 10> stack;
};

struct Block {
  Entry entry = nullptr;
  void* const* parameters = nullptr;
  cuda::Status fault = cuda::kSuccess;
  Landing scheduler = {};
  std::vector<std::unique_ptr<Fiber>> fibers;

  // Two sets, since a lane makes its next offer while others still read the last ones.
  std::array<std::array<Offer, kMostThreads>, 2> offers = {};
  alignas(128) std::array<char, kMostSharedBytes> shared_memory = {};
  Machine machine = {};
};

Block& block() {
  static auto& block = *new Block;
  return block;
}

Fiber& this_fiber() { return *block().fibers[block().machine.thread]; }

[[noreturn]] void leave(Waiting waiting) {
  this_fiber().waiting = waiting;
  jump_to(block().scheduler);
}

void wait(Waiting waiting) {
  if (__builtin_setjmp(this_fiber().resume.data()) == 0) leave(waiting);
}

void fiber_main() {
  if (__builtin_setjmp(this_fiber().start.data()) != 0) block().entry(block().parameters);
  leave(Waiting::finished);
}

void create_fiber() {
  block().machine.thread = static_cast<int>(block().fibers.size());
  Fiber& fiber = *block().fibers.emplace_back(std::make_unique_for_overwrite<Fiber>());
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
  makecontext(&context, fiber_main, 0);
  if (__builtin_setjmp(block().scheduler.data()) == 0) setcontext(&context);
}

void switch_to(int thread) {
  block().machine.thread = thread;
  if (__builtin_setjmp(block().scheduler.data()) == 0) {
    jump_to(this_fiber().waiting == Waiting::to_start ? this_fiber().start : this_fiber().resume);
  }
}

const Offer* exchange(const Offer& offer) {
  const int thread = block().machine.thread;
  auto& offers = block().offers[this_fiber().exchanges++ % 2];
  offers[thread] = offer;
  wait(Waiting::for_warp);
  return &offers[thread - (thread % kWarpSize)];
}

void check_global(const void* pointer, int bytes) {
  const auto address = std::bit_cast<cuda::Address>(pointer);
  if (address % bytes == 0 && is_allocated(address, bytes)) return;
  block().fault = address % bytes != 0 ? kMisalignedAddress : kIllegalAddress;
  leave(Waiting::finished);
}

// The target is spoilt at once and filled as late as possible, so that a missing wait or barrier shows.
void cp_async(void* to, const void* from, bool is_present) {
  PendingCopy copy = {to, {}, this_fiber().committed_groups};
  if (is_present) {
    check_global(from, kCopyBytes);
    std::memcpy(copy.bytes.data(), from, kCopyBytes);
  }
  std::memset(to, 0xff, kCopyBytes);
  this_fiber().copies.push_back(copy);
}

void cp_async_wait_group(int groups_left_pending) {
  Fiber& fiber = this_fiber();
  for (; !fiber.copies.empty(); fiber.copies.pop_front()) {
    const PendingCopy& copy = fiber.copies.front();
    if (copy.group >= fiber.committed_groups - groups_left_pending) break;
    std::memcpy(copy.to, copy.bytes.data(), kCopyBytes);
  }
}

// Runs a warp up to the block's next barrier, and says whether it stopped at one.
bool run_warp(int first, int threads) {
  const int size = std::min(kWarpSize, threads - first);
  const auto lanes = std::span(block().fibers).subspan(first, size);
  const auto count = [&](Waiting waiting) { return std::ranges::count(lanes, waiting, &Fiber::waiting); };
  do {
    for (int lane = 0; lane < size && block().fault == cuda::kSuccess; ++lane) {
      if (lanes[lane]->waiting != Waiting::finished) switch_to(first + lane);
    }
  } while (count(Waiting::for_warp) == size && block().fault == cuda::kSuccess);
  if (count(Waiting::for_warp) > 0 && block().fault == cuda::kSuccess) block().fault = kLaunchFailed;
  return count(Waiting::for_block) > 0;
}

void run_block(int threads) {
  for (const auto& fiber : std::span(block().fibers).first(threads)) {
    fiber->waiting = Waiting::to_start;
    fiber->exchanges = 0;
    fiber->committed_groups = 0;
    fiber->copies.clear();
  }
  // Odd blocks run their warps backwards, so that code which relies on an order goes wrong.
  const bool backwards = block().machine.block % 2 == 1;
  const int last = (threads - 1) / kWarpSize * kWarpSize;
  for (bool is_at_barrier = true; is_at_barrier && block().fault == cuda::kSuccess;) {
    is_at_barrier = false;
    for (int first = 0; first < threads; first += kWarpSize) {
      is_at_barrier |= run_warp(backwards ? last - first : first, threads);
    }
  }
}

}  // namespace

const Machine& machine() { return block().machine; }

cuda::Status run_grid(Entry entry, void* const* parameters, Extents grid, Extents shape, int shared_bytes) {
  const auto threads = static_cast<int>(shape.x * shape.y * shape.z);
  const std::uint64_t blocks = std::uint64_t{grid.x} * grid.y * grid.z;
  if (!std::in_range<int>(blocks)) return kNotSupported;
  block().machine = {.thread = 0,
                     .block = 0,
                     .threads = shape,
                     .blocks = grid,
                     .shared_memory = block().shared_memory.data(),
                     .sync_block = [] { wait(Waiting::for_block); },
                     .exchange = exchange,
                     .check_global = check_global,
                     .cp_async = cp_async,
                     .cp_async_commit_group = [] { ++this_fiber().committed_groups; },
                     .cp_async_wait_group = cp_async_wait_group};
  while (std::ssize(block().fibers) < threads) create_fiber();
  block().entry = entry;
  block().parameters = parameters;
  block().fault = cuda::kSuccess;
  for (; std::cmp_less(block().machine.block, blocks) && block().fault == cuda::kSuccess;
       ++block().machine.block) {
    std::memset(block().shared_memory.data(), 0xff, shared_bytes);
    run_block(threads);
  }
  return block().fault;
}

}  // namespace kiln::emulator
