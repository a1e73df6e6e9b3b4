#include "tools/cli/hardware.hpp"

#include "runtime/plan/axes.hpp"

namespace kiln::cli {
namespace {

constexpr double kLaunchMicroseconds = 1.5;

// From NVIDIA's data sheets. Products are dense, and add up in f32.
struct Card {
  int arch;
  std::string_view name;
  int warps_per_sm;
  int blocks_per_sm;
  double terabytes;                 // A second, as are the next.
  std::array<double, 5> teraflops;  // In the order of Unit. A unit that the card lacks has its stand-in's.
};

constexpr auto kCards = std::to_array<Card>({
    {75, "T4", 32, 16, 0.32, {8.1, 0.25, 8.1, 65, 65}},
    {80, "A100 80GB", 64, 32, 2.04, {19.5, 9.7, 156, 312, 312}},
    {86, "RTX 3090", 48, 16, 0.94, {35.6, 0.56, 35.6, 71, 71}},
    {87, "AGX Orin", 48, 16, 0.2, {5.3, 0.08, 21, 43, 43}},
    {89, "RTX 4090", 48, 24, 1.01, {82.6, 1.29, 82.6, 165, 330}},
    {90, "H100 SXM", 64, 32, 3.35, {67, 34, 495, 989, 1979}},
    {100, "B200", 64, 32, 8, {75, 37, 1100, 2250, 4500}},
    {103, "B300", 64, 32, 8, {75, 1.2, 1100, 2250, 4500}},
    {120, "RTX 5090", 48, 24, 1.79, {105, 1.6, 105, 210, 419}},
});

constexpr std::array kUnitNames = {"f32", "f64", "tf32", "f16", "fp8", "split"};

const Card* card_of(const Target& target) {
  const auto* card = std::ranges::find(kCards, target.arch, &Card::arch);
  return card != kCards.end() ? card : nullptr;
}

}  // namespace

double Roof::floor_microseconds(const Work& work) const {
  return kLaunchMicroseconds + std::max(work.bytes / bytes, work.operations / operations);
}

std::string_view Roof::bound(const Work& work) const {
  if (floor_microseconds(work) < 2 * kLaunchMicroseconds) return "launch";
  return work.bytes / bytes >= work.operations / operations ? "memory" : "arithmetic";
}

std::optional<Roof> roof_of(const Target& target, Unit unit) {
  // Measured on an H100.
  constexpr double kShareOfACopy = 0.9;
  constexpr double kProductsInASplit = 6;
  const Card* card = card_of(target);
  if (card == nullptr) return std::nullopt;
  const auto rate_of = [&](Unit one) { return 1e6 * card->teraflops.at(static_cast<int>(one)); };
  const double operations =
      unit == Unit::tensor_split
          ? std::max(rate_of(Unit::tensor_half) / kProductsInASplit, rate_of(Unit::single_cores))
          : rate_of(unit);
  return Roof{card->name, kUnitNames.at(static_cast<int>(unit)), 1e6 * kShareOfACopy * card->terabytes,
              operations};
}

std::optional<Occupancy> occupancy_of(const Target& target, Int threads, Int registers, Int shared_bytes) {
  // Each of an SM's schedulers has a quarter of its registers, and gives a thread 8 at a time.
  constexpr Int kSchedulers = 4;
  constexpr Int kRegistersAtOnce = 8;
  const Card* card = card_of(target);
  // The emulator's compiler counts no registers.
  if (card == nullptr || registers == 0) return std::nullopt;
  const Int warps = ceil_div(threads, kWarpSize);
  const Int warps_per_scheduler =
      Target::kRegistersPerSm / kSchedulers / (round_up(registers, kRegistersAtOnce) * kWarpSize);
  // From sm_80 on, the system takes some of each block's.
  const Int reserved_bytes = target.arch >= 80 ? 1024 : 0;
  const Int block_bytes =
      round_up(std::max<Int>(shared_bytes + reserved_bytes, 1), target.arch >= 80 ? 128 : 256);
  using Limit = std::pair<Int, std::string_view>;
  const auto [blocks, limit] =
      std::ranges::min({Limit{card->warps_per_sm / warps, "threads"}, Limit{card->blocks_per_sm, "blocks"},
                        Limit{kSchedulers * warps_per_scheduler / warps, "registers"},
                        Limit{(target.shared_bytes + reserved_bytes) / block_bytes, "shared memory"}},
                       {}, &Limit::first);
  return Occupancy{blocks, static_cast<double>(blocks * warps) / card->warps_per_sm, limit};
}

}  // namespace kiln::cli
