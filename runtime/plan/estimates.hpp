// How long a product's launches take on an H100, in microseconds. Only the order of the estimates matters,
// and other cards rank their candidates alike.
#pragma once

#include "runtime/plan/pipeline.hpp"

namespace kiln {

/// Of a launch that memory limits.
double streaming_microseconds(double bytes);

struct PortableTile {
  int m, n;
  double speed;         ///< On a full GPU, relative to the fastest.
  double fewest_tiles;  ///< An SM with fewer takes as long, since it cannot hide its waits.
};

/// The launch of a portable kernel on `cores`, whose fastest tile takes `microseconds_per_sum` along all of
/// K.
Choice portable_choice(const ProductShape& shape, const PortableTile& tile, double microseconds_per_sum,
                       Int sms, std::string_view cores, Launch launch);

double persistent_microseconds(const ProductShape& shape, const Pipeline& pipeline, bool has_light_epilogue,
                               Int sms);
double split_k_microseconds(const ProductShape& shape, const Pipeline& pipeline, int splits, Int sms);

}  // namespace kiln
