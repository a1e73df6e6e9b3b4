// A reduction by segments walks over every row, so it can make the stores of a statement over those rows too.
#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

bool share_a_buffer(const Roots& terms, const Step& rows) {
  std::set<int> touched;
  for (const View& view : views_of(rows)) touched.insert(view.buffer);
  for (const Store& store : rows.stores) touched.insert(store.target.buffer);
  return std::ranges::any_of(views_of(terms),
                             [&](const View& view) { return touched.contains(view.buffer); });
}

std::optional<Step> merged(const Program& program, const Step& reducing, const Step& rows,
                           bool rows_come_first) {
  if (!std::holds_alternative<SegmentReduction>(reducing.anchor) || !rows.is_pointwise()) {
    return std::nullopt;
  }
  Step step = reducing;
  auto* reduction = std::get_if<SegmentReduction>(&step.anchor);
  if (rows.shape() != reduction->shape || element_count(step.shape()) == 0 ||
      !share_a_buffer(reduction->fold.operands, rows)) {
    return std::nullopt;
  }
  // A thread reads a chunk for the terms before it stores it. All else must keep clear of the other step.
  NodePtr& term = reduction->fold.operands.front();
  const auto spoils_reduction = [&](const Store& store) {
    const auto is_hazard = [&](const View& view) { return program.is_hazard(view, store.target); };
    return program.touches({{}, step.stores}, store.target) ||
           program.may_overlap(reduction->rows.bounds, store.target) ||
           std::ranges::any_of(views_of(term), is_hazard);
  };
  const auto spoils_rows = [&](const Store& store) { return program.touches(rows, store.target); };
  if (std::ranges::any_of(rows.stores, spoils_reduction) || std::ranges::any_of(step.stores, spoils_rows) ||
      (rows_come_first && !forward(program, rows.stores, reduction->shape, term))) {
    return std::nullopt;
  }
  for (Store store : rows.stores) {
    store.is_of_rows = true;
    step.stores.push_back(std::move(store));
  }
  return fits_one_kernel(step, reduction->shape) ? std::optional(std::move(step)) : std::nullopt;
}

}  // namespace

void merge_segment_rows(Program& program) {
  merge_pairs(program, [&](const Step& first, const Step& second) {
    return second.is_pointwise() ? merged(program, first, second, false)
                                 : merged(program, second, first, true);
  });
}

}  // namespace kiln
