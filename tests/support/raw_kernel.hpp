// Launches a kernel that a test has written on the templates, with no planner.
#pragma once

#include "tests/support/application.hpp"

namespace kiln::test {

struct RawKernel {
  std::string name;
  std::string source;
  unsigned blocks = 1;
  unsigned threads = 32;
  unsigned shared_bytes = 0;
};

/// `parameters` point to the values.
void launch(const RawKernel& kernel, std::vector<void*> parameters, const Stream& stream);

}  // namespace kiln::test
