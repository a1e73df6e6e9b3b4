#pragma once

#include "runtime/lowering/object.hpp"

namespace kiln {

/// Those of a call of `attention`. One that is left out is None.
struct AttentionArguments {
  const Object &q, &k, &v;
  const Object &causal, &scale, &window, &score, &mask, &sinks;
  const Object &lengths, &pages, &query_lengths, &query_offsets;
  const Object& return_lse;
};

Object attention(Program& program, const AttentionArguments& given, std::string_view text);

}  // namespace kiln
