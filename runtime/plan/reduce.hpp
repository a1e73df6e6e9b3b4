// What the planners of a reduction's two launches share.
#pragma once

#include "runtime/plan/planners.hpp"
#include "runtime/plan/teams.hpp"

namespace kiln {

/// What the last launch makes, and how it writes it.
struct Results {
  const Fold& fold;
  Formula finish;  ///< Indexed by the kept axes.
  bool is_32_bits = false;
};

/// `states` says where the first launch left them in the scratch buffer, by (split, part, kept axes).
Launch plan_reduce_splits(const Program& program, const Results& results, const Layout& states);

}  // namespace kiln
