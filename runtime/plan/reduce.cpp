#include <numeric>

#include "runtime/core/formatted.hpp"
#include "runtime/plan/planners.hpp"
#include "runtime/plan/reduce_splits.hpp"
#include "runtime/plan/seating.hpp"

namespace kiln {
namespace {

// How a reduction reads its input.
struct Reading {
  Rows rows;
  Formula source;
  Layout states;  // Numbers the rows, by (part, kept axes). A result may have several parts.
  Batching batching = {};
  std::vector<Seating> seatings = {};

  bool has_parts() const { return states.shape[0] > 1; }
};

bool is_laborious(const Fold& fold) { return fold.state_bytes > size_of(fold.operands.front()->type); }

int registers_for(const Batching& batching, const Fold& fold) {
  if (batching.loads_ahead) return 128;
  return fold.state_bytes >= 16 ? 80 : 64;
}

void rank(Reading& reading, const Fold& fold, const Target& target) {
  Traffic traffic = {.element_bytes = reading.source.element_bytes(),
                     .box_bytes = box_bytes(fold.state_bytes),
                     .is_laborious = is_laborious(fold),
                     .resident_threads = target.resident_threads(registers_for(reading.batching, fold)),
                     .parts = reading.states.shape[0]};
  if (const View* leader = reading.source.leader()) {
    const Dims& strides = leader->layout.strides;
    traffic.is_dense = strides.back() == 1 &&
                       std::count(strides.begin(), strides.end() - 1, leader->layout.shape.back()) > 0;
    // Much smaller inputs come from the caches.
    for (const View& input : reading.source.inputs) {
      if (distinct_bytes(input) >= distinct_bytes(*leader) / 8) {
        traffic.step_bytes += reading.batching.width * size_of(input.dtype);
      }
    }
  }
  reading.seatings = rank_seatings(reading.rows, reading.batching, traffic, target);
}

// Of a row that is a little longer than a batch, the second batch would be mostly waste, and a second lane
// would have to merge. So one thread takes it whole, if its registers allow.
void take_short_rows_whole(Batching& batching, const Formula& source, Int steps) {
  constexpr int kMostBytes = 128;
  if (batching.is_alone || batching.peels || steps == 0 || steps > Int{2} * batching.unroll) return;
  const int unroll = steps <= batching.unroll * 3 / 2 ? batching.unroll * 3 / 2 : 2 * batching.unroll;
  if (unroll * chunk_bytes_of(source.inputs, batching.width) > kMostBytes) return;
  batching.unroll = unroll;
  batching.teams = std::max(batching.teams / 2, 1);
  batching.is_alone = true;
}

Reading tuned_for(Reading reading, const Problem& problem, const Fold& fold) {
  const Capacity capacity = {.elements = fold.state_bytes > 4 ? 32 : 64,
                             .rows = std::min(64 / fold.state_bytes, 16),
                             .fewest_terms = 8};
  reading.batching = choose_batching(problem, reading.rows, reading.source, capacity);
  Batching& batching = reading.batching;
  const Int steps = step_count(reading.rows, batching);
  take_short_rows_whole(batching, reading.source, steps);
  // Small blocks that load single elements would end faster than the card can start them.
  if (batching.is_alone) batching.threads = problem.variation.block(batching.width == 1 ? 256 : 128);
  // A second batch in registers halves the threads on an SM, which only long rows of whole chunks repay.
  batching.loads_ahead = is_laborious(fold) && batching.width > 1 && steps > 256;
  // Larger blocks leave fewer states: parts multiply those, and a row that two SMs can share sends none.
  const bool fills_sm = batching.loads_ahead && !reading.rows.by_columns && steps > 4096;
  if (fills_sm || (reading.has_parts() && !is_laborious(fold) && !batching.is_alone)) {
    batching.threads = problem.variation.block(512);
  }
  rank(reading, fold, problem.target);
  std::vector<Seating>& seatings = reading.seatings;
  std::swap(seatings.front(), seatings[std::min<Int>(problem.variation.seating, std::ssize(seatings) - 1)]);
  return reading;
}

// Reads by columns, with each run of `parts` steps counted as a kept axis, which goes before the axis
// `place`.
Reading in_parts(Reading reading, Int parts, int place) {
  Rows& rows = reading.rows;
  const Views views = views_in({&reading.source});
  const auto reduced_rank = static_cast<int>(rows.reduced.size());
  if (!rows.by_columns) rotate_axes(views, static_cast<int>(rows.kept.size()));
  for (View* view : views) {
    Layout& layout = view->layout;
    layout.shape.insert(layout.shape.begin() + reduced_rank + place, parts);
    layout.strides.insert(layout.strides.begin() + reduced_rank + place, layout.strides[reduced_rank - 1]);
    layout.shape[reduced_rank - 1] /= parts;
    layout.strides[reduced_rank - 1] *= parts;
  }
  const Dims& shape = views.front()->layout.shape;
  Dims order(rows.kept.size() + 1);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + place, order.begin() + place + 1);
  reading.states = permute(contiguous_layout({shape.begin() + reduced_rank, shape.end()}), order);

