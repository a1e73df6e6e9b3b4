// What the planners of pack_segments and unpack_segments share. Each kernel's fields are its output's space,
// its own, and then `segments`, `source` and `epilogue`.
#pragma once

#include "runtime/kernels/segments/segments.hpp"

namespace kiln {

struct SegmentCopy {
  std::string_view template_path;
  const Segments& segments;
  DType value;
  Formula source;
  Formula epilogue;
  bool loads_singly = false;  ///< A chunk's elements come from rows of their own.

  const View& output() const { return epilogue.outputs.front(); }
};

using AddOwnFields = std::function<void(LaunchBuilder&, const Starts&)>;

constexpr Knobs kKnobsOfSegmentCopy = {.threads = true, .loads = true};

/// For formulas whose trailing axes are collapsed.
Candidates plan_segment_copy(const Problem& problem, SegmentCopy& copy, const AddOwnFields& add_own_fields);

}  // namespace kiln
