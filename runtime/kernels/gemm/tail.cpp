// Tiles run in waves, and a last wave that is nearly empty takes as long as a full one. Stream-K would share
// out its work among blocks that wait for each other. A second launch needs no wait, and so works beside any
// other kernel.
#include "base/formatted.hpp"
#include "runtime/kernels/gemm/gemm.hpp"

namespace kiln {
namespace {

// The largest tile, and how many of them a cluster takes side by side.
constexpr int kHeight = 128;
constexpr int kWidth = 256;
constexpr int kAbreast = 2;

// The rows, or else the columns, from `begin` to `end`.
ProductShape sliced(ProductShape shape, bool is_of_rows, Int begin, Int end) {
  const auto cut = [&](View& view, int axis_from_end) {
    view = relaid(view, [&](const Layout& layout) {
      return slice(layout, layout.rank() - axis_from_end, begin, end, 1);
    });
  };
  cut(is_of_rows ? shape.a : shape.b, 2);
  for (auto* views : {&shape.epilogue.inputs, &shape.epilogue.outputs}) {
    for (View& view : *views) cut(view, is_of_rows ? 2 : 1);
  }
  (is_of_rows ? shape.m : shape.n) = end - begin;
  return shape;
}

}  // namespace

Candidates plan_with_tail(const Problem& problem, const ProductShape& shape, const ShapePlanner& planner) {
  // After more waves, or with a shorter K, the launch costs what it gains.
  constexpr Int kMostWaves = 12;
  constexpr Int kShortestK = 512;
  const Int sms = problem.target.nominal_sms;
  if (shape.segments || shape.k < kShortestK) return {};
  const Int tiles = shape.tiles(kHeight, kWidth);
  const Int in_whole_waves = tiles / sms * sms;
  if (in_whole_waves == 0 || in_whole_waves == tiles || tiles / sms > kMostWaves || 2 * (tiles % sms) > sms) {
    return {};
  }

  const Int down = ceil_div(shape.m, kHeight);
  const Int across = ceil_div(shape.n * shape.parts_of_b(), kWidth);
  const Int rows = in_whole_waves / (tiles / down);
  const Int columns = in_whole_waves / (tiles / across) / kAbreast * kAbreast;
  const bool is_of_rows = rows * across > columns * down;
  const Int cut = is_of_rows ? rows * kHeight : columns * kWidth / shape.parts_of_b();
  if (cut == 0) return {};

  CandidateBuilder candidate(problem);
  const auto add = [&](Int begin, Int end) {
    return candidate.add_step(problem.step, [&](const Problem& part) {
      return ranked(planner(part, sliced(shape, is_of_rows, begin, end)));
    });
  };
  const Int extent = is_of_rows ? shape.m : shape.n;
  const auto [reason, microseconds] = add(0, cut);
  const auto [tail_reason, tail_microseconds] = add(cut, extent);
  // A card that is held to its power limit gains less, since idle SMs let the others run faster.
  constexpr double kMargin = 1.03;
  return {candidate.finish(formatted("{}; the last {} {} take {}", reason, extent - cut,
                                     is_of_rows ? "rows" : "columns", tail_reason),
                           kMargin * (microseconds + tail_microseconds))};
}

}  // namespace kiln
