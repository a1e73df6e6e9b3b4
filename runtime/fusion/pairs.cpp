// A gated activation and a rotary embedding each combine two columns of a product. A kernel whose tiles hold
// both can run them as its epilogue.
#include "runtime/fusion/fusion.hpp"
#include "runtime/fusion/read_through.hpp"

namespace kiln {
namespace {

// The product whose results are the elements of `view`, with the view's axes in `order`.
struct Selection {
  Product product;
  Dims order;
};

// The view's last axis must run along N, and none may repeat a result. Its longest axis along M becomes the
// product's M, and the others its batches.
std::optional<Selection> selection_of(const Step& step, const Layout& view) {
  const auto& whole = std::get<Product>(step.anchor);
  const Dims& shape = step.shape();
  std::optional<Walk> walk = view.rank() < kMaxRank - 1 ? walk_of(view, shape) : std::nullopt;
  const int n_axis = static_cast<int>(shape.size()) - 1;
  if (!walk || view.rank() == 0 || walk->moves.back().axis != n_axis) return std::nullopt;
  int rows = -1;
  for (int i = 0; i < view.rank(); ++i) {
    const auto [axis, moved] = walk->moves[i];
    if (view.shape[i] > 1 && moved <= 0) return std::nullopt;
    const bool is_down = view.shape[i] == 1 || axis == n_axis - 1;
    if (is_down && i + 1 < view.rank() && (rows < 0 || view.shape[i] > view.shape[rows])) rows = i;
  }
  if (rows < 0) return std::nullopt;
  Selection selection = {whole, {}};
  for (int i = 0; i + 1 < view.rank(); ++i) {
    if (i != rows) selection.order.push_back(i);
  }
  selection.order.insert(selection.order.end(), {rows, view.rank() - 1});

  // `own` is the one of the result's last two axes that the operand has.
  const auto select_from = [&](View& operand, int own) {
    const int first = operand.layout.rank() - 1 - n_axis;  // Past the axis of any segments.
    const Layout& layout = operand.layout;
    Layout as_results = {shape, {layout.strides.begin() + first, layout.strides.end()}, layout.offset};
    as_results.strides[n_axis - 1] = as_results.strides[n_axis] = 0;
    as_results.strides[own] = layout.strides.end()[-2];
    Layout chosen = permute(walk->through(as_results), selection.order);
    if (own == n_axis) {
      chosen.shape.end()[-2] = chosen.shape.back();
      chosen.strides.end()[-2] = chosen.strides.back();
    }
    chosen.shape.back() = layout.shape.back();
    chosen.strides.back() = layout.strides.back();
    chosen.shape.insert(chosen.shape.begin(), layout.shape.begin(), layout.shape.begin() + first);
    chosen.strides.insert(chosen.strides.begin(), layout.strides.begin(), layout.strides.begin() + first);
    operand.layout = chosen;
  };
  select_from(selection.product.a, n_axis - 1);
  select_from(selection.product.b, n_axis);
  const bool keeps_rows = view.rank() == 2 && selection.product.a == whole.a;
  if (!whole.scales.empty()) {
    if (!keeps_rows || walk->moves.back().step != 1) return std::nullopt;
    selection.product.scales.back().first += walk->start.back();
  }
  return keeps_rows || !whole.grouping ? std::optional(std::move(selection)) : std::nullopt;
}

bool can_pair(const Product& x, const Product& y) {
  return x.a == y.a && x.scales.size() == y.scales.size() &&
         (x.scales.empty() || x.scales.front() == y.scales.front()) && x.dtype == y.dtype &&
         x.precision == y.precision && x.grouping == y.grouping && x.b.dtype == y.b.dtype &&
         x.b.layout.shape == y.b.layout.shape && x.b.layout.strides == y.b.layout.strides && x.b != y.b;
}

// Each result is worked out for each view that has it, so views that overlap would repeat work.
bool is_worthwhile(const Program& program, const std::vector<View>& views, const Product& pair) {
  constexpr Int kNarrowestTile = 32;
  return !program.may_overlap(views[0], views[1]) && pair.b.layout.shape.end()[-2] >= kNarrowestTile;
}

std::optional<Step> paired(const Program& program, const Uses& uses, std::size_t number) {
  const Step& consumer = program.steps[number];
  const auto producer_of = [&](const View& view) -> const Step* {
    if (uses.only_reader(program, view.buffer) != number) return nullptr;
    const std::size_t writer = uses.writers.at(view.buffer).front();
    const Step& step = program.steps[writer];
    const bool is_free = std::holds_alternative<Product>(step.anchor) && stores_bare_result(program, step) &&
                         can_move(program, writer, number);
    return is_free ? &step : nullptr;
  };
  std::vector<View> views = views_of(roots_of(consumer));
  std::erase_if(views, [&](const View& view) { return view.lookup || producer_of(view) == nullptr; });
  if (views.size() != 2 || element_count(consumer.shape()) == 0) return std::nullopt;

  // A lone row gets an axis for M.
  Dims shape = consumer.shape();
  if (shape.size() == 1) shape.insert(shape.begin(), 1);
  const auto first = selection_of(*producer_of(views[0]), broadcast_to(views[0].layout, shape));
  const auto second = selection_of(*producer_of(views[1]), broadcast_to(views[1].layout, shape));
  if (!first || !second || first->order != second->order || !can_pair(first->product, second->product) ||
      !is_worthwhile(program, views, first->product)) {
    return std::nullopt;
  }
  Product pair = first->product;
  pair.second_b = second->product.b;
  if (!pair.scales.empty()) pair.scales.push_back(second->product.scales.back());
  // Weights of two formats would both be stored, which costs more than a second launch.
  const auto decodes = [&](const Product& product) { return can_decode_b(program, uses, product, number); };
  if (!decodes(pair) && (decodes(first->product) || decodes(second->product))) return std::nullopt;
  Step step = {pair, {}, producer_of(views[0])->text};
  const auto in_order = [&](const View& view) {
    return relaid(broadcast_to(view, shape),
                  [&](const Layout& layout) { return permute(layout, first->order); });
  };
  for (const Store& store : consumer.stores) {
    const NodePtr value = replace_loads(store.value, [&](const View& view) {
      if (view != views[0] && view != views[1]) return load_node(in_order(view));
      return make_node(
          {.form = Node::Form::result, .type = view.dtype, .text = view == views[0] ? ".first" : ".second"});
    });
    step.stores.push_back({value, in_order(store.target)});
  }
  const auto is_result = [&](const View& view) {
    return view.buffer == views[0].buffer || view.buffer == views[1].buffer;
  };
  const bool is_whole =
      std::ranges::none_of(views_of(step), is_result) && fits_one_kernel(Step{{}, step.stores}, step.shape());
  return is_whole ? std::optional(std::move(step)) : std::nullopt;
}

}  // namespace

void pair_products(Program& program) {
  if (program.steps.size() < 2) return;
  const Uses uses(program);
  // From the back, so that a product never moves past an anchor that reads it.
  for (std::size_t i = program.steps.size(); i-- > 0;) {
    if (!program.steps[i].is_pointwise()) continue;
    if (auto step = paired(program, uses, i)) program.steps[i] = std::move(*step);
  }
}

}  // namespace kiln
