// What costs a step speed, in plain words.
#pragma once

#include "runtime/plan/plan.hpp"

namespace kiln::cli {

/// A temporary's is "temp1", "temp2" and so on, in the order in which they are written.
std::string name_of_buffer(const Program& program, int buffer);

/// All but spills, which only the compiler knows of.
std::vector<std::string> warnings_for(const Program& program, const Step& step, const Candidate& candidate,
                                      const Target& target);

}  // namespace kiln::cli
