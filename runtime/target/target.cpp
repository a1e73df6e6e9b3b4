#include "runtime/target/target.hpp"

#include <array>
#include <charconv>

#include "base/fail.hpp"
#include "base/spelling.hpp"

namespace kiln {

namespace {

// Only the order of the estimates matters, so other cards use these too until tools/costs has fitted their
// own.
constexpr Costs kH100 = {.launch = 1.5,
                         .memory_bytes = 3.1e6,
                         .pipeline_start = 0.8,
                         .tensor_clocks = 1640,
                         .fewest_clocks = 217,
                         .clocks_per_row = 1.26,
                         .decoding_clocks = 128,
                         .decoding_clocks_per_row = 1.2,
                         .promotion_slowdown = 1.23,
                         .l2_bytes = 13.7e6,
                         .straddling_cost = 1.5,
                         .clocks_per_split_row = 3,
                         .clocks_per_filled_row = 8,
                         .queued_row = 0.00025,
                         .crowding_cost = 0.1,
                         .sharing_gain = 1.32,
                         .tma_gain = 1.064516,
                         .scattering_cost = 0.44,
                         .burst_cost = 0.3,
                         .idling_cost = 0.25,
                         .tile_start = 0.11,
                         .last_tile_slowdown = 1.6,
                         .light_epilogue = 0.26,
                         .heavy_epilogue = 0.75,
                         .merge_of_tile = 1.95,
                         .merge_of_split = 0.24,
                         .depth_gain = 0.009,
                         .mma_results = 27000,
                         .unaligned_slowdown = 12,
                         .fma_terms = 185e3,
                         .partial_sums_start = 1,
                         .sm_share = 0.007419355,
                         .sm_instructions = 180e3,
                         .batch = 0.76,
                         .instruction_latency = 0.002,
                         .merge = 0.35,
                         .turnover = 1.1,
                         .slot_cost = 9.3,
                         .run_loss = 11,
                         .thin_run_loss = 5.8,
                         .costly_merge_effort = 2.6,
                         .load_instructions = 11,
                         .term_instructions = 2.7,
                         .shuffle_instructions = 8.5,
                         .tail = 0.15};

constexpr Features kTuring = {};
constexpr Features kAmpere = {.has_mma = true};
constexpr Features kHopper = {
    .has_mma = true, .has_clusters = true, .has_dependent_launch = true, .has_wgmma = true};
constexpr Features kBlackwell = {.has_mma = true, .has_clusters = true, .has_dependent_launch = true};

// Shared memory is the largest carve-out in cuda_occupancy.h, less the 1 KiB that the system takes from sm_80
// on. sm_101 is CUDA 12's name for sm_110.
constexpr auto kTargets = std::to_array<Target>({
    {75, 40, 64 << 10, kTuring, &kH100, {"T4", 32, 16, 0.32, {8.1, 0.25, 0.25, 8.1, 65, 65, 130}}},
    {80, 108, 163 << 10, kAmpere, &kH100, {"A100 80GB", 64, 32, 2.04, {19.5, 9.7, 19.5, 156, 312, 312, 624}}},
    {86, 82, 99 << 10, kAmpere, &kH100, {"RTX 3090", 48, 16, 0.94, {35.6, 0.56, 0.56, 35.6, 71, 71, 284}}},
    {87, 16, 163 << 10, kAmpere, &kH100, {"AGX Orin", 48, 16, 0.2, {5.3, 0.08, 0.08, 21, 43, 43, 85}}},
    {89, 128, 99 << 10, kAmpere, &kH100, {"RTX 4090", 48, 24, 1.01, {82.6, 1.29, 1.29, 82.6, 165, 330, 661}}},
    {90, 132, 227 << 10, kHopper, &kH100, {"H100 SXM", 64, 32, 3.35, {67, 34, 67, 495, 989, 1979, 1979}}},
    {100, 148, 227 << 10, kBlackwell, &kH100, {"B200", 64, 32, 8, {75, 37, 37, 1100, 2250, 4500, 4500}}},
    {101, 20, 227 << 10, kBlackwell, &kH100},
    {103, 148, 227 << 10, kBlackwell, &kH100, {"B300", 64, 32, 8, {75, 1.2, 1.2, 1100, 2250, 4500, 150}}},
    {110, 20, 227 << 10, kBlackwell, &kH100},
    {120, 170, 99 << 10, kBlackwell, &kH100, {"RTX 5090", 48, 24, 1.79, {105, 1.6, 1.6, 105, 210, 419, 838}}},
    {121, 48, 99 << 10, kBlackwell, &kH100},
});

}  // namespace

Target target_for(int arch) {
  if (arch < kOldestArch) {
    fail(ErrorCode::no_device, "Kiln needs sm_{} or later, not sm_{}", kOldestArch, arch);
  }
  const auto* known = std::ranges::find(kTargets, arch, &Target::arch);
  if (known != kTargets.end()) return *known;
  // No chip since sm_80 has had less shared memory than this.
  return {arch, 100, 99 << 10, arch < 80 ? kTuring : arch < 90 ? kAmpere : kBlackwell, &kH100};
}

Target parse_target(std::string_view name) {
  std::string digits = lower_case(trimmed(name));
  for (const std::string_view prefix : {"sm_", "sm-", "sm", "compute_"}) {
    if (digits.starts_with(prefix)) digits.erase(0, prefix.size());
  }
  // With the first three, CMake and PyTorch choose between cubins and PTX, and Kiln keeps only cubins. The
  // kernels of sm_90 include those for sm_90a, and likewise for a family such as sm_100f.
  for (const std::string_view suffix : {"-real", "-virtual", "+ptx", "a", "f"}) {
    if (digits.ends_with(suffix)) digits.erase(digits.size() - suffix.size());
  }
  if (digits.size() > 2 && digits.end()[-2] == '.') digits.erase(digits.end() - 2);
  int arch = 0;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, arch).ptr != end || arch < 10) {
    fail(ErrorCode::argument, "'{}' is not an architecture; write one as sm_90", name);
  }
  return target_for(arch);
}

}  // namespace kiln
