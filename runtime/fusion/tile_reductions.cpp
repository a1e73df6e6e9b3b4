// A reduction's kernel follows one axis of one input. A kernel that takes tiles can follow both.
#include "runtime/fusion/fusion.hpp"
#include "runtime/lowering/array.hpp"

namespace kiln {
namespace {

// A smaller matrix would not repay the launch that finishes the tiles' totals.
constexpr Int kFewestTerms = Int{1} << 21;

// A reduction, as one of a matrix.
struct OfMatrix {
  Dims shape;
  Fold fold;
  bool is_of_rows;  // Or else of the columns, or of everything.
};

// With the first `split` axes as its rows.
std::optional<OfMatrix> of_matrix(const Reduction& reduction, int split) {
  const auto middle = reduction.shape.begin() + split;
  const Dims shape = {element_count({reduction.shape.begin(), middle}),
                      element_count({middle, reduction.shape.end()})};
  for (int axis = 0; axis < std::ssize(reduction.shape); ++axis) {
    if (reduction.reduced[axis] != (axis < split ? reduction.reduced.front() : reduction.reduced.back())) {
      return std::nullopt;
    }
  }
  const auto suits = [&](const View& view) { return can_reshape(view, reduction.shape, shape); };
  if (shape[0] < TileReduction::kHeight || shape[1] < TileReduction::kWidth ||
      !std::ranges::all_of(views_of(reduction.fold.operands), suits)) {
    return std::nullopt;
  }
  OfMatrix matrix = {shape, reduction.fold, !reduction.reduced.front()};
  NodePtr& term = matrix.fold.operands.front();
  term = replace_loads(term,
                       [&](const View& view) { return load_node(reshaped(view, reduction.shape, shape)); });
  return matrix;
}

std::optional<OfMatrix> of_matrix(const Step& step) {
  const auto* reduction = std::get_if<Reduction>(&step.anchor);
  if (reduction == nullptr || !reduction->fold.is_plain() || element_count(reduction->shape) < kFewestTerms ||
      std::ranges::count(reduction->reduced, true) == 0 ||
      size_of(reduction->fold.operands.front()->type) > 8) {
    return std::nullopt;
  }
  for (int split = 1; split < std::ssize(reduction->shape); ++split) {
    if (auto matrix = of_matrix(*reduction, split)) return matrix;
  }
  return std::nullopt;
}

// Whether one of the inputs that fill the matrix has neighbours along `axis`.
bool lies_along(const OfMatrix& matrix, int axis) {
  return std::ranges::any_of(views_of(matrix.fold.operands), [&](const View& view) {
    const Dims strides = broadcast_to(view, matrix.shape).layout.strides;
    return view.buffer != kPositions && !view.lookup && std::abs(strides[axis]) == 1 &&
           strides[1 - axis] != 0;
  });
}

// Adds the fold to `tiles`, and leaves `step` to reduce their totals.
void hand_over(Program& program, Step& step, const OfMatrix& matrix, Step& tiles) {
  auto& anchor = std::get<TileReduction>(tiles.anchor);
  (matrix.is_of_rows ? anchor.of_rows : anchor.of_columns) = matrix.fold;
  const DType type = matrix.fold.operands.front()->type;
  const Dims shape = matrix.is_of_rows
                         ? Dims{ceil_div(matrix.shape[1], TileReduction::kWidth), matrix.shape[0]}
                         : Dims{ceil_div(matrix.shape[0], TileReduction::kHeight), matrix.shape[1]};
  const View totals = add_temporary(program, type, shape);
  const Node result = {.form = Node::Form::result, .type = type, .result = matrix.is_of_rows ? 0 : 1};
  tiles.stores.insert(matrix.is_of_rows ? tiles.stores.begin() : tiles.stores.end(),
                      {make_node(result), totals});

  auto& rest = std::get<Reduction>(step.anchor);
  const bool keeps_axes = !step.shape().empty();
  rest.shape = keeps_axes ? step.shape() : Dims{shape[1]};
  rest.shape.insert(rest.shape.begin(), shape[0]);
  rest.reduced.assign(rest.shape.size(), !keeps_axes);
  rest.reduced.front() = true;
  rest.fold.operands = {load_node(reshaped(totals, shape, rest.shape))};
}

// The first later step that reduces the same matrix the other way, and could read it as early as step `first`
// does.
std::optional<std::pair<std::size_t, OfMatrix>> crossing(const Program& program, std::size_t first,
                                                         const OfMatrix& matrix) {
  for (std::size_t i = first + 1; i < std::min<std::size_t>(first + kMostPassed, program.steps.size()); ++i) {
    std::optional<OfMatrix> other = of_matrix(program.steps[i]);
    if (!other || other->shape != matrix.shape || other->is_of_rows == matrix.is_of_rows ||
        !share_large_input(matrix.fold.operands, other->fold.operands, {}) ||
        !fits_one_kernel({matrix.fold.operands.front(), other->fold.operands.front()}, matrix.shape, 2)) {
      continue;
    }
    const Step reading = {program.steps[i].anchor, {}};
    const auto leaves_it = [&](const Step& passed) { return commute(program, passed, reading); };
    const auto steps = program.steps.begin();
    if (std::all_of(steps + static_cast<Int>(first), steps + static_cast<Int>(i), leaves_it)) {
      return std::pair(i, std::move(*other));
    }
  }
  return std::nullopt;
}

}  // namespace

bool needs_tiles(const Step& step) {
  const std::optional<OfMatrix> matrix = of_matrix(step);
  return matrix && lies_along(*matrix, 0) && lies_along(*matrix, 1);
}

void reduce_tiles_first(Program& program) {
  std::vector<Step> steps;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    if (const auto matrix = of_matrix(program.steps[i]); matrix && lies_along(*matrix, 1)) {
      const auto other = crossing(program, i, *matrix);
      if (other || lies_along(*matrix, 0)) {
        Step& tiles = steps.emplace_back(Step{TileReduction{matrix->shape}, {}, program.steps[i].text});
        hand_over(program, program.steps[i], *matrix, tiles);
        if (other) hand_over(program, program.steps[other->first], other->second, tiles);
      }
    }
    steps.push_back(std::move(program.steps[i]));
  }
  program.steps = std::move(steps);
}

}  // namespace kiln
