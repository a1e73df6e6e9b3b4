#include "tools/cli/hardware.hpp"

#include "runtime/kernels/axes.hpp"

namespace kiln::cli {
namespace {

constexpr double kLaunchMicroseconds = 1.5;

constexpr std::array kUnitNames = {"f32", "f64", "f64 product", "tf32", "f16", "fp8", "int8", "split"};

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
  const Card& card = target.card;
  if (card.name.empty()) return std::nullopt;
  const auto rate_of = [&](Unit one) { return 1e6 * card.teraflops.at(static_cast<int>(one)); };
  const double operations =
      unit == Unit::tensor_split
          ? std::max(rate_of(Unit::tensor_half) / kProductsInASplit, rate_of(Unit::single_cores))
          : rate_of(unit);
  return Roof{card.name, kUnitNames.at(static_cast<int>(unit)), 1e6 * kShareOfACopy * card.terabytes,
              operations};
}

Floor floor_of(const Program& program, const Target& target, double bytes) {
  // Steps run on units of different rates, so their arithmetic is added up in microseconds, at a rate of 1.
  Work whole = {essential_bytes(program)};
  for (const Step& step : program.steps) {
    const Work work = work_of(program, step);
    if (const auto roof = roof_of(target, work.unit)) whole.operations += work.operations / roof->operations;
  }
  const Roof roof = {.card = {}, .unit = {}, .bytes = bytes, .operations = 1};
  return {whole.bytes, roof.floor_microseconds(whole), roof.bound(whole)};
}

std::optional<Occupancy> occupancy_of(const Target& target, Int threads, Int registers, Int shared_bytes) {
  // Each of an SM's schedulers has a quarter of its registers, and gives a thread 8 at a time.
  constexpr Int kSchedulers = 4;
  constexpr Int kRegistersAtOnce = 8;
  const Card& card = target.card;
  // The emulator's compiler counts no registers.
  if (card.name.empty() || registers == 0) return std::nullopt;
  const Int warps = ceil_div(threads, kWarpSize);
  const Int warps_per_scheduler =
      Target::kRegistersPerSm / kSchedulers / (round_up(registers, kRegistersAtOnce) * kWarpSize);
  // From sm_80 on, the system takes some of each block's.
  const Int reserved_bytes = target.arch >= 80 ? 1024 : 0;
  const Int block_bytes =
      round_up(std::max<Int>(shared_bytes + reserved_bytes, 1), target.arch >= 80 ? 128 : 256);
  using Limit = std::pair<Int, std::string_view>;
  const auto [blocks, limit] =
      std::ranges::min({Limit{card.warps_per_sm / warps, "threads"}, Limit{card.blocks_per_sm, "blocks"},
                        Limit{kSchedulers * warps_per_scheduler / warps, "registers"},
                        Limit{(target.shared_bytes + reserved_bytes) / block_bytes, "shared memory"}},
                       {}, &Limit::first);
  return Occupancy{blocks, static_cast<double>(blocks * warps) / card.warps_per_sm, limit};
}

}  // namespace kiln::cli
