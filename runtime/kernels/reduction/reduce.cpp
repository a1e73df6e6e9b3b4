#include <numeric>

#include "base/formatted.hpp"
#include "runtime/kernels/planners.hpp"
#include "runtime/kernels/reduction/fixed_order.hpp"
#include "runtime/kernels/reduction/reduce_splits.hpp"
#include "runtime/kernels/reduction/thread_mapping.hpp"
#include "runtime/kernels/transposed_inputs.hpp"

namespace kiln {
namespace {

// How a reduction reads its input.
struct Reading {
  Rows rows;
  Formula source;
  Layout states;  // Numbers the rows, by (part, kept axes). A result may have several parts.
  Batching batching = {};
  std::vector<ThreadMapping> mappings = {};

  bool has_parts() const { return states.shape[0] > 1; }
};

bool has_costly_merge(const Fold& fold) { return fold.state_bytes > size_of(fold.operands.front()->type); }

// That hold a batch. An input that is the same for all its items, or for all its groups, is loaded once for
// them.
int registers_of_batch(const Reading& reading, const Program& program) {
  const Batching& batching = reading.batching;
  const Rows& rows = reading.rows;
  const std::size_t last_item = rows.reduced.size() - 1 + (rows.by_columns ? 0 : rows.kept.size());
  const std::size_t last_group = rows.kept.size() - 1 + (rows.by_columns ? rows.reduced.size() : 0);
  int registers = 0;
  for (const View& input : with_indices(reading.source.inputs)) {
    if (input.buffer == kPositions) continue;
    const Dims strides = apparent_layout(input).strides;
    const int at_once = vector_width(program, input, batching.chunking(rows, reading.source));
    const int of_chunk = (strides.back() == 0 ? 1 : batching.width / at_once) *
                         std::max(at_once * size_of(input.dtype) / 4, 1);
    registers += of_chunk * (strides[last_item] != 0 ? batching.unroll : 1) *
                 (strides[last_group] != 0 ? batching.groups : 1);
  }
  return registers;
}

bool is_crowded(const Reading& reading, const Problem& problem) {
  constexpr int kMostInBatch = 40;
  return !problem.is_general && reading.source.inputs.size() > 2 &&
         registers_of_batch(reading, problem.program) > kMostInBatch;
}

int registers_for(const Reading& reading, const Fold& fold, const Problem& problem) {
  if (reading.batching.loads_ahead || is_crowded(reading, problem)) return 128;
  return fold.state_bytes >= 16 ? 80 : 64;
}

void rank(Reading& reading, const Fold& fold, const Problem& problem) {
  constexpr int kOfPlainTerm = 6;
  const Target target = problem.is_general ? problem.target.portable() : problem.target;
  Traffic traffic = {.element_bytes = reading.source.element_bytes(),
                     .instructions = std::max(instructions_in(fold.operands) - kOfPlainTerm, 0),
                     .slot_bytes = slot_bytes(fold.state_bytes),
                     .has_costly_merge = has_costly_merge(fold),
                     .resident_threads = target.resident_threads(registers_for(reading, fold, problem)),
                     .parts = reading.states.shape[0]};
  if (const View* leader = reading.source.leader()) {
    const Dims& strides = leader->layout.strides;
    traffic.is_dense = strides.back() == 1 &&
                       std::count(strides.begin(), strides.end() - 1, leader->layout.shape.back()) > 0;
    for (const View& output : reading.source.outputs) {
      traffic.item_bytes += reading.batching.width * size_of(output.dtype);
    }
    // Much smaller inputs come from the caches, and so do all of them where each serves many terms.
    constexpr Int kManyTerms = 64;
    const Int terms = product_of(leader->layout.shape);
    const bool is_cached = distinct_bytes(*leader) / size_of(leader->dtype) * kManyTerms <= terms;
    for (const View& input : reading.source.inputs) {
      if (is_cached || distinct_bytes(input) < distinct_bytes(*leader) / 8) continue;
      // The terms of an unrolled short row lie in lines that the leader brings into L1 anyway.
      if (input.buffer == leader->buffer && input.layout.strides.back() == 0 && strides.back() == 1) {
        traffic.instructions += static_cast<int>(target.costs->load_instructions) / reading.batching.width;
      } else {
        traffic.item_bytes += reading.batching.width * size_of(input.dtype);
      }
    }
  }
  reading.mappings = rank_mappings(reading.rows, reading.batching, traffic, target);
}

// Of a row that is a little longer than a batch, the second batch would be mostly waste, and a second lane
// would have to merge. So one thread takes it whole, if its registers allow.
void take_short_rows_whole(Batching& batching, const Formula& source, Int items) {
  constexpr int kMostBytes = 128;
  if (batching.is_alone || batching.peels || items == 0 || items > Int{2} * batching.unroll) return;
  const int unroll = items <= batching.unroll * 3 / 2 ? batching.unroll * 3 / 2 : 2 * batching.unroll;
  if (unroll * chunk_bytes_of(source.inputs, batching.width) > kMostBytes) return;
  batching.unroll = unroll;
  batching.groups = std::max(batching.groups / 2, 1);
  batching.is_alone = true;
}

// Whether instructions bound the kernel, and some inputs are the same for all rows: where each input is small
// beside the terms, or a formula of several vectors meets one matrix. A thread that takes a tile of several
// rows by several items then shares that work.
bool wants_register_tiles(const Reading& reading) {
  constexpr Int kFewestRows = 256;
  constexpr Int kFewestRepeats = 16;
  constexpr int kLeastWork = 6;
  const Int rows = product_of(reading.rows.kept);
  const Int length = product_of(reading.rows.reduced);
  const auto elements_of = [](const View& view) { return distinct_bytes(view) / size_of(view.dtype); };
  const std::size_t last_kept =
      reading.rows.kept.size() - 1 + (reading.rows.by_columns ? reading.rows.reduced.size() : 0);
  const std::vector<View>& inputs = reading.source.inputs;
  const Int shared = std::ranges::count_if(inputs, [&](const View& view) {
    return elements_of(view) > 1 && apparent_layout(view).strides[last_kept] == 0;
  });
  const Int large = std::ranges::count_if(
      inputs, [&](const View& view) { return elements_of(view) > rows * length / kFewestRepeats; });
  const bool has_prologue =
      !reading.rows.by_columns && shared > 1 && large == 1 && reading.source.work >= kLeastWork;
  return rows >= kFewestRows && shared > 0 && (large == 0 || has_prologue);
}

Reading with_policy(Reading reading, const Problem& problem, const Fold& fold) {
  const bool takes_tiles = wants_register_tiles(reading);
  Capacity capacity = {.elements = fold.state_bytes > 4 ? 32 : 64,
                       .rows = static_cast<int>(std::min<Int>(floor_power_of_two(64 / fold.state_bytes), 16)),
                       .fewest_terms = 8,
                       .may_peel = !takes_tiles};
  reading.batching = choose_batching(problem, reading.rows, reading.source, capacity);
  Batching& batching = reading.batching;
  const Int items = items_per_row(reading.rows, batching);
  take_short_rows_whole(batching, reading.source, items);
  // Single terms take a register each, so a lane can have many of them to show for a costly merge.
  if (has_costly_merge(fold) && batching.width == 1 && !batching.is_alone && !takes_tiles &&
      !reading.rows.by_columns && reading.source.inputs.size() == 1) {
    capacity.fewest_terms *= 2;
    batching = choose_batching(problem, reading.rows, reading.source, capacity);
    take_short_rows_whole(batching, reading.source, items);
  }
  if (takes_tiles && !batching.is_alone) {
    constexpr int kTileSide = 4;
    batching.unroll =
        std::clamp(kTileSide / (reading.rows.by_columns ? 1 : batching.width), 1, batching.unroll);
    batching.groups =
        std::max(std::min(kTileSide, capacity.rows) / (reading.rows.by_columns ? batching.width : 1), 1);
  }
  // Many inputs keep enough loads in flight with half the items, and then leave room for more threads.
  if (reading.rows.by_columns && !takes_tiles && !batching.is_alone && is_crowded(reading, problem)) {
    batching.unroll = std::max(batching.unroll / 2, 1);
  }
  // Small blocks that load single elements would end faster than the card can start them.
  if (batching.is_alone) batching.threads = problem.variation.block(batching.width == 1 ? 256 : 128);
  // A second batch in registers halves the threads on an SM, which only long rows of whole chunks repay.
  batching.loads_ahead = has_costly_merge(fold) && batching.width > 1 && items > 256;
  // Larger blocks leave fewer states: parts multiply those, and a row that two SMs can share sends none.
  const bool fills_sm = batching.loads_ahead && !reading.rows.by_columns && items > 4096;
  if (fills_sm || (reading.has_parts() && !has_costly_merge(fold) && !batching.is_alone)) {
    batching.threads = problem.variation.block(512);
  }
  rank(reading, fold, problem);
  std::vector<ThreadMapping>& mappings = reading.mappings;
  std::swap(mappings.front(), mappings[std::min<Int>(problem.variation.mapping, std::ssize(mappings) - 1)]);
  return reading;
}

// Reads by columns, with each run of `parts` items counted as a kept axis, which goes before the axis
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
    // Each part's slot must be small beside its terms.
    const Int part_bytes = element_count(rows.reduced) / thin * size_of(leader.dtype);
    if (part_bytes < Int{16} * slot_bytes(fold.state_bytes)) return std::nullopt;
    return with_policy(in_parts(plain, thin, kept_rank), problem, fold);
  }
  constexpr Int kParts = 4;
  if (plain.batching.width > 1 || plain.mappings.front().splits == 1 || rows.reduced.back() % kParts != 0) {
    return std::nullopt;
  }
  Reading wide = with_policy(in_parts(plain, kParts, kept_rank - 1), problem, fold);
  return wide.batching.width > 1 ? std::optional(std::move(wide)) : std::nullopt;
}

