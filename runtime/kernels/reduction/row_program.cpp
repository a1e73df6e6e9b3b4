#include "base/formatted.hpp"
#include "runtime/kernels/planners.hpp"
#include "runtime/kernels/reduction/fixed_order.hpp"
#include "runtime/kernels/reduction/holding.hpp"

namespace kiln {
namespace {

struct RowShape {
  const std::vector<Fold>& folds;
  Formula formula;
  Rows rows;
  int state_bytes;
  std::vector<const Store*> column_totals;  // In the order of the formula's outputs.
  std::optional<FixedOrder> order;

  RowShape(const Problem& problem, const RowProgram& program)
      : folds(program.folds),
        formula(Formula::of_rows(program, problem.step.stores)),
        state_bytes(std::ranges::max(folds, {}, &Fold::state_bytes).state_bytes),
        order(FixedOrder::of(problem, program)) {
    for (const Store& store : problem.step.stores) {
      if (!store.column_reducer.empty()) column_totals.insert(column_totals.begin(), &store);
    }
    Views views = views_in({&formula});
    // Lanes then lie along the totals, whatever the order of the inputs.
    if (!column_totals.empty()) std::swap(views.front(), views[formula.inputs.size()]);
    rows = arrange_rows(views, program.reduced, order.has_value());
  }

  // Of the shared memory in which a block keeps the first `count` of them.
  Int totals_bytes(const Batching& batching, int lanes, std::size_t count) const {
    Int bytes = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const Int totals = batching.threads / lanes * element_count(rows.reduced);
      bytes += round_up(totals * size_of(column_totals[i]->target.dtype), kWidestAccess);
    }
    return bytes;
  }