  collapse(views, reduced_rank, static_cast<int>(shape.size()));
  const auto first_kept = shape.begin() + collapse(views, 0, reduced_rank);
  rows = {{first_kept, shape.end()}, {shape.begin(), first_kept}, true, rows.is_32_bits};
  return reading;
}

// A thin fastest axis gives threads nothing long to read, unless they take its neighbour in with it.
std::optional<Reading> widened(const Reading& plain, const Problem& problem, const Fold& fold) {
  const Rows& rows = plain.rows;
  if (plain.source.leader() == nullptr) return std::nullopt;
  const View& leader = *plain.source.leader();
  const Int thin = leader.layout.shape.back();
  const auto kept_rank = static_cast<int>(rows.kept.size());
  const Int neighbour_stride = leader.layout.strides[(rows.by_columns ? rows.reduced : rows.kept).size() - 1];
  if (thin * size_of(leader.dtype) >= kCacheLine || thin == 0 ||
      neighbour_stride != thin * leader.layout.strides.back()) {
    return std::nullopt;
  }
  if (!rows.by_columns) {
    // Each part's box must be small beside its terms.
    const Int part_bytes = element_count(rows.reduced) / thin * size_of(leader.dtype);
    if (part_bytes < Int{16} * box_bytes(fold.state_bytes)) return std::nullopt;
    return tuned_for(in_parts(plain, thin, kept_rank), problem, fold);
  }
  constexpr Int kParts = 4;
  if (plain.batching.width > 1 || plain.seatings.front().splits == 1 || rows.reduced.back() % kParts != 0) {
    return std::nullopt;
  }
  Reading wide = tuned_for(in_parts(plain, kParts, kept_rank - 1), problem, fold);
  return wide.batching.width > 1 ? std::optional(std::move(wide)) : std::nullopt;
}

std::string reason_for(const Reading& reading, const Seating& seating) {
  const char* role = reading.rows.by_columns ? "kept" : "reduced";
  return formatted("the fastest axis is {}, and each result is the work of {}",
                   reading.has_parts() ? "thin" : role, seating.text());
}

// `finish` is indexed by the kept axes.
Candidate build(const Problem& problem, const Fold& fold, const Formula& finish, const Reading& reading,
                const Seating& seating) {
  const Rows& rows = reading.rows;
  const Batching& batching = reading.batching;
  std::optional<ReduceSplits> splits;
  if (seating.splits > 1 || reading.has_parts()) {
    splits.emplace(reading.states, seating.splits, fold.state_bytes, batching.threads, problem.is_general);
  }
  const Int reading_blocks = block_count(rows, batching, seating);
  const Int blocks = reading_blocks + (splits ? splits->blocks() : 0);

  LaunchBuilder builder(problem, "reduce", batching.threads);
  builder.allow_registers(registers_for(batching, fold));
  builder.define("kLoadsAhead", batching.loads_ahead ? 1 : 0,
                 batching.loads_ahead ? "folding takes long, and memory would idle meanwhile" : nullptr);
  builder.define_type("Reducer", fold.type());
  builder.define_type("Sink", splits ? "ReduceSplits<Config>" : "Epilogue<Config>");
  describe_teams(builder, rows, batching, seating, fold.state_bytes, 1);
  builder.add_formula("Source", reading.source, batching.chunking(reading.source));
  if (splits) {
    splits->describe(builder, finish, reading_blocks);
  } else {
    builder.add_formula("Finish", finish, {rows.by_columns ? batching.width : 1});
  }

  const DType dtype = reading.source.leading_dtype(fold.operands.front()->type);
  return {reason_for(reading, seating),
          {builder.finish({rows.by_columns ? "columns" : "rows", fold.reducer, name_of(dtype)}, blocks)},
          splits ? splits->scratch_bytes() : 0};
}

// Two kernels, of which one is split. Both read by columns: with no teams side by side, that is by rows.
Candidates plan_generally(const Problem& problem, const Reduction& reduction, Formula finish,
                          Reading reading) {
  Target without_clusters = problem.target;
  without_clusters.is_portable = true;
  reading.batching = {.unroll = 2};
  rank(reading, reduction.fold, without_clusters);

  Rows& rows = reading.rows;
  const Views read = views_in({&reading.source});
  const auto kept = static_cast<int>(rows.kept.size());
  const auto reduced = static_cast<int>(rows.reduced.size());
  const auto all_kept = static_cast<int>(std::ranges::count(reduction.reduced, false));
  const int all_reduced = static_cast<int>(reduction.reduced.size()) - all_kept;
  if (!rows.by_columns) rotate_axes(read, kept);
  pad_axes(views_in({&finish}), 0, kept, all_kept);
  rows.kept.insert(rows.kept.begin(), pad_axes(read, reduced, kept, all_kept) - kept, 1);
  rows.reduced.insert(rows.reduced.begin(), pad_axes(read, 0, reduced, all_reduced) - reduced, 1);
  rows.by_columns = true;
  rows.is_32_bits = false;
  reading.states = insert_axis(contiguous_layout(rows.kept), 0);

  Seating seating = reading.seatings.front();
  Candidates candidates;
  for (const Int splits : Dims{seating.splits, seating.splits > 1 ? 1 : 2}) {
    seating.splits = splits;
    candidates.push_back(build(problem, reduction.fold, finish, reading, seating));
    candidates.back().reason = kGeneralReason;
  }
  return candidates;
}

}  // namespace

