// Whether kernels that were stored earlier still serve this release, this GPU and this driver.
#pragma once

#include <set>

#include "cache/bundle.hpp"
#include "cache/json.hpp"
#include "runtime/dispatch/tuning.hpp"

namespace kiln {

/// This Kiln's version.
std::string_view release();

using Descriptions = std::map<cache::Id, cache::Description>;

/// The entries that the calls which first needed them no longer do, since templates or planners have changed.
std::set<cache::Id> stale_among(const Descriptions& entries, const Tunings& tunings);

/// A warning that says how to rebuild it, or nothing. It looks at the kernels for `arch`, or at all.
std::optional<std::string> why_stale(const cache::Bundle& bundle, std::optional<int> arch = {});

/// A warning, or nothing if the bundle serves this GPU and this driver.
std::optional<std::string> why_unfit(const cache::Bundle& bundle, int arch, std::string_view object_format,
                                     int driver_major);

}  // namespace kiln
