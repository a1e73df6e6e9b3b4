// The files of templates/, embedded at build time.
#pragma once

#include "runtime/cuda/nvrtc.hpp"

namespace kiln {

std::span<const cuda::Header> embedded_templates();

/// The templates that `source` includes, directly or not, each after those that it includes itself.
std::vector<cuda::Header> included_templates(std::string_view source);

/// Changes with `source` and with any template that it includes. Each template is read once in a process.
std::string digest_with_includes(std::string_view source);

/// `source` with its includes written out, so that it compiles on its own.
std::string standalone(std::string_view source);

}  // namespace kiln
