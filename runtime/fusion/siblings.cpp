// Reductions of one tensor over the same axes share a reading of it, however long its rows are.
#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

Stores of_member(const Stores& stores, const std::string& member) {
  return with_results(stores, [&](Node part) {
    part.text = member + part.text;
    return make_node(std::move(part));
  });
}

// Results are stored while other blocks still read. So the second's epilogue alone may read what the first
// writes.
std::optional<Step> with_stores(const Program& program, Anchor anchor, Stores first, Stores second,
                                const std::string& text) {
  Step step = {std::move(anchor), std::move(first), text};
  const Stores earlier = step.stores;
  const Step before = {step.anchor, earlier};
  const std::vector<View> inputs = views_of(step.anchor);
  const auto spoils = [&](const std::vector<View>& views) {
    return std::ranges::any_of(views, [&](const View& view) {
      return std::ranges::any_of(earlier,
                                 [&](const Store& store) { return program.may_overlap(view, store.target); });
    });
  };
  if (spoils(inputs)) return std::nullopt;
  for (Store& store : second) {
    if (program.touches(before, store.target) || spoils(store.target.index) ||
        !forward(program, earlier, before.shape(), store.value)) {
      return std::nullopt;
    }
    step.stores.push_back(std::move(store));
  }
  return fits_one_kernel(step, before.shape()) ? std::optional(std::move(step)) : std::nullopt;
}

bool are_equal_anchors(const Anchor& first, const Anchor& second) {
  const auto* product = std::get_if<Product>(&first);
  const auto* other = std::get_if<Product>(&second);
  if (product != nullptr && other != nullptr) {
    return product->is_plain() && other->is_plain() && !product->grouping && !other->grouping &&
           product->a == other->a && product->b == other->b && product->second_b == other->second_b &&
           product->dtype == other->dtype && product->precision == other->precision;
  }
  const auto* x = std::get_if<Reduction>(&first);
  const auto* y = std::get_if<Reduction>(&second);
  return x != nullptr && y != nullptr && x->shape == y->shape && x->reduced == y->reduced &&
         is_same_fold(x->fold, y->fold);
}

std::optional<Step> merged(const Program& program, const Step& first, const Step& second) {
  const auto* x = std::get_if<Reduction>(&first.anchor);
  const auto* y = std::get_if<Reduction>(&second.anchor);
  // What combines their results could be the epilogue of neither alone.
  if (x != nullptr && !x->fold.parts.empty() && second.is_pointwise() && second.shape() == first.shape()) {
    return with_stores(program, *x, first.stores, second.stores, first.text);
  }
  if (x == nullptr || y == nullptr || x->shape != y->shape || x->reduced != y->reduced) return std::nullopt;
  const Reduction joined = both(*x, *y);
  if (joined.fold.state_bytes > kMostSiblingBytes || needs_tiles(first) || needs_tiles(second) ||
      !share_large_input(x->fold.operands, y->fold.operands, {}) ||
      !fits_one_kernel(joined.roots(), x->shape, 1)) {
    return std::nullopt;
  }
  return with_stores(program, joined, of_member(first.stores, ".first"), of_member(second.stores, ".second"),
                     first.text);
}

}  // namespace

bool is_same_fold(const Fold& x, const Fold& y) {
  return x.type() == y.type() && std::ranges::equal(x.operands, y.operands, are_equal);
}

// Sharing a small input would not repay the registers.
bool share_large_input(const Roots& x, const Roots& y, const Dims& shape) {
  const std::vector<View> of_x = views_of(x);
  const std::vector<View> of_y = views_of(y);
  Int most = element_count(shape);
  Int shared = 0;
  for (const View& view : of_y) most = std::max(most, distinct_bytes(view));
  for (const View& view : of_x) {
    if (view.buffer == kPositions) continue;
    most = std::max(most, distinct_bytes(view));
    if (std::ranges::count(of_y, view.buffer, &View::buffer) > 0) {
      shared = std::max(shared, distinct_bytes(view));
    }
  }
  return shared > 0 && shared >= most / 4;
}

void merge_siblings(Program& program) {
  // These go first, since a reduction that has joined a sibling no longer equals its copy.
  merge_pairs(program, [&](const Step& first, const Step& second) {
    return are_equal_anchors(first.anchor, second.anchor)
               ? with_stores(program, first.anchor, first.stores, second.stores, first.text)
               : std::nullopt;
  });
  merge_pairs(program, [&](const Step& first, const Step& second) { return merged(program, first, second); });
}

}  // namespace kiln