  // At least the size of the formula's `Inputs`, whatever padding lies between its chunks.
  Int item_bytes(int width) const {
    Int bytes = 0;
    Int alignment = 1;
    for (const View& view : formula.held_inputs()) {
      const bool is_one = !view.lookup && view.layout.strides.back() == 0;
      const Int size = Int{view.buffer == kPositions ? 2 : is_one ? 1 : width} * size_of(view.dtype);
      const Int own_alignment = std::min<Int>(size, kWidestAccess);
      bytes = round_up(bytes, own_alignment) + size;
      alignment = std::max(alignment, own_alignment);
    }
    return round_up(std::max<Int>(bytes, 1), alignment);
  }
};

std::optional<Holding> in_registers(const RowShape& shape, Batching batching) {
  const Int lanes =
      std::max<Int>(ceil_power_of_two(ceil_div(items_per_row(shape.rows, batching), batching.unroll)),
                    batching.fewest_lanes());
  if (lanes * groups_for_run(shape.rows, batching, shape.formula, kCacheLine / 2) > batching.threads) {
    return std::nullopt;
  }
  constexpr Int kMostTotalsBytes = 32 << 10;
  if (shape.totals_bytes(batching, static_cast<int>(lanes), shape.column_totals.size()) > kMostTotalsBytes) {
    return std::nullopt;
  }
  // Items beyond the row are computed too, and a power of two could make them half of all.
  const int shorter = batching.unroll / 4 * 3;
  if (lanes >= kWarpSize && items_per_row(shape.rows, batching) <= lanes * shorter) batching.unroll = shorter;
  Holding holding = {Storage::registers, batching,
                     map_in_block(shape.rows, batching, static_cast<int>(lanes))};

  // Collecting takes instructions, so it pays only where a group's store would fill little of a sector.
  const View& output = shape.formula.outputs.front();
  const bool is_dense = !output.lookup && is_contiguous(output.layout) && output.layout.strides.back() == 1;
  if (is_dense && shape.column_totals.empty() && batching.width == 1 && !shape.rows.by_columns &&
      lanes * size_of(output.dtype) < kWidestAccess) {
    holding.collect(shape.rows, output.dtype);
  }
  return holding;
}

std::optional<Holding> columns_in_registers(const Problem& problem, const RowShape& shape,
                                            const Batching& widest, int most_rows) {
  const std::vector<Holding> holdings =
      rank_held_columns(problem, shape.rows, shape.formula, widest, most_rows);
  if (holdings.empty()) return std::nullopt;
  return holdings[std::min<Int>(problem.variation.mapping, std::ssize(holdings) - 1)];
}

// By columns, it reads runs of `run_bytes`.
std::optional<Holding> in_shared_memory(const RowShape& shape, const Batching& batching, int run_bytes,
                                        Int most_bytes, const Problem& problem) {
  const Target& target = problem.target;
  const int lanes =
      batching.threads /
      std::min(groups_for_run(shape.rows, batching, shape.formula, run_bytes), kMostClusterGroups);
  ThreadMapping mapping = map_in_block(shape.rows, batching, lanes);
  const auto held_items = [&] { return ceil_div(items_per_row(shape.rows, batching), mapping.all_lanes()); };
  const auto bytes = [&] { return held_items() * batching.threads * shape.item_bytes(batching.width); };
  const Int totals_bytes = shape.totals_bytes(batching, lanes, shape.column_totals.size());
  const auto leaves_sms_idle = [&] {
    return block_count(shape.rows, batching, mapping) < target.nominal_sms && held_items() > batching.unroll;
  };
  // While one block waits for its loads, others on its SM compute, so several should fit.
  const Int comfortable_bytes = Variation::apply(problem.variation.staged, 40 << 10);
  // But a thread with few items spends its time on merging.
  constexpr Int kFewestItems = 3;
  const auto is_crowded = [&] {
    return bytes() > (held_items() > kFewestItems ? comfortable_bytes : most_bytes);
  };
  while (totals_bytes == 0 && 2 * mapping.cluster <= target.most_cluster_blocks() &&
         (is_crowded() || leaves_sms_idle())) {
    mapping.cluster *= 2;
  }

  // Static shared memory stops at 48 KB.
  const Int static_bytes =
      (Int{batching.threads} * batching.rows_per_thread(shape.rows) * shape.state_bytes) +
      (cluster_exchange_bytes(shape.rows, batching, shape.state_bytes) * 2 *
       (target.features.has_clusters ? Target::kLargestCluster : 1)) +
      1024;
  if (static_bytes > (48 << 10) ||
      bytes() + totals_bytes > std::min(most_bytes, target.shared_bytes - static_bytes)) {
    return std::nullopt;
  }
  return Holding{Storage::shared_memory, batching, mapping, bytes()};
}

// A row that the order splits is left to reductions, which can split it.
std::optional<Holding> in_fixed_order(const Problem& problem, const RowShape& shape,
                                      const FixedOrder& order) {
  constexpr Int kMostSharedBytes = 96 << 10;
  const Batching batching = order.batching(problem, shape.formula.held_inputs());
  const Int held_items = ceil_div(order.items, order.mapping.lanes);
  const Int bytes = held_items * batching.threads * shape.item_bytes(batching.width);
  if (order.mapping.splits > 1) return std::nullopt;
  if (held_items <= batching.unroll) return Holding{Storage::registers, batching, order.mapping};
  if (bytes > std::min<Int>(kMostSharedBytes, problem.target.shared_bytes / 2)) return std::nullopt;
  return Holding{Storage::shared_memory, batching, order.mapping, bytes};
}

// In a batch. More leave a thread no registers to compute in.
int most_elements(const RowShape& shape, bool is_wide) {
  if (shape.state_bytes <= 4) return 32;
  if (is_wide) return 8;
  // But lanes that span warps would spend most of their time on costly merges.
  constexpr Int kLongRow = 256;
  return !shape.rows.by_columns && element_count(shape.rows.reduced) > kLongRow ? 32 : 16;
}

std::optional<Holding> rows_in_registers(const Problem& problem, const RowShape& shape,
                                         const Batching& batching, Capacity capacity) {
  // The compiler keeps the widened elements of each input for the later passes, and so would spill.
  if (batching.width >= 8 && shape.formula.held > 1 && shape.state_bytes <= 4) {
    capacity.elements = 16;
    if (auto holding = in_registers(shape, choose_batching(problem, shape.rows, shape.formula, capacity))) {
      return holding;
    }
  }
  return in_registers(shape, batching);
}

std::optional<Holding> on_chip(const Problem& problem, const RowShape& shape) {
  if (shape.order) return in_fixed_order(problem, shape, *shape.order);
  const auto term_bytes = [](const Fold& fold) { return size_of(fold.operands.front()->type); };
  const bool is_wide = term_bytes(std::ranges::max(shape.folds, {}, term_bytes)) > 4;
  const bool has_costly_merge = !is_wide && shape.state_bytes > 4 && !shape.rows.by_columns;
  const Capacity capacity = {.elements = most_elements(shape, is_wide),
                             .rows = std::clamp(32 / shape.state_bytes, 1, shape.rows.by_columns ? 8 : 4),
                             .fewest_terms = shape.rows.by_columns ? 8
                                             : has_costly_merge    ? 16
                                                                   : 4,
                             // The total of a column must stay with one thread.
                             .may_peel = shape.column_totals.empty()};
  Batching batching = choose_batching(problem, shape.rows, shape.formula, capacity);
  // Passes in f64 take so many registers that large blocks would leave a good part of them unused.
  if (is_wide && shape.folds.size() > 1 && !shape.rows.by_columns) {
    Batching smaller = batching;
    smaller.threads = problem.variation.block(128);
    if (auto holding = in_registers(shape, smaller)) return holding;
  }
  // Wide terms leave no registers for a deeper batch.
  const bool takes_columns = shape.rows.by_columns && shape.column_totals.empty() && !is_wide;
  if (auto holding = takes_columns ? columns_in_registers(problem, shape, batching, capacity.rows)
                                   : rows_in_registers(problem, shape, batching, capacity)) {
    return holding;
  }
  batching.groups = 1;
  // Rows go straight on to shared memory, so the registers can take more of the narrow loads of columns.
  const bool has_one_load = with_indices(shape.formula.held_inputs()).size() == 1;
  if (shape.rows.by_columns && batching.width * shape.formula.element_bytes() <= 8 && has_one_load) {
    batching.unroll = std::min(2 * batching.unroll, 16);
  }
  // A block that leaves no room for others must keep the SM busy by itself.
  for (const auto& [threads, most_bytes] : {std::pair{256, 72 << 10}, {1024, problem.target.shared_bytes}}) {
    batching.threads = problem.variation.block(threads);
    for (const int run_bytes : {kCacheLine / 2, kCacheLine / 4}) {
      if (auto holding = in_shared_memory(shape, batching, run_bytes, most_bytes, problem)) {
        return holding;
      }
    }
  }
  return std::nullopt;
}

std::string add_column_totals(LaunchBuilder& builder, const std::string& field, const RowShape& shape,
                              const Holding& holding, std::size_t number) {
  const Store& store = *shape.column_totals[number];
  const View& first_part = shape.formula.outputs[number];
  const int lanes = holding.mapping.lanes;
  builder.add_tensor(field, first_part);
  builder.add_integer(field + ".parts", store.target.layout.shape[0]);
  builder.add_integer(field + ".columns", element_count(shape.rows.reduced));
  builder.add_integer(field + ".lane_bits", std::countr_zero(static_cast<unsigned>(lanes)));
  builder.add_integer(field + ".first_byte",
                      holding.shared_bytes + shape.totals_bytes(holding.batching, lanes, number));
  return formatted("ColumnTotals<{}, {}>", store.column_reducer, first_part.layout.rank());
}

Candidate build(const Problem& problem, const RowShape& shape, const Holding& holding,
                std::string_view reason) {
  const Batching& batching = holding.batching;
  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "reduction/row_program", batching.threads);
  builder.note_choice("storage", static_cast<int>(holding.storage));
  builder.allow_registers(holding.registers);
  builder.define("kStorage", static_cast<int>(holding.storage),
                 "where rows wait between passes: 0 registers, 1 shared memory, 2 nowhere");
  builder.define("kCollects", holding.collects() ? 1 : 0,
                 holding.collects() ? "direct stores would fill little of each sector" : nullptr);
  builder.define(
      "kColumnTotals", std::ssize(shape.column_totals),
      shape.column_totals.empty() ? nullptr : "a block takes many rows, and totals their columns too");
  builder.define("kItemBytes", shape.item_bytes(batching.width));
  describe_row_groups(builder, shape.rows, batching, holding.mapping, shape.state_bytes,
                      static_cast<int>(shape.folds.size()));
  builder.add_formula("formula", "Formula", shape.formula, [&](const std::string& field, const View& view) {
    for (std::size_t i = 0; i < shape.column_totals.size(); ++i) {
      if (&view == &shape.formula.outputs[i]) return add_column_totals(builder, field, shape, holding, i);
    }
    if (!holding.collects() || &view != shape.formula.outputs.data()) {
      return builder.add_operand(field, view, batching.chunking(shape.rows, shape.formula));
    }
    builder.add_tensor(field, view);
    builder.add_integer(field + ".size", product_of(view.layout.shape));
    builder.add_integer(field + ".stretch", holding.stretch);
    return formatted("Collected<Index, {}, {}>", name_of(view.dtype), view.layout.rank());
  });
  std::vector<std::string_view> traits;
  traits.reserve(shape.folds.size() + 1);
  for (const Fold& fold : shape.folds) traits.push_back(fold.reducer);
  traits.push_back(name_of(shape.formula.outputs.front().dtype));
  const std::size_t totals = shape.column_totals.size();
  builder.finish(
      traits,
      totals > 0 ? shape.column_totals[0]->target.layout.shape[0]
                 : block_count(shape.rows, batching, holding.mapping),
      static_cast<int>(holding.shared_bytes + shape.totals_bytes(batching, holding.mapping.lanes, totals)));
  return candidate.finish(reason);
}

