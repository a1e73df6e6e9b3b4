#include "runtime/plan/target.hpp"

#include <array>
#include <charconv>

#include "runtime/core/fail.hpp"
#include "runtime/core/spelling.hpp"

namespace kiln {

Target target_for(int arch) {
  // Shared memory is the largest carve-out in cuda_occupancy.h, less the 1 KiB that the system takes from
  // sm_80 on. sm_101 is CUDA 12's name for sm_110.
  constexpr auto kKnown = std::to_array<Target>({
      {75, 40, 64 * 1024},
      {80, 108, 163 * 1024},
      {86, 82, 99 * 1024},
      {87, 16, 163 * 1024},
      {89, 128, 99 * 1024},
      {90, 132, 227 * 1024},
      {100, 148, 227 * 1024},
      {101, 20, 227 * 1024},
      {103, 148, 227 * 1024},
      {110, 20, 227 * 1024},
      {120, 170, 99 * 1024},
      {121, 48, 99 * 1024},
  });
  if (arch < kOldestArch) {
    fail(ErrorCode::no_device, "Kiln needs sm_{} or later, not sm_{}", kOldestArch, arch);
  }
  const auto* known = std::ranges::find(kKnown, arch, &Target::arch);
  // No chip since sm_80 has had less shared memory than this.
  return known != kKnown.end() ? *known : Target{arch, 100, 99 * 1024};
}

Target parse_target(std::string_view name) {
  std::string digits = lower_case(trimmed(name));
  for (const std::string_view prefix : {"sm_", "sm-", "sm", "compute_"}) {
    if (digits.starts_with(prefix)) digits.erase(0, prefix.size());
  }
  // With the first three, CMake and PyTorch choose between cubins and PTX, and Kiln keeps only cubins. The
  // kernels of sm_90 include those for sm_90a, and likewise for a family such as sm_100f.
  for (const std::string_view suffix : {"-real", "-virtual", "+ptx", "a", "f"}) {
    if (digits.ends_with(suffix)) digits.resize(digits.size() - suffix.size());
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