std::string reason_for(const Reading& reading, const ThreadMapping& mapping) {
  const char* role = reading.rows.by_columns ? "kept" : "reduced";
  return formatted("the fastest axis is {}, and each result is the work of {}",
                   reading.has_parts() ? "thin" : role, mapping.text());
}

// After a short row, an epilogue with loads or much work takes longer than the sum. If one lane ran it for
// all of its groups, each would also wait for the loads of the one before.
bool shares_epilogues(const Reading& reading, const ThreadMapping& mapping, const Formula& epilogue) {
  constexpr int kLeastWork = 6;
  const Batching& batching = reading.batching;
  return batching.groups > 1 && mapping.lanes > 1 && mapping.all_lanes() == mapping.lanes &&
         !reading.has_parts() &&
         items_per_row(reading.rows, batching) <= Int{2} * mapping.lanes * batching.unroll &&
         (!epilogue.inputs.empty() || epilogue.work >= kLeastWork);
}

// `epilogue` is indexed by the kept axes.
Candidate build(const Problem& problem, const Fold& fold, const Formula& epilogue, const Reading& reading,
                const ThreadMapping& mapping) {
  const Rows& rows = reading.rows;
  const Batching& batching = reading.batching;
  std::optional<ReduceSplits> splits;
  if (mapping.splits > 1 || reading.has_parts()) {
    splits.emplace(reading.states, mapping.splits, fold.state_bytes, batching, problem.is_general);
  }
  const Int reading_blocks = block_count(rows, batching, mapping);
  const Int blocks = reading_blocks + (splits ? splits->blocks() : 0);

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "reduction/reduce", batching.threads);
  builder.allow_registers(registers_for(reading, fold, problem));
  builder.define("kLoadsAhead", batching.loads_ahead ? 1 : 0,
                 batching.loads_ahead ? "folding takes long, and memory would idle meanwhile" : nullptr);
  const auto divides = [](std::string_view name) {
    return name == "divide" || name == "reciprocal" || name == "sqrt";
  };
  builder.define("kDivides", std::ranges::any_of(reading.source.functions, divides) ? 1 : 0);
  builder.define("kSharesEpilogues", shares_epilogues(reading, mapping, epilogue) ? 1 : 0);
  builder.define("kStoresTerms", reading.source.outputs.empty() ? 0 : 1);
  builder.define_type("Reducer", fold.type());
  builder.define_type("Sink", splits ? "ReduceSplits<Config>" : "Epilogue<Config>");
  describe_row_groups(builder, rows, batching, mapping, fold.state_bytes, 1);
  builder.add_formula("source", "Source", reading.source, batching.chunking(rows, reading.source));
  if (splits) {
    splits->describe(builder, epilogue, reading_blocks);
  } else {
    builder.add_formula("sink.formula", "EpilogueFormula", epilogue, {rows.by_columns ? batching.width : 1});
  }

  const DType dtype = reading.source.leading_dtype(fold.operands.front()->type);
  builder.finish({rows.by_columns ? "columns" : "rows", fold.reducer, name_of(dtype)}, blocks);
  return candidate.finish(problem.is_general ? kGeneralReason : reason_for(reading, mapping),
                          mapping.microseconds);
}

