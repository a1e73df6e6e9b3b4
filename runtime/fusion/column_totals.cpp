// A norm's backward pass reduces the rows of a matrix for the input's gradient, and its columns for the
// weight's. The row program can total the columns as it goes, and leave only a few rows of totals to reduce.
#include "runtime/fusion/fusion.hpp"
#include "runtime/lowering/array.hpp"

namespace kiln {
namespace {

// Each is a block's work. They fill a large card once, and have rows enough to be a small part of the
// traffic. More rows than the most would let rounding errors grow.
Int parts_for(Int rows) {
  constexpr Int kUsualParts = 512;
  constexpr Int kShortestPart = 4;
  constexpr Int kLongestPart = 256;
  return std::clamp(kUsualParts, ceil_div(rows, kLongestPart), ceil_div(rows, kShortestPart));
}

// Leaves `reducing` to finish the totals that it adds to `rows`. False if the two steps do not suit.
bool hand_over(Program& program, Step& rows, Step& reducing, const StepTest& can_hold_rows) {
  constexpr Int kMostTotals = 2;
  constexpr Int kFewestRows = 1024;
  // With fewer, a block's part is one round of rows, and merging its totals takes longer than a second
  // reading.
  constexpr Int kFewestColumns = 16;
  const auto& anchor = std::get<RowProgram>(rows.anchor);
  auto& reduction = std::get<Reduction>(reducing.anchor);
  const Fold& fold = reduction.fold;
  const auto is_total = [](const Store& store) { return !store.column_reducer.empty(); };
  if (!fold.is_plain() || reduction.shape != anchor.shape || !std::ranges::is_sorted(anchor.reduced) ||
      !std::ranges::equal(reduction.reduced, anchor.reduced, std::not_equal_to()) ||
      std::ranges::count_if(rows.stores, is_total) == kMostTotals) {
    return false;
  }
  const Int row_count = element_count(shape_per_row(anchor.shape, anchor.reduced));
  NodePtr term = fold.operands.front();
  if (row_count < kFewestRows || element_count(reducing.shape()) < kFewestColumns ||
      size_of(term->type) > 8 || !forward(program, rows.stores, anchor.shape, term) ||
      !share_large_input({term}, roots_of(rows), anchor.shape)) {
    return false;
  }
  Dims shape = reducing.shape();
  shape.insert(shape.begin(), parts_for(row_count));
  Step joined = rows;
  const View totals = add_temporary(program, term->type, shape);
  joined.stores.push_back({.value = term, .target = totals, .column_reducer = fold.type()});
  if (!fits_one_kernel(joined, anchor.shape) || has_row_race(program, joined.stores, anchor.shape) ||
      !can_hold_rows(joined)) {
    program.buffers.pop_back();
    return false;
  }

  rows = std::move(joined);
  reduction.shape = shape;
  reduction.reduced.assign(shape.size(), false);
  reduction.reduced.front() = true;
  reduction.fold.operands = {load_node(totals)};
  return true;
}

}  // namespace

void total_columns_in_rows(Program& program, const StepTest& can_hold_rows) {
  std::vector<Step>& steps = program.steps;
  const auto is_reduction = [&](Int i) { return std::holds_alternative<Reduction>(steps[i].anchor); };
  for (Int i = 0; i < std::ssize(steps); ++i) {
    if (!std::holds_alternative<RowProgram>(steps[i].anchor)) continue;
    for (Int later = i + 1; later < std::min(i + 1 + kMostPassed, std::ssize(steps)); ++later) {
      const Step reading = {steps[later].anchor, {}};
      const auto leaves_it = [&](const Step& passed) { return commute(program, passed, reading); };
      if (is_reduction(later) && std::all_of(steps.begin() + i + 1, steps.begin() + later, leaves_it)) {
        hand_over(program, steps[i], steps[later], can_hold_rows);
      }
    }
    // One that comes just before it changes places with it.
    for (Int at = i; at > 0 && is_reduction(at - 1) && commute(program, steps[at - 1], steps[at]) &&
                     hand_over(program, steps[at], steps[at - 1], can_hold_rows);
         --at) {
      std::swap(steps[at - 1], steps[at]);
    }
  }
}

}  // namespace kiln
