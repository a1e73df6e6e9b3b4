// A reduction visits each of its terms once, so it can also make the stores of a statement of that shape.
#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// Of a step that reduces. Null for any other.
Fold* fold_of(Step& step) {
  if (auto* segments = std::get_if<SegmentReduction>(&step.anchor)) return &segments->fold;
  auto* reduction = std::get_if<Reduction>(&step.anchor);
  return reduction != nullptr ? &reduction->fold : nullptr;
}

bool share_a_buffer(const Roots& terms, const Step& pointwise) {
  std::set<int> touched;
  for (const View& view : views_of(pointwise)) touched.insert(view.buffer);
  for (const Store& store : pointwise.stores) touched.insert(store.target.buffer);
  return std::ranges::any_of(views_of(terms),
                             [&](const View& view) { return touched.contains(view.buffer); });
}

// The kernel of a reduction follows its largest input, so all else of that size must lie the same way.
bool suits_reduction(const Step& step) {
  const Dims& shape = shape_of_work(step);
  std::vector<View> large = views_of(roots_of(step));
  for (const Store& store : step.stores) large.push_back(store.target);
  std::erase_if(large, [&](const View& view) {
    return view.buffer == kPositions || distinct_bytes(view) / size_of(view.dtype) < element_count(shape);
  });
  return std::ranges::all_of(large, [&](const View& view) { return order_of(view) == order_of(large[0]); });
}

std::optional<Step> merged(const Program& program, const Step& reducing, const Step& pointwise,
                           bool pointwise_is_first) {
  if (!pointwise.is_pointwise()) return std::nullopt;
  Step step = reducing;
  Fold* fold = fold_of(step);
  const auto* segments = std::get_if<SegmentReduction>(&step.anchor);
  const Dims shape = segments != nullptr ? segments->shape : shape_of_work(step);
  if (fold == nullptr || element_count(step.shape()) == 0 ||
      (segments != nullptr ? pointwise.shape() != shape : !can_take_shape(pointwise, shape))) {
    return std::nullopt;
  }
  if (!share_a_buffer(fold->operands, pointwise)) return std::nullopt;
  const Stores stores = reshaped(pointwise.stores, shape);
  for (NodePtr& operand : fold->operands) {
    if (pointwise_is_first && !forward(program, stores, shape, operand)) return std::nullopt;
  }

  // A thread reads a chunk before it stores it. But one beyond the edge reads another's again, which only a
  // sum ignores. All else must keep clear of the other step.
  const bool may_be_in_place = segments != nullptr || fold->reducer == "Sum";
  std::vector<View> read = views_of(fold->operands);
  if (!may_be_in_place) std::ranges::copy(views_of(roots_of(stores)), std::back_inserter(read));
  const auto spoils_reduction = [&](const Store& store) {
    const auto is_spoilt = [&](const View& view) {
      return may_be_in_place ? program.is_hazard(view, store.target)
                             : program.may_overlap(view, store.target);
    };
    return program.touches({{}, step.stores}, store.target) || std::ranges::any_of(read, is_spoilt) ||
           (segments != nullptr && program.may_overlap(segments->rows.bounds, store.target));
  };
  const auto spoils_pointwise = [&](const Store& store) { return program.touches(pointwise, store.target); };
  if (std::ranges::any_of(stores, spoils_reduction) || std::ranges::any_of(step.stores, spoils_pointwise)) {
    return std::nullopt;
  }
  for (Store store : stores) {
    store.is_of_terms = true;
    step.stores.push_back(std::move(store));
  }
  const bool gains = segments != nullptr ||
                     (element_count(shape) > element_count(step.shape()) &&
                      share_large_input(fold->operands, roots_of(stores), shape) && suits_reduction(step));
  return gains && fits_one_kernel(step, shape) ? std::optional(std::move(step)) : std::nullopt;
}

template <class Kind>
void merge_term_stores(Program& program) {
  merge_pairs(program, [&](const Step& first, const Step& second) -> std::optional<Step> {
    if (std::holds_alternative<Kind>(first.anchor)) return merged(program, first, second, false);
    return std::holds_alternative<Kind>(second.anchor) ? merged(program, second, first, true) : std::nullopt;
  });
}

}  // namespace

void store_in_segment_reductions(Program& program) { merge_term_stores<SegmentReduction>(program); }
void store_in_reductions(Program& program) { merge_term_stores<Reduction>(program); }

}  // namespace kiln
