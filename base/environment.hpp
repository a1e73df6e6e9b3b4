// Every environment variable that Kiln reads. A function that takes a setting gives that, unless it is empty,
// 0 or false. Each throws if its variable holds something that makes no sense.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/integers.hpp"

namespace kiln::environment {

std::string driver(const std::string& setting);
std::string nvrtc(const std::string& setting);
std::string cache_dir(const std::string& setting);
std::string record(const std::string& setting);
std::vector<std::string> cache_layers(const std::vector<std::string>& setting);
std::vector<std::string> bundles();

std::optional<Int> cache_limit(Int setting);
std::optional<Int> memory_limit(Int setting);
std::optional<Int> call_cache_limit(Int setting);

bool strict(bool setting);
bool no_fallback(bool setting);
bool fork_safe(bool setting);
bool log(bool setting);
bool line_info();
bool no_dependent_launch();

std::string emulator_compiler();
std::string emulator_arch();
std::uint64_t emulator_seed();

/// These are not Kiln's own. Each is empty if it is not set.
std::string home();
std::string xdg_cache_home();
std::string cuda_home();
std::string virtual_env();
std::string conda_prefix();

/// Unsets strict mode and recording, for a tool whose own calls are no part of a server's workload.
void stop_serving();

}  // namespace kiln::environment