Candidates plan_reduction(const Problem& problem, const Reduction& reduction) {
  const Fold& fold = reduction.fold;
  Formula source = Formula::of_value(fold.operands, reduction.shape, problem.input_order());
  Formula finish = Formula::of_epilogue(problem.step.stores, problem.input_order());
  const Views written = views_in({&finish});
  for (int axis = 0; axis < std::ssize(reduction.shape); ++axis) {
    if (reduction.reduced[axis]) add_axis(written, axis, reduction.shape[axis]);
  }
  Views views = views_in({&source, &finish});
  if (problem.is_general && !source.inputs.empty()) {
    std::swap(views.front(),
              views[std::ranges::max_element(source.inputs, {}, distinct_bytes) - source.inputs.begin()]);
  }
  const Rows rows = arrange_rows(views, reduction.reduced);
  const int first_reduced = rows.by_columns ? 0 : static_cast<int>(rows.kept.size());
  remove_axes(written, first_reduced, first_reduced + static_cast<int>(rows.reduced.size()));
  Reading plain = {rows, std::move(source), insert_axis(contiguous_layout(rows.kept), 0)};
  if (problem.is_general) return plan_generally(problem, reduction, std::move(finish), std::move(plain));
  plain = tuned_for(std::move(plain), problem, fold);

  Candidates candidates;
  const auto wide = widened(plain, problem, fold);
  if (wide) candidates.push_back(build(problem, fold, finish, *wide, wide->seatings.front()));
  // The best that is split, and the best that is not.
  const auto is_split = [](const Seating& seating) { return seating.all_lanes() > seating.lanes; };
  for (const bool wanted : {is_split(plain.seatings.front()), !is_split(plain.seatings.front())}) {
    const auto best = std::ranges::find(plain.seatings, wanted, is_split);
    if (best != plain.seatings.end()) candidates.push_back(build(problem, fold, finish, plain, *best));
  }
  return candidates;
}

}  // namespace kiln
