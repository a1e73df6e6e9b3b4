#include "runtime/kernels/gemm/pipeline.hpp"

#include <optional>

#include "base/formatted.hpp"
#include "runtime/kernels/gemm/repack.hpp"
#include "runtime/kernels/tensor_map.hpp"

namespace kiln {
namespace {

// A copy spells out the rows that an operand repeats or overlaps, which may take any amount of workspace.
bool is_worth_copying(const View& operand) {
  constexpr Int kMostGrowth = 4;
  constexpr Int kFewElements = Int{1} << 22;
  const Int copied = element_count(without_repeats(operand, kAxesOfTma).layout.shape);
  const Extent extent = extent_of(operand.layout);
  const Int stored = std::min(distinct_bytes(operand) / size_of(operand.dtype), extent.end - extent.begin);
  return copied <= kFewElements || copied / kMostGrowth <= stored;
}

// TMA would fetch 64 short rows for each K block, which all SMs want from the same few cache lines.
bool is_thin(const View& operand) { return !is_k_major(operand) && operand.layout.shape.end()[-2] <= 32; }

// Whether a copy that TMA reads faster may repay its time, since many tiles read it.
bool may_gain_from_copy(const ProductShape& shape, const View& operand) {
  constexpr Int kFewestReaders = 384;
  constexpr Int kShortestK = 512;
  const bool is_slow = is_thin(operand) || (straddles_lines(operand) && operand.layout.shape.end()[-2] > 128);
  return is_slow && !shape.segments && shape.precision != Precision::split &&
         (is_thin(operand) || shape.k >= kShortestK) &&
         (&operand == &shape.a ? shape.n : shape.m) >= kFewestReaders;
}

std::optional<View> readable(const ProductShape& shape, const View& operand, bool wants_copy,
                             Repacker& repacker) {
  const Program& program = repacker.rest().program;
  // wgmma transposes only halves. A box starts at an aligned column, and a segment at any row.
  const bool k_major = is_k_major(operand) || !is_half(operand.dtype) || shape.starts_at_any_row(operand);
  const bool is_split = shape.precision == Precision::split;
  const std::vector<View> parts = shape.parts_of(operand);
  const auto fits = [&](const View& part) { return fits_tensor_map(program, as_rows(part)); };
  const bool is_readable = !is_split && k_major == is_k_major(operand) && std::ranges::all_of(parts, fits);
  if (is_readable && !wants_copy) return operand;
  // One that must be copied anyway gives nothing new.
  if (is_readable != wants_copy || parts.size() > 1 || !is_worth_copying(operand)) return {};
  const View copy = is_split ? repacker.split(operand) : repacker.copy(operand, k_major || is_thin(operand));
  return fits_tensor_map(program, as_rows(copy)) ? std::optional(copy) : std::nullopt;
}

Candidates plan_as_read(const Problem& problem, const ProductShape& shape, Offer offer) {
  Candidates candidates = plan_gemm_wgmma(problem, shape, offer);
  if (!shape.segments && shape.row_fold == nullptr) {
    append(candidates, plan_gemm_split_k(problem, shape, offer));
  }
  return candidates;
}

Candidates plan_with_copies(const Problem& problem, ProductShape shape, bool copies_a, bool copies_b,
                            Offer offer) {
  Repacker repacker(problem);
  for (const auto& [operand, wants_copy] : {std::pair(&shape.a, copies_a), {&shape.b, copies_b}}) {
    const std::optional<View> view = readable(shape, *operand, wants_copy, repacker);
    if (!view) return {};
    *operand = *view;
  }
  Candidates candidates = plan_as_read(repacker.rest(), shape, copies_a || copies_b ? Offer::best : offer);
  if (offer == Offer::all) {
    append(candidates,
           plan_with_tail(repacker.rest(), shape, [](const Problem& rest, const ProductShape& part) {
             return plan_as_read(rest, part, Offer::best);
           }));
  }
  return candidates;
}

}  // namespace

std::string Pipeline::text() const {
  return formatted("{}tiles of {}x{} in {} stages", cluster_size > 1 ? "pairs of " : "", tile_m, tile_n,
                   stages);
}

int epilogue_unroll(const ProductShape& shape, int width, int most) {
  // What the accumulators leave of a thread's registers holds two rounds of inputs.
  const int bytes = promotes(shape) ? 64 : 128;
  constexpr int kMostUnrolledWork = 1024;
  int unroll = std::min(chunks_in_flight(shape.epilogue.inputs, width, bytes), most);
  while (unroll > 1 && unroll * width * shape.epilogue.work > kMostUnrolledWork) unroll /= 2;
  return unroll;
}

void add_mainloop(LaunchBuilder& builder, const ProductShape& shape, const Pipeline& pipeline,
                  int shared_bytes) {
  builder.target_sm_90a();
  builder.define("kWarpgroups", pipeline.warpgroups());
  builder.define("kConsumers", pipeline.consumers,
                 pipeline.consumers > 1 ? "ping-pong: one consumer writes its tile while the other multiplies"
                                        : nullptr);
  builder.define(
      "kProducers", pipeline.producers,
      pipeline.producers > 1 ? "one thread cannot ask for narrow stages as fast as they are used" : nullptr);
  define_column_scales(builder, shape, pipeline.columns_per_scale(shape));
  builder.define("kIsBf16x3", shape.precision == Precision::split ? 1 : 0);
  builder.define("kPromotes", promotes(shape) ? 1 : 0,
                 promotes(shape) ? "the tensor cores would drop the low bits of a long sum" : nullptr);
  const auto add_operand = [&](const char* field, const View& operand, int mn_count, int sharers) {
    const View view = as_rows(operand);
    const int rows = (is_k_major(operand) ? mn_count : kBoxRowBytes / size_of(operand.dtype)) / sharers;
    const auto last_rows = shape.starts_at_any_row(operand)
                               ? rows / 2
                               : static_cast<int>(((view.layout.shape.end()[-2] - 1) % rows) + 1);
    for (const View& part : shape.parts_of(operand)) {
      for (const int box_rows : {rows, last_rows}) {
        builder.add_tensor_map(as_rows(part), box_rows, shape.precision == Precision::tf32);
      }
    }
    builder.add_tensor(field, planes_of(view));
  };
  add_operand("mainloop.planes_of_a", shape.a, pipeline.tile_m / shape.parts_of_a(), pipeline.cluster_size);
  add_operand("mainloop.planes_of_b", shape.b, pipeline.tile_n / shape.parts_of_b(), 1);
  builder.add_integer("mainloop.stages", pipeline.stages);
  builder.add_integer("mainloop.shared_bytes", shared_bytes);
}

bool can_fill_stages(const ProductShape& shape) {
  return shape.k > 0 && shape.can_scale_blocks_of(kBoxRowBytes) &&
         (!shape.segments || shape.segments->count > 0);
}

Candidates plan_for_hopper(const Problem& problem, ProductShape shape, Offer offer) {
  if (!can_fill_stages(shape)) return {};
  for (View* operand : {&shape.a, &shape.b}) add_axis({operand}, operand->layout.rank() - 2, 1);
  Candidates candidates;
  for (const bool copies_a : {false, true}) {
    for (const bool copies_b : {false, true}) {
      if ((copies_a && !may_gain_from_copy(shape, shape.a)) ||
          (copies_b && !may_gain_from_copy(shape, shape.b))) {
        continue;
      }
      append(candidates, plan_with_copies(problem, shape, copies_a, copies_b, offer));
    }
  }
  return candidates;
}

}  // namespace kiln
