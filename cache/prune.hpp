#pragma once

#include <limits>

#include "base/byte_limit.hpp"
#include "cache/folder.hpp"

namespace kiln::cache {

/// What may stay.
struct Allowance {
  std::int64_t bytes = kNoLimit;
  std::int64_t slack = 0;  ///< Room to make below that, though not at the cost of a prewarmed entry.
  std::chrono::seconds unused_for = std::chrono::seconds::max();

  /// A draft lives for milliseconds, and a lease is renewed. To lose either costs its owner only a retry.
  std::chrono::seconds temporary_for = std::chrono::minutes(1);
};

constexpr Allowance kNothing = {0, 0, std::chrono::seconds::min(), std::chrono::seconds::min()};

struct Removal {
  std::int64_t entries = 0;
  std::int64_t temporaries = 0;
  std::int64_t bytes = 0;

  /// Each file that would not go, with the reason.
  std::vector<std::string> failures;

  /// The entries that stay, for the index.
  Survey left;
};

/// Removes what is not allowed to stay. The entry used longest ago goes first, and
/// prewarmed ones last. A reader gets a whole entry or a miss. Throws std::system_error.
Removal prune(const Folder& folder, const Allowance& allowance);

}  // namespace kiln::cache