std::string reason_for(const Holding& holding) {
  return formatted("a row fits in the {} of {}",
                   holding.storage == Storage::registers ? "registers" : "shared memory",
                   holding.mapping.text());
}

// Whether a result of one pass goes into another, or into the stores of whole rows. If not, a reduction can
// make the stores on its one way through.
bool has_feedback(const Step& step) {
  const auto& rows = std::get<RowProgram>(step.anchor);
  Roots whole = rows.roots();
  for (const Store& store : step.stores) {
    if (store.target.layout.shape == rows.shape) whole.push_back(store.value);
  }
  return std::ranges::count(nodes_of(whole), Node::Form::result, &Node::form) > 0;
}

// Shared memory spares a row a second reading, but inputs that are small beside the rows wait in the caches
// anyway. Single elements take too many instructions, and where a row only just fits, few of an SM's threads
// are loading at any time.
bool is_worth_staging(const Step& step, const RowShape& shape, const Holding& holding) {
  constexpr int kMostLightInstructions = 20;  // A softmax is light.
  const auto is_large = [&](const View& view) {
    return view.buffer != kPositions &&
           2 * distinct_bytes(view) >= element_count(shape_of_work(step)) * size_of(view.dtype);
  };
  const Int item_bytes = shape.item_bytes(holding.batching.width);
  const bool is_light = shape.state_bytes <= 8 && item_bytes <= kWidestAccess &&
                        instructions_in(std::get<RowProgram>(step.anchor).roots()) <= kMostLightInstructions;
  const bool is_tight = shape.rows.by_columns
                            ? holding.mapping.cluster == Target::kLargestCluster && !is_light
                            : holding.batching.threads > 512 && item_bytes > Int{2} * kWidestAccess;
  return std::ranges::any_of(shape.formula.held_inputs(), is_large) && holding.batching.width > 1 &&
         !is_tight;
}

}  // namespace

