// Where the fastest axis is kept, each element of a chunk belongs to another row, and every lane must merge
// the totals of them all. So few lanes with many narrow chunks each take the fewest instructions. But where
// that axis is short, it takes several lanes to fill a sector. This file estimates the time of each mix.
#include <array>
#include <cmath>
#include <numeric>

#include "runtime/kernels/reduction/holding.hpp"

namespace kiln {
namespace {

// Each is another kernel, so there are few.
constexpr auto kUnrolls = std::to_array({2, 3, 4, 5, 6, 8, 12, 16, 24, 32});

// That a lane makes with the others of its group: see reduce_across_lanes.
double merges_of(const ThreadMapping& mapping) {
  const int in_warp = std::clamp(kWarpSize / mapping.stride, 1, mapping.lanes);
  const int warps = mapping.lanes / in_warp;
  const int helpers = std::min(in_warp, warps);
  const int from_shared_memory = warps > 1 ? warps / helpers : 0;
  return std::log2(in_warp * helpers) + from_shared_memory;
}

bool varies_along_rows(const View& view) {
  return view.buffer != kPositions && apparent_layout(view).strides.front() != 0;
}

// Whether the rows of neighbouring threads make up one stretch of it.
bool can_collect(const Rows& rows, const View& output) {
  const Layout& layout = output.layout;
  return !output.lookup && rows.reduced.size() == 1 && layout.strides.back() == 1 &&
         layout.strides.front() == rows.columns() && is_contiguous(permute(layout, memory_order(layout))) &&
         std::is_sorted(layout.strides.begin() + 1, layout.strides.end(), std::greater());
}

class Ways {
 public:
  Ways(const Problem& problem, const Rows& rows, const Formula& formula, int most_rows)
      : problem_(problem),
        rows_(rows),
        formula_(formula),
        inputs_(formula.held_inputs()),
        items_(element_count(rows.reduced)),
        most_rows_(most_rows),
        term_instructions_(instructions_in(roots_of(problem.step))) {
    for (const std::vector<View>* views : {&formula.inputs, &formula.outputs}) {
      for (const View& view : *views) term_bytes_ += varies_along_rows(view) ? size_of(view.dtype) : 0;
    }
  }

  std::optional<Holding> with(int width, int lanes, bool collects) const {
    // Of inputs, in a thread's registers. Beyond the lesser two, it needs twice as many of those.
    constexpr int kMostBytes = 256;
    constexpr int kMostElements = 64;
    constexpr int kFewBytes = 96;
    constexpr int kFewElements = 24;
    constexpr Int kLongestCollectedRun = 16;
    constexpr Int kMostCollectedBytes = 40 << 10;
    const auto* unroll = std::ranges::lower_bound(kUnrolls, ceil_div(items_, lanes));
    // Many items leave an SM few blocks, which must then keep the memory busy with long runs.
    const bool has_short_runs = lanes > 8 || width * formula_.element_bytes() == 1;
    if (unroll == kUnrolls.end() || (*unroll > 16 && has_short_runs)) return std::nullopt;
    const int bytes = *unroll * chunk_bytes_of(inputs_, width);
    const Int run = rows_.columns() / width;
    if (bytes > kMostBytes || *unroll * width > kMostElements ||
        (collects && (lanes > 1 || run > kLongestCollectedRun || !can_collect(rows_, formula_.outputs[0])))) {
      return std::nullopt;
    }
    Batching batching = {.threads = problem_.variation.block(lanes == 1 ? 128 : 256),
                         .width = width,
                         .unroll = *unroll,
                         .is_alone = lanes == 1};
    // A block that collects takes whole runs.
    if (collects) batching.threads = static_cast<int>(round_up(96, std::lcm(kWarpSize, run)));
    if (lanes * groups_for_run(rows_, batching, formula_, kCacheLine / 2) > batching.threads) {
      return std::nullopt;
    }
    // Short rows give a thread too few loads, so it takes several.
    batching.groups = groups_per_thread(
        rows_, batching,
        floor_power_of_two(std::min({64 / bytes, 32 / (*unroll * width), most_rows_ / width})),
        problem_.target);
    Holding way = {Storage::registers, batching,
                   collects ? ThreadMapping() : map_in_block(rows_, batching, lanes)};
    if (*unroll * width > kFewElements || bytes > kFewBytes) way.registers *= 2;
    if (collects) way.collect(rows_, formula_.outputs[0].dtype);
    if (way.shared_bytes > kMostCollectedBytes) return std::nullopt;
    way.mapping.microseconds = microseconds_of(way);
    return way;
  }

