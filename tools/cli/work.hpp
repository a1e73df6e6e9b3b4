// What a step has to do, whichever kernels do it.
#pragma once

#include "runtime/language/program.hpp"

namespace kiln::cli {

/// What does the arithmetic.
enum class Unit : std::uint8_t {
  single_cores,
  double_cores,
  tensor_tf32,
  tensor_half,
  tensor_fp8,
  tensor_split
};

struct Work {
  double bytes = 0;       ///< Each that it reads or writes, once.
  double operations = 0;  ///< A function of one element counts as one, and a product's term as two.
  Unit unit = Unit::single_cores;
};

Work work_of(const Program& program, const Step& step);

/// Of the arguments and outputs, once for all the steps.
double essential_bytes(const Program& program);

}  // namespace kiln::cli