// Gives the rows as many axes as the program has, whichever have collapsed.
void make_general(Reading& reading, Formula& epilogue, const Reduction& reduction, bool by_columns) {
  Rows& rows = reading.rows;
  const Views read = views_in({&reading.source});
  const auto kept = static_cast<int>(rows.kept.size());
  const auto reduced = static_cast<int>(rows.reduced.size());
  const auto all_kept = static_cast<int>(std::ranges::count(reduction.reduced, false));
  const int all_reduced = static_cast<int>(reduction.reduced.size()) - all_kept;
  if (!rows.by_columns) rotate_axes(read, kept);
  pad_axes(views_in({&epilogue}), 0, kept, all_kept);
  rows.kept.insert(rows.kept.begin(), pad_axes(read, reduced, kept, all_kept) - kept, 1);
  rows.reduced.insert(rows.reduced.begin(), pad_axes(read, 0, reduced, all_reduced) - reduced, 1);
  if (!by_columns) rotate_axes(read, static_cast<int>(rows.reduced.size()));
  rows.by_columns = by_columns;
  rows.is_32_bits = false;
  reading.states = insert_axis(contiguous_layout(rows.kept), 0);
}

// Two kernels, of which one is split. Both read by columns: with no groups side by side, that is by rows.
Candidates plan_generally(const Problem& problem, const Reduction& reduction, Formula epilogue,
                          Reading reading) {
  reading.batching = {.unroll = 2};
  rank(reading, reduction.fold, problem);
  make_general(reading, epilogue, reduction, true);
  ThreadMapping mapping = reading.mappings.front();
  Candidates candidates;
  for (const Int splits : Dims{mapping.splits, mapping.splits > 1 ? 1 : 2}) {
    mapping.splits = splits;
    candidates.push_back(build(problem, reduction.fold, epilogue, reading, mapping));
  }
  return candidates;
}

