// How long a product's launches take on an H100, in microseconds. Only the order of the estimates matters,
// and other cards rank their candidates alike.
#pragma once

#include "runtime/plan/pipeline.hpp"

namespace kiln {

/// Of a launch that memory limits.
double streaming_microseconds(double bytes);

/// Of a portable kernel whose busiest SM computes for this long.
double portable_microseconds(const ProductShape& shape, double computing);

double persistent_microseconds(const ProductShape& shape, const Pipeline& pipeline, bool has_light_epilogue,
                               Int sms);
double split_k_microseconds(const ProductShape& shape, const Pipeline& pipeline, int splits, Int sms);

}  // namespace kiln
