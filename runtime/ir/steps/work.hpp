// What a step has to do, whichever kernels do it.
#pragma once

#include "runtime/ir/steps/program.hpp"

namespace kiln {

struct Work {
  double bytes = 0;       ///< Each that it reads or writes, once.
  double operations = 0;  ///< A function of one element counts as one, and a product's term as two.
  Unit unit = Unit::single_cores;
};

Work work_of(const Program& program, const Step& step);

/// Of the arguments and outputs, once for all the steps.
double essential_bytes(const Program& program);

}  // namespace kiln
