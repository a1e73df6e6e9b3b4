// What must hold of every plan. The property test and the fuzzer share it, so it needs no test framework.
#pragma once

#include "runtime/plan/plan.hpp"

namespace kiln::test {

/// Plans as calls, prewarming and fallbacks do. Throws a kiln::Error if the signature is refused, and
/// a std::logic_error if a plan could not run.
void check_planning(const Signature& signature, const Target& target);

}  // namespace kiln::test
