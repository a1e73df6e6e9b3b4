// Where the cache lies and how large it may grow: from the settings, else the environment, else by default.
#pragma once

#include "cache/store.hpp"
#include "kiln/runtime.hpp"

namespace kiln {

cache::Places cache_places(const Settings& settings);

}  // namespace kiln
