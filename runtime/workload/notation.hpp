// The short forms that workload files and the command line share: "f16[M,4096]", "1e-5", "1..64:8".
#pragma once

#include <array>
#include <map>

#include "kiln/signature.hpp"

namespace kiln {

/// The value of a `for` variable.
using Binding = std::variant<std::int64_t, DType>;
using Bindings = std::map<std::string, Binding, std::less<>>;

/// Whether a variable could have this name without being read as something else.
bool is_free_name(std::string_view name);

/// Integers and variables, with + - * // % and parentheses.
std::int64_t read_integer(std::string_view text, const Bindings& bindings);

DType read_dtype(std::string_view text, const Bindings& bindings);

/// A tensor such as "T[M,N-1]" or "const f16[9]", or a scalar such as "0.5", "1+2j", "true" or "M+1".
std::variant<TensorSpec, Scalar> read_argument(std::string_view text, const Bindings& bindings);

/// The most signatures that a workload can stand for.
constexpr std::int64_t kMostCombinations = 10'000'000;

/// Those of a variable. A range takes no more room than a number.
class Values {
 public:
  /// Integers, dtypes, and ranges "first..last" with an optional ":step", between commas.
  void add(std::string_view text);

  /// It stops counting a little beyond kMostCombinations.
  std::int64_t size() const { return size_; }
  Binding operator[](std::int64_t number) const;

 private:
  struct Run {
    std::int64_t number;  ///< Of its first value, among all.
    Binding first;
    std::int64_t step = 0;
  };

  void add_one(std::string_view text);

  std::vector<Run> runs_;
  std::int64_t size_ = 0;
};

/// What read_argument reads back exactly.
std::string write_scalar(const Scalar& scalar);

/// An option that is on or off.
struct Switch {
  const char* name;
  bool Options::* member;
};

constexpr auto kSwitches = std::to_array<Switch>({{"batch_invariant", &Options::batch_invariant},
                                                  {"dependent_launch", &Options::dependent_launch},
                                                  {"exact_shapes", &Options::exact_shapes},
                                                  {"fast_math", &Options::fast_math},
                                                  {"line_info", &Options::line_info},
                                                  {"portable", &Options::portable}});

}  // namespace kiln
