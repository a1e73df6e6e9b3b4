// The card that the emulator presents. kilnEmulatorPresent chooses it, once for a process.
#pragma once

#include <array>
#include <cstdint>

namespace kiln::emulator {

struct Card {
  int arch;
  int sm_count;  ///< Few, so that each block of a persistent kernel takes several tiles.
  unsigned shared_bytes;
  int largest_cluster;

  bool is_hopper() const { return arch == 90; }
};

constexpr std::array<Card, 2> kCards = {{{80, 1, 163 * 1024, 1}, {90, 4, 227 * 1024, 8}}};

const Card& card();

/// Of the order of warps and blocks, unless it is 0.
std::uint64_t seed();

}  // namespace kiln::emulator