Candidate in_fixed_order(const Problem& problem, const Reduction& reduction, Formula epilogue,
                         Reading reading) {
  const FixedOrder order(reduction.shape, reduction.reduced);
  reading.batching = order.batching(problem, reading.source.inputs);
  if (problem.is_general) make_general(reading, epilogue, reduction, false);
  return build(problem, reduction.fold, epilogue, reading, order.mapping);
}

Candidates plan_as_it_lies(const Problem& problem, const Reduction& reduction) {
  const Fold& fold = reduction.fold;
  Stores of_terms;
  Stores of_results;
  for (const Store& store : problem.step.stores) (store.is_of_terms ? of_terms : of_results).push_back(store);
  Formula source = of_terms.empty()
                       ? Formula::of_value(fold.operands, reduction.shape, problem.input_order(), fold.term)
                       : Formula::of_terms(fold, of_terms, reduction.shape, problem.input_order());
  Formula epilogue = Formula::of_epilogue(of_results, problem.input_order());
  const Views written = views_in({&epilogue});
  for (int axis = 0; axis < std::ssize(reduction.shape); ++axis) {
    if (reduction.reduced[axis]) add_axis(written, axis, reduction.shape[axis]);
  }
  Views views = views_in({&source, &epilogue});
  if (problem.is_general && !source.inputs.empty()) {
    std::swap(views.front(),
              views[std::ranges::max_element(source.inputs, {}, distinct_bytes) - source.inputs.begin()]);
  }
  const Rows rows = arrange_rows(views, reduction.reduced, problem.fixes_order_of(fold));
  const int first_reduced = rows.by_columns ? 0 : static_cast<int>(rows.kept.size());
  remove_axes(written, first_reduced, first_reduced + static_cast<int>(rows.reduced.size()));
  Reading plain = {rows, std::move(source), insert_axis(contiguous_layout(rows.kept), 0)};
  if (problem.fixes_order_of(fold)) {
    return {in_fixed_order(problem, reduction, std::move(epilogue), std::move(plain))};
  }
  if (problem.is_general) return plan_generally(problem, reduction, std::move(epilogue), std::move(plain));
  plain = with_policy(std::move(plain), problem, fold);

  Candidates candidates = of_terms.empty() ? plan_as_product(problem, reduction) : Candidates();
  const auto wide = widened(plain, problem, fold);
  if (wide) candidates.push_back(build(problem, fold, epilogue, *wide, wide->mappings.front()));
  // The best that is split, and the best that is not.
  const auto is_split = [](const ThreadMapping& mapping) { return mapping.all_lanes() > mapping.lanes; };
  for (const bool wanted : {is_split(plain.mappings.front()), !is_split(plain.mappings.front())}) {
    const auto best = std::ranges::find(plain.mappings, wanted, is_split);
    if (best != plain.mappings.end()) candidates.push_back(build(problem, fold, epilogue, plain, *best));
  }
  return candidates;
}

}  // namespace

Knobs knobs_of(const Reduction& /*reduction*/) {
  return {.threads = true, .loads = true, .registers = true, .columns = true, .mapping = true};
}

Candidates plan_step(const Problem& problem, const Reduction& reduction) {
  const auto& [fold, shape, reduced] = reduction;
  CandidateBuilder copies(problem);
  if (problem.fixes_order_of(fold)) {
    const Fold of_copies = with_contiguous_rows(copies, fold, shape, reduced);
    return plan_as_it_lies(copies.rest(), {of_copies, shape, reduced});
  }
  Candidates candidates = plan_as_it_lies(problem, reduction);
  // Stores of the terms would still read the inputs where they lie.
  if (std::ranges::any_of(problem.step.stores, &Store::is_of_terms)) return candidates;
  if (const auto of_copies = with_one_order(copies, fold, shape)) {
    candidates.insert(candidates.begin(),
                      plan_as_it_lies(copies.rest(), {*of_copies, shape, reduced}).front());
  }
  return candidates;
}

}  // namespace kiln
