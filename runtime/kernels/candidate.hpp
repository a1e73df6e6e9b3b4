// What planners give: plain data that says which kernels to launch, and how. No GPU is needed for it.
#pragma once

#include "runtime/codegen/kernel.hpp"
#include "runtime/codegen/parameters.hpp"
#include "runtime/ir/steps/step.hpp"

namespace kiln {

/// A view that a kernel moves in pieces of fewer than 16 bytes.
struct NarrowAccess {
  View view;
  int bytes;
  int chunk_bytes;  ///< What a thread takes of the view at once.
};

struct Launch {
  Kernel kernel;
  Int blocks = 0;
  int cluster = 1;             ///< Blocks in each.
  bool is_persistent = false;  ///< Any number of clusters can do the work, and it wants one block an SM.
  int shared_bytes = 0;
  std::optional<int> carveout_percent;  ///< Of an SM's most shared memory. The rest stays L1.
  Parameters parameters;

  /// Where each field of the template's struct starts among the words, by its path, such as "product.m".
  std::vector<std::pair<std::string, int>> fields;

  /// What sets it apart from the step's other launches. Stored tunings use these words, so they never change.
  std::vector<std::pair<const char*, Int>> choices;

  /// That of a user's kernel, whose blocks and threads may lie along three axes.
  std::optional<std::pair<UserLaunch::Triple, UserLaunch::Triple>> grid_and_block;

  /// For `kiln inspect`: a constant's place among the kernel's, and why it has its value.
  std::vector<std::pair<std::size_t, const char*>> reasons;
  std::vector<NarrowAccess> narrow_accesses;

  /// The plan is for any card of the architecture, and only this depends on the one at hand.
  Int blocks_on(int sm_count) const {
    return is_persistent ? std::min(blocks, Int{std::max(sm_count / cluster, 1)} * cluster) : blocks;
  }
};

/// One way to run a step.
struct Candidate {
  std::string reason;
  std::vector<Launch> launches;
  Int scratch_bytes = 0;
  double microseconds = 0;  ///< An estimate, from the planners that rank by one.
};

/// Best first.
using Candidates = std::vector<Candidate>;

/// Moves `more` to the end.
inline void append(Candidates& candidates, Candidates more) {
  std::ranges::move(more, std::back_inserter(candidates));
}

}  // namespace kiln
