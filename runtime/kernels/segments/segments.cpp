#include "runtime/kernels/segments/segments.hpp"

#include "base/formatted.hpp"

namespace kiln {
namespace {

// Beyond these, every block reading every length costs more than a launch that reads them once.
constexpr Int kMostScanned = 1024;

}  // namespace

bool fits_32_bits(const Segments& segments, Views views) {
  // Two counts of rows may be added, and threads count on past the end.
  constexpr Int kLimit = Int{1} << 29;
  View bounds = segments.bounds;
  views.push_back(&bounds);
  return std::max(segments.rows, segments.count) < kLimit && fits_32_bits(views);
}

std::string add_lengths(LaunchBuilder& builder, const std::string& field, const Segments& segments) {
  const std::string vector = builder.add_operand(field + ".vector", segments.bounds, {1});
  builder.add_integer(field + ".count", segments.count);
  builder.add_integer(field + ".rows", segments.rows);
  builder.add_integer(field + ".is_exact", segments.is_exact ? 1 : 0);
  builder.add_fault_reporter(field + ".faults");
  return formatted("Lengths<Index, {}, {}>", vector, segments.are_offsets);
}

Starts::Starts(CandidateBuilder& candidate, const Segments& segments, Offsets offsets, bool is_32_bits)
    : segments_(segments) {
  if (segments.are_offsets && offsets == Offsets::as_given) {
    way_ = Way::given;
    candidate.explain("the offsets are given, and ");
  } else if (!candidate.problem().is_general && segments.count <= kMostScanned) {
    way_ = Way::scanned;
    candidate.explain("each block adds up the lengths, and ");
  } else {
    way_ = Way::written;
    candidate.explain("the offsets are written first, and ");
    segments_.bounds = write_offsets(candidate, segments, is_32_bits);
    segments_.are_offsets = true;
  }
}

void Starts::add_to(LaunchBuilder& builder, int threads, Int blocks) const {
  const std::string lengths = add_lengths(builder, "segments.starts.lengths", segments_);
  if (way_ == Way::scanned) {
    const Int per_thread = segments_.count <= threads ? 1 : kMostScanned / threads;
    builder.define_type("Segments",
                        formatted("kiln::Segments<ScannedStarts<{}, {}, {}>>", lengths, threads, per_thread));
    return;
  }
  builder.define_type("Segments", formatted("kiln::Segments<ListedStarts<{}, {}>>", lengths, threads));
  builder.add_integer(
      "segments.starts.checking_blocks",
      way_ == Way::written ? 0 : std::clamp<Int>(ceil_div(segments_.count, threads), 1, blocks));
}

}  // namespace kiln
