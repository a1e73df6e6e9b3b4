// Whether kernels and tunings that were stored earlier still serve this release, this GPU and this driver.
#pragma once

#include <set>

#include "cache/bundle.hpp"
#include "cache/json.hpp"
#include "runtime/compile/tuning.hpp"

namespace kiln {

/// This Kiln's version.
std::string_view release();

using Descriptions = std::map<cache::Id, cache::Description>;

/// The entries that the calls which first needed them no longer do, since templates or planners have changed.
std::set<cache::Id> stale_among(const Descriptions& entries, const Tunings& tunings);

/// A warning that says how to rebuild it, or nothing. It looks at the kernels for `arch`, or at all.
std::optional<std::string> why_stale(const cache::Bundle& bundle, std::optional<int> arch = {});

enum class Standing : std::uint8_t {
  current,
  stale,  ///< The planners have changed, and the call that was timed no longer has its class or its winner.
  superseded,  ///< The same, but that call has been tuned again on its card.
};

/// `tunings` are all that are known.
Standing standing_of(const cache::Entry& tuning, const Tunings& tunings);

std::vector<cache::Entry> stale_tunings(std::vector<cache::Entry> entries, const Tunings& tunings);

/// Warnings that name the command which times them again, or nothing. The second looks at the tunings of one
/// program, given by its excerpt, or else at all.
std::optional<std::string> why_untuned(const cache::Bundle& bundle);
std::optional<std::string> why_untuned(const Tunings& of_cache, std::string_view program = {});

/// A warning, or nothing if the bundle serves this GPU and this driver.
std::optional<std::string> why_unfit(const cache::Bundle& bundle, int arch, std::string_view object_format,
                                     int driver_major);

}  // namespace kiln
