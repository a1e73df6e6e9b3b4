// Where tests run, and the checks that need no tensor.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "kiln/kiln.hpp"

namespace kiln::test {

/// The GPU if there is one, and else the emulator, with a cache of this process's own.
const Settings& settings();
Settings with_cache_in(const std::string& folder);
Runtime& runtime();
std::string where();

/// Whether kernels run on an emulated sm_90.
bool emulates_hopper();

/// Whether to run whole matrices of cases, and not a sample.
bool is_full();

/// Whether tools/sanitize.sh runs it. Planning is then about 40 times slower.
bool is_sanitized();

/// All the cases in a full run, and else each `step`th, starting from `first`.
template <class T>
std::vector<T> sample(const std::vector<T>& cases, std::size_t step, std::size_t first = 0) {
  if (is_full()) return cases;
  std::vector<T> chosen;
  for (std::size_t i = first % step; i < cases.size(); i += step) chosen.push_back(cases[i]);
  return chosen;
}

/// Every dtype, in an order of which any sample has several kinds and sizes.
const std::vector<DType>& mixed_dtypes();

/// When they return false, these print which case is skipped and why. The first always does.
bool skip(std::string_view reason);
bool has_gpu_or_skip();
bool has_nvrtc_or_skip();

/// Any GPU will do, or an emulated sm_90. tests/CMakeLists.txt says which cases get that.
bool has_hopper_or_skip();

void check_contains(const std::string& text, std::string_view part);

/// Checks that `work` throws an Error with this code, whose message holds each of `parts`.
void check_error(const std::function<void()>& work, ErrorCode code,
                 const std::vector<std::string>& parts = {});

/// Sets an environment variable, or unsets it, for its own lifetime.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::optional<std::string>& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  void set(const std::optional<std::string>& value) const;

  std::string name_;
  std::optional<std::string> previous_;
};

}  // namespace kiln::test
