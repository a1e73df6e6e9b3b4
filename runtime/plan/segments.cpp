#include "runtime/plan/segments.hpp"

#include "runtime/core/formatted.hpp"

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

std::string add_lengths(LaunchBuilder& builder, const Segments& segments) {
  const std::string vector = builder.add_operand(segments.bounds, {1});
  for (const Int value : {segments.count, segments.rows, Int{segments.is_exact ? 1 : 0}}) {
    builder.add_integer(value);
  }
  builder.add_fault_reporter();
  return formatted("Lengths<Index, {}, {}>", vector, segments.are_offsets);
}

Starts::Starts(const Problem& problem, const Segments& segments, Offsets offsets, bool is_32_bits)
    : problem_(problem),
      segments_(segments),
      is_32_bits_(is_32_bits),
      way_(segments.are_offsets && offsets == Offsets::as_given    ? Way::given
           : !problem.is_general && segments.count <= kMostScanned ? Way::scanned
                                                                   : Way::written) {}

void Starts::add_to(LaunchBuilder& builder, int threads, Int blocks) const {
  if (way_ == Way::scanned) {
    builder.define_type(
        "Segments", formatted("kiln::Segments<ScannedStarts<{}, {}, {}>>", add_lengths(builder, segments_),
                              threads, segments_.count <= threads ? 1 : kMostScanned / threads));
    return;
  }
  Segments listed = segments_;
  if (way_ == Way::written) {
    listed.bounds = written_offsets(segments_, is_32_bits_);
    listed.are_offsets = true;
  }
  builder.define_type(
      "Segments", formatted("kiln::Segments<ListedStarts<{}, {}>>", add_lengths(builder, listed), threads));
  builder.add_integer(way_ == Way::written ? 0
                                           : std::clamp<Int>(ceil_div(segments_.count, threads), 1, blocks));
}

Candidate Starts::before(Launch launch, const std::string& reason, Int scratch_bytes) const {
  const char* way = way_ == Way::scanned ? "each block adds up the lengths"
                    : way_ == Way::given ? "the offsets are given"
                                         : "the offsets are written first";
  Candidate candidate = {formatted("{}, and {}", way, reason), {std::move(launch)}, scratch_bytes};
  if (way_ == Way::written) write_offsets_first(problem_, segments_, is_32_bits_, candidate);
  return candidate;
}

}  // namespace kiln