bool can_hold_rows(const Problem& problem) {
  RowShape shape(problem, std::get<RowProgram>(problem.step.anchor));
  // A tensor that lies across the rows is better left to the tiled kernel.
  const auto lies_across = [&](const View* view) {
    return distinct_bytes(*view) == product_of(view->layout.shape) * size_of(view->dtype) &&
           fastest_axis(*view) != view->layout.rank() - 1;
  };
  if (std::ranges::any_of(views_in({&shape.formula}), lies_across)) return false;
  const std::optional<Holding> holding = on_chip(problem, shape);
  if (!holding) return false;
  if (holding->storage == Storage::registers) {
    // Long columns of single elements take a reduction fewer instructions.
    const bool is_thin =
        shape.rows.by_columns && holding->batching.width == 1 && holding->mapping.lanes >= kWarpSize;
    return !is_thin || has_feedback(problem.step);
  }
  return has_feedback(problem.step) && is_worth_staging(problem.step, shape, *holding);
}

Knobs knobs_of(const RowProgram& /*rows*/) {
  return {
      .threads = true, .loads = true, .registers = true, .columns = true, .staged = true, .mapping = true};
}

Candidates plan_step(const Problem& problem, const RowProgram& rows) {
  RowShape shape(problem, rows);
  if (const auto holding = problem.is_general ? std::nullopt : on_chip(problem, shape)) {
    return {build(problem, shape, *holding, reason_for(*holding))};
  }
  // Its source still depends on the layout. No fallback does, since those take the rows' passes one by one.
  shape.rows.is_32_bits = false;
  const Batching general =
      shape.order ? shape.order->batching(problem, shape.formula.held_inputs()) : Batching{.unroll = 4};
  const Int lanes =
      std::min<Int>(ceil_power_of_two(items_per_row(shape.rows, general) / general.unroll), general.threads);
  const Holding rereading = {
      Storage::nowhere, general,
      shape.order ? shape.order->mapping : map_in_block(shape.rows, general, static_cast<int>(lanes))};
  const char* reason =
      problem.is_general ? kGeneralReason : "a row does not fit on the chip, so each pass reads it";
  return {build(problem, shape, rereading, reason)};
}

}  // namespace kiln
