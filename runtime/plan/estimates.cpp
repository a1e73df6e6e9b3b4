// The constants for Hopper's kernels are a fit to the times of all their candidates on 235 products: squares,
// batches, Llama's projections and random shapes. They describe no single part of the card.
#include "runtime/plan/estimates.hpp"

#include <cmath>

#include "runtime/core/formatted.hpp"

namespace kiln {
namespace {

constexpr double kShortestLaunch = 1.5;
constexpr double kBytesPerMicrosecond = 3.1e6;

double real(Int count) { return static_cast<double>(count); }

double operand_bytes(const ProductShape& shape) {
  return real(distinct_bytes(shape.a) + distinct_bytes(shape.b));
}

double epilogue_bytes(const ProductShape& shape) {
  Int bytes = 0;
  for (const View& view : shape.finish.inputs) bytes += distinct_bytes(view);
  for (const View& view : shape.finish.outputs) bytes += distinct_bytes(view);
  return real(bytes);
}

// How a launch lies on the card.
class Occupation {
 public:
  Occupation(const ProductShape& shape, const Pipeline& pipeline, int splits, Int sms)
      : shape_(shape),
        pipeline_(pipeline),
        splits_(splits),
        blocks_(real(pipeline.tiles(shape) * splits)),
        waves_(std::ceil(blocks_ / real(sms))),
        idle_share_(1 - (blocks_ / waves_ / real(sms))),
        steps_(real(ceil_div(step_count(shape), splits) * (shape.precision == Precision::split ? 6 : 1))),
        lines_of_a_(real(shape.m) / shape.tiles_down(pipeline.tile_m)),
        lines_of_b_(real(shape.n) / real(round_up(ceil_div(shape.n, pipeline.tile_n), pipeline.abreast))) {}

  double waves() const { return waves_; }

  /// Of the mean tile's results, in tiles of 128x128.
  double area() const { return lines_of_a_ * lines_of_b_ / (128 * 128); }

  /// The tensor cores, L2 and memory work side by side, but hold each other up where they come close.
  double microseconds(double between_tiles) const {
    constexpr double kStartOfPipeline = 0.8;
    return kShortestLaunch + kStartOfPipeline +
           std::hypot(multiplying() + between_tiles, fetching(), streaming());
  }

 private:
  double multiplying() const {
    constexpr double kClocksPerMicrosecond = 1640;
    constexpr double kFewestClocks = 217;
    constexpr double kPromotionSlowdown = 1.23;
    constexpr double kClocksPerLineRead = 1.26;
    const double sums = pipeline_.tile_m * pipeline_.tile_n;
    const double reading_stages = kClocksPerLineRead * (pipeline_.tile_m + (sums / 64));
    const double clocks = std::max(sums / 32, reading_stages) * (promotes(shape_) ? kPromotionSlowdown : 1);
    return waves_ * steps_ * std::max(clocks, kFewestClocks) / kClocksPerMicrosecond;
  }

  // Unless they are a cluster, neighbouring SMs take tiles that lie one above the other.
  bool neighbours_share_b() const {
    return pipeline_.abreast == 1 && splits_ == 1 && shape_.tiles_down(pipeline_.tile_m) > 1;
  }

  // From L2.
  double fetching() const {
    constexpr double kFetchedBytesPerMicrosecond = 13.7e6;
    constexpr double kCostOfStraddlingLines = 2.5;
    constexpr double kGainOfSharing = 1.32;
    const auto cost_of_row = [](const View& operand) {
      const Int pitch = operand.layout.strides.end()[is_k_major(operand) ? -2 : -1] * size_of(operand.dtype);
      return kBoxRowBytes * (pitch % kCacheLine == 0 ? 1 : kCostOfStraddlingLines);
    };
    // Over several tiles, warpgroups that take turns drift out of step with their neighbours.
    const bool keeps_step = waves_ == 1 || (pipeline_.teams == 1 && !promotes(shape_));
    const double bytes =
        (lines_of_a_ * cost_of_row(shape_.a) / pipeline_.abreast) +
        (lines_of_b_ * cost_of_row(shape_.b) / (neighbours_share_b() && keeps_step ? kGainOfSharing : 1));
    return blocks_ * steps_ * bytes / kFetchedBytesPerMicrosecond;
  }

  // From and to memory. An operand costs more if distant SMs wait for the same lines, and so do large tiles
  // of results, which leave in bursts.
  double streaming() const {
    constexpr double kStreamedBytesPerMicrosecond = 3.3e6;
    constexpr double kCostOfScattering = 0.44;
    constexpr double kCostOfBursts = 0.3;
    constexpr double kCostOfIdling = 0.25;
    Int scattered = 0;
    if (pipeline_.abreast == 1 && shape_.n > pipeline_.tile_n) scattered += distinct_bytes(shape_.a);
    if (!neighbours_share_b() && shape_.tiles_down(pipeline_.tile_m) > 1) {
      scattered += distinct_bytes(shape_.b);
    }
    const double bytes = operand_bytes(shape_) + (kCostOfScattering * real(scattered)) +
                         (epilogue_bytes(shape_) * (1 + (kCostOfBursts * std::min(area(), 1.0))));
    return bytes * (1 + (kCostOfIdling * idle_share_)) / kStreamedBytesPerMicrosecond;
  }

  const ProductShape& shape_;
  const Pipeline& pipeline_;
  const int splits_;
  const double blocks_;
  const double waves_;
  const double idle_share_;
  const double steps_;
  const double lines_of_a_;
  const double lines_of_b_;
};

}  // namespace

double streaming_microseconds(double bytes) { return kShortestLaunch + (bytes / kBytesPerMicrosecond); }

Choice portable_choice(const ProductShape& shape, const PortableTile& tile, double microseconds_per_sum,
                       Int sms, std::string_view cores, Launch launch) {
  const Int tiles_per_sm = ceil_div(shape.tiles(tile.m, tile.n), sms);
  const double sums = std::max(real(tiles_per_sm), tile.fewest_tiles) * tile.m * tile.n;
  const double streaming = (operand_bytes(shape) + epilogue_bytes(shape)) / kBytesPerMicrosecond;
  return {kShortestLaunch + std::hypot(sums * microseconds_per_sum / tile.speed, streaming),
          {formatted("{}, where tiles of {}x{} give the busiest SM {} of them", cores, tile.m, tile.n,
                     tiles_per_sm),
           {std::move(launch)}},
          tile.m};
}

double persistent_microseconds(const ProductShape& shape, const Pipeline& pipeline, bool has_light_epilogue,
                               Int sms) {
  constexpr double kStartOfTile = 0.11;
  constexpr double kCostOfLastTile = 1.6;
  const double per_byte_of_element = has_light_epilogue ? 0.26 : 0.75;
  const Occupation launch(shape, pipeline, 1, sms);
  const double writing = launch.area() * size_of(shape.finish.outputs.front().dtype) * per_byte_of_element;
  // A second team hides all the writing but the last.
  const double exposed = pipeline.teams == 1 ? (launch.waves() - 1) * writing : 0;
  return launch.microseconds((launch.waves() * kStartOfTile) + exposed) + (kCostOfLastTile * writing);
}

double split_k_microseconds(const ProductShape& shape, const Pipeline& pipeline, int splits, Int sms) {
  constexpr double kMergeOfTile = 1.95;
  constexpr double kMergeOfSplit = 0.24;
  const Occupation launch(shape, pipeline, splits, sms);
  const double merging = (kMergeOfTile * launch.area()) + (kMergeOfSplit * splits);
  return launch.microseconds(0) + merging;
}

}  // namespace kiln