 private:
  // The constants count instructions. They are fitted to 702 timings on an H100.
  double microseconds_of(const Holding& way) const {
    constexpr double kOfAccess = 8;
    constexpr double kOfPlainMerge = 3;
    constexpr double kOfCostlyMerge = 30;
    constexpr double kOfCostlyEnd = 64;
    constexpr double kOfStoredRun = 250;  // As long as L1 takes for it. A loaded one takes a quarter of that.
    constexpr double kLossOfOccupancy = 1.2;
    const Batching& batching = way.batching;
    const ThreadMapping& mapping = way.mapping;
    const Costs& costs = *problem_.target.costs;
    const auto loads = static_cast<double>(std::ranges::count_if(inputs_, varies_along_rows));

    double of_row = batching.unroll * (term_instructions_ + (kOfAccess * (loads + 1) / batching.width));
    for (const Fold& fold : std::get<RowProgram>(problem_.step.anchor).folds) {
      of_row += fold.is_plain() ? kOfPlainMerge * merges_of(mapping)
                                : (kOfCostlyMerge * merges_of(mapping)) + kOfCostlyEnd;
    }
    // The size counts only as small or large, so that a range of batch sizes needs few kernels.
    const double terms = elements_in(rows_.kept) * elements_in({items_});
    const double size = terms < 1 << 21 ? 1 << 17 : 1 << 24;
    const double rate = costs.sm_instructions * problem_.target.nominal_sms;
    const double lanes = static_cast<double>(mapping.lanes) * mapping.stride / mapping.side_by_side;
    const double issue =
        of_row * lanes / elements_in({items_}) * (way.registers > 64 ? kLossOfOccupancy : 1) / rate;
    const double access =
        kOfStoredRun * ((loads / 4) + (way.collects() ? 0 : 1)) / elements_in({run_of(way)}) / rate;
    const double memory = term_bytes_ / costs.memory_bytes;
    // A small problem takes as long as one thread.
    return (size * overlapped(issue, access, memory)) + (of_row * batching.width * costs.instruction_latency);
  }

  // The neighbouring elements that a warp takes in one access.
  Int run_of(const Holding& way) const {
    const ThreadMapping& mapping = way.mapping;
    const Int side_by_side = way.batching.is_alone ? kWarpSize : std::min(mapping.side_by_side, kWarpSize);
    const Int across = side_by_side * way.batching.width;
    if (across < rows_.columns()) return across;
    return rows_.columns() * std::clamp(kWarpSize / mapping.stride, 1, mapping.lanes);
  }

  const Problem& problem_;
  const Rows& rows_;
  const Formula& formula_;
  const std::vector<View> inputs_;
  const Int items_;
  const int most_rows_;
  const int term_instructions_;
  double term_bytes_ = 0;
};

}  // namespace

std::vector<Holding> rank_held_columns(const Problem& problem, const Rows& rows, const Formula& formula,
                                       const Batching& widest, int most_rows_per_thread) {
  const Ways all(problem, rows, formula, most_rows_per_thread);
  const Int most_lanes = std::clamp<Int>(element_count(rows.reduced) - 1, 1, widest.threads * 2);
  std::vector<Holding> ways;
  for (int width = widest.width; width > 0; width /= 2) {
    for (int lanes = 1; lanes <= most_lanes; lanes *= 2) {
      for (const bool collects : {false, true}) {
        if (const auto way = all.with(width, lanes, collects)) ways.push_back(*way);
      }
    }
  }
  std::ranges::stable_sort(ways, {}, [](const Holding& way) { return way.mapping.microseconds; });
  return ways;
}

}  // namespace kiln
