#include "runtime/kernels/gemm/estimates.hpp"

#include <cmath>

#include "base/formatted.hpp"

namespace kiln {
namespace {

double real(Int count) { return static_cast<double>(count); }

double operand_bytes(const ProductShape& shape) {
  return real((distinct_bytes(shape.a) * shape.parts_of_a()) +
              (distinct_bytes(shape.b) * shape.parts_of_b()));
}

double epilogue_bytes(const ProductShape& shape) {
  Int bytes = 0;
  for (const View& view : shape.epilogue.inputs) bytes += distinct_bytes(view);
  for (const View& view : shape.epilogue.outputs) bytes += distinct_bytes(view);
  return real(bytes);
}

bool splits_sectors(const View& operand) { return pitch_of(operand) % 32 != 0; }

// Of a warpgroup, for a K block of 64 rows.
double decoding_clocks(const Decoding& decoding, const Costs& costs) {
  return costs.decoding_clocks * (decoding.bits == 8 || !decoding.is_in_pairs ? 1.5 : 1);
}

// How a launch lies on the card.
class Occupation {
 public:
  Occupation(const ProductShape& shape, const Pipeline& pipeline, int splits, const Target& target)
      : costs_(*target.costs),
        shape_(shape),
        pipeline_(pipeline),
        splits_(splits),
        blocks_(real(pipeline.tiles(shape) * splits)),
        waves_(std::ceil(blocks_ / target.nominal_sms)),
        idle_share_(1 - (blocks_ / waves_ / target.nominal_sms)),
        k_blocks_(
            real(ceil_div(k_block_count(shape), splits) * (shape.precision == Precision::split ? 6 : 1))),
        rows_of_a_(real(shape.m * shape.parts_of_a()) / shape.tiles_down(pipeline.tile_m)),
        columns_of_b_(real(shape.n * shape.parts_of_b()) /
                      real(round_up(ceil_div(shape.n * shape.parts_of_b(), pipeline.tile_n),
                                    pipeline.tiles_abreast(shape)))) {}

  double waves() const { return waves_; }

  /// Of the mean tile's results, in tiles of 128x128.
  double area() const { return rows_of_a_ * columns_of_b_ / (128 * 128); }

  /// The tensor cores, L2 and memory work side by side, but hold each other up where they come close.
  double microseconds(double between_tiles) const {
    return costs_.launch + costs_.pipeline_start +
           std::hypot(multiplying() + between_tiles, fetching(), streaming());
  }

 private:
  double multiplying() const {
    const double accumulators = pipeline_.tile_m * pipeline_.tile_n;
    const double reading_stages = costs_.clocks_per_row * (pipeline_.tile_m + (accumulators / 64));
    const double clocks =
        std::max(accumulators / 32, reading_stages) * (promotes(shape_) ? costs_.promotion_slowdown : 1);
    const double of_tile = k_blocks_ * std::max({clocks, fewest_clocks(), clocks_of_tma()});
    // The pipeline hides the filling of a short last K block behind the others.
    const Int block_k = kBoxRowBytes / size_of(shape_.a.dtype);
    const double filling = costs_.clocks_per_filled_row * (fetched_rows(shape_.a) + fetched_rows(shape_.b)) *
                           real(round_up(shape_.depth(), block_k) - shape_.depth()) / real(block_k);
    return waves_ * std::max(of_tile, filling) / costs_.tensor_clocks;
  }

  // A second producer leaves the chain of wgmma to set the pace.
  double fewest_clocks() const {
    constexpr double kShareOfChain = 0.75;
    return costs_.fewest_clocks * (pipeline_.producers > 1 ? kShareOfChain : 1);
  }

  // That an SM fetches for each K block. An MN-major operand comes in whole boxes, however thin it is.
  double fetched_rows(const View& operand) const {
    const bool is_a = &operand == &shape_.a;
    const double extent = is_a ? rows_of_a_ : columns_of_b_;
    return (is_k_major(operand) ? extent : std::max(extent, 64.0)) / (is_a ? pipeline_.cluster_size : 1);
  }

  // It keeps up with the tensor cores unless rows start in the middle of a sector.
  double clocks_of_tma() const {
    const auto of = [&](const View& operand) { return splits_sectors(operand) ? fetched_rows(operand) : 0; };
    return costs_.clocks_per_split_row * (of(shape_.a) + of(shape_.b));
  }

  // Unless they are a cluster, neighbouring SMs take tiles that lie one above the other.
  bool neighbours_share_b() const {
    return pipeline_.cluster_size == 1 && splits_ == 1 && shape_.tiles_down(pipeline_.tile_m) > 1;
  }

  // From L2.
  double fetching() const {
    const auto bytes_of = [&](const View& operand) {
      // Of rows that lie a multiple of 64 bytes apart, every other one straddles two lines.
      const double straddling = 1 - (real(power_of_two_in(pitch_of(operand), kCacheLine)) / kCacheLine);
      return fetched_rows(operand) * kBoxRowBytes * (1 + (straddling * costs_.straddling_cost));
    };
    // Over several tiles, ping-pong consumers drift out of step with their neighbours.
    const bool keeps_step = waves_ == 1 || (pipeline_.consumers == 1 && !promotes(shape_));
    const bool shares_b = neighbours_share_b() && keeps_step && !splits_sectors(shape_.b);
    const double bytes = bytes_of(shape_.a) + (bytes_of(shape_.b) / (shares_b ? costs_.sharing_gain : 1));
    // Large clusters crowd into a few groups of SMs, which each have one link to L2.
    const double crowding = 1 + (costs_.crowding_cost * std::max(splits_ - 2, 0));
    return std::max(
        {blocks_ * k_blocks_ * bytes * crowding / costs_.l2_bytes, queueing(shape_.a), queueing(shape_.b)});
  }

  // Each row of an MN-major operand is a request, and those for a small one queue at few slices of L2.
  double queueing(const View& operand) const {
    constexpr double kBytesOfOneQueue = 2048;
    if (is_k_major(operand)) return 0;
    const double queues = std::max(real(distinct_bytes(operand)) / kBytesOfOneQueue, 1.0);
    return real(pipeline_.tiles(shape_)) * real(shape_.depth()) * costs_.queued_row / queues;
  }

  // From and to memory. An operand costs more if distant SMs wait for the same lines, and so do large tiles
  // of results, which leave in bursts.
  double streaming() const {
    Int scattered = 0;
    if (pipeline_.cluster_size == 1 &&
        (shape_.n * shape_.parts_of_b() > pipeline_.tile_n || batch_shares_a(shape_))) {
      scattered += distinct_bytes(shape_.a);
    }
    if (!neighbours_share_b() && shape_.tiles_down(pipeline_.tile_m) > 1) {
      scattered += distinct_bytes(shape_.b) * shape_.parts_of_b();
    }
    const double bytes = operand_bytes(shape_) + (costs_.scattering_cost * real(scattered)) +
                         (epilogue_bytes(shape_) * (1 + (costs_.burst_cost * std::min(area(), 1.0))));
    return bytes * (1 + (costs_.idling_cost * idle_share_)) / (costs_.tma_gain * costs_.memory_bytes);
  }

  const Costs& costs_;
  const ProductShape& shape_;
  const Pipeline& pipeline_;
  const int splits_;
  const double blocks_;
  const double waves_;
  const double idle_share_;
  const double k_blocks_;
  const double rows_of_a_;
  const double columns_of_b_;
};

}  // namespace

double streaming_microseconds(double bytes, const Target& target) {
  return target.costs->launch + (bytes / target.costs->memory_bytes);
}

// An SM has two blocks, and the prologue comes first. With so many loads in flight, an SM can draw twice its
// share.
double few_rows_microseconds(const Product& product, Int tiles, double prologue_instructions, bool is_ordered,
                             const Target& target) {
  constexpr Int kBatchBytes = 64 << 10;
  constexpr double kClocksPerK = 2.2;  // Of a chain of mma.sync.
  const Costs& costs = *target.costs;
  const Int k = product.a.layout.shape.back();
  const Int tile_bytes = 16 * product.b.layout.shape.back() * size_of(product.b.dtype);
  const Int of_busiest_sm = ceil_div(tiles, target.nominal_sms);
  const double bytes = std::max(real(tiles), real(of_busiest_sm) / (2 * costs.sm_share)) * real(tile_bytes);
  const double of_tile = is_ordered ? real(k) * kClocksPerK / costs.tensor_clocks
                                    : real(ceil_div(tile_bytes, kBatchBytes)) * costs.batch;
  const double waiting = real(ceil_div(of_busiest_sm, 2)) * of_tile;
  // A block that is left alone on its SM decodes no faster.
  const Int of_two_blocks = of_busiest_sm > 1 ? round_up(of_busiest_sm, 2) : 1;
  const double decoding = product.decoding
                              ? real(of_two_blocks * k) / 256 * 1.5 *
                                    decoding_clocks(*product.decoding, costs) / costs.tensor_clocks
                              : 0;
  return costs.launch + std::hypot(std::max(bytes / costs.memory_bytes, waiting), decoding) +
         (prologue_instructions / costs.sm_instructions);
}

Candidate finish_portable(CandidateBuilder& candidate, const ProductShape& shape, const PortableTile& tile,
                          double microseconds_per_result, std::string_view cores) {
  const Target& target = candidate.problem().target;
  const Int tiles_per_sm = ceil_div(shape.tiles(tile.m, tile.n), target.nominal_sms);
  const double results = std::max(real(tiles_per_sm), tile.fewest_tiles) * tile.m * tile.n;
  const double streaming = (operand_bytes(shape) + epilogue_bytes(shape)) / target.costs->memory_bytes;
  return candidate.finish(
      formatted("{}, where tiles of {}x{} give the busiest SM {} of them", cores, tile.m, tile.n,
                tiles_per_sm),
      target.costs->launch + std::hypot(results * microseconds_per_result / tile.speed, streaming));
}

// The consumers' instructions set the pace, and a block's producers cost half a warpgroup more.
double packed_microseconds(const ProductShape& shape, int tile_m, int tile_n, int splits, int blocks_per_sm,
                           const Target& target) {
  const Costs& costs = *target.costs;
  const Int blocks = shape.tiles(tile_m, tile_n) * splits;
  // The blocks of clusters of more than two fill one SM before they take another.
  const Int on_busiest_sm = round_up(ceil_div(blocks, target.nominal_sms), splits > 2 ? blocks_per_sm : 1);
  const auto waves = real(ceil_div(on_busiest_sm, blocks_per_sm));
  const double decoding = decoding_clocks(*shape.decoding, costs);
  const double of_block = ((tile_n / 64.0) + 0.5) * (decoding + (costs.decoding_clocks_per_row * tile_m));
  const double crowding = 1 + (costs.crowding_cost * std::max(splits - 2, 0));
  const double clocks = real(ceil_div(k_block_count(shape), splits) * on_busiest_sm) * of_block * crowding;
  const double area = std::min<double>(real(shape.m), tile_m) * tile_n / (128 * 128);
  const double ends = costs.pipeline_start + (costs.merge_of_tile * area) + (costs.merge_of_split * splits);
  const double bytes =
      operand_bytes(shape) *
          (shape.segments ? std::min(real(shape.segments->rows) / real(shape.segments->count), 1.0) : 1) +
      epilogue_bytes(shape);
  return costs.launch + (waves * ends) + std::hypot(clocks / costs.tensor_clocks, bytes / costs.memory_bytes);
}

double persistent_microseconds(const ProductShape& shape, const Pipeline& pipeline, bool has_light_epilogue,
                               const Target& target) {
  const Costs& costs = *target.costs;
  const double per_byte_of_element = has_light_epilogue ? costs.light_epilogue : costs.heavy_epilogue;
  const Occupation launch(shape, pipeline, 1, target);
  const double writing = launch.area() * size_of(shape.epilogue.outputs.front().dtype) * per_byte_of_element;
  // A second consumer hides all the writing but the last.
  const double exposed = pipeline.consumers == 1 ? (launch.waves() - 1) * writing : 0;
  return launch.microseconds((launch.waves() * costs.tile_start) + exposed) +
         (costs.last_tile_slowdown * writing);
}

double split_k_microseconds(const ProductShape& shape, const Pipeline& pipeline, int splits,
                            const Target& target) {
  const Occupation launch(shape, pipeline, splits, target);
  const Costs& costs = *target.costs;
  const double merging = (costs.merge_of_tile * launch.area()) + (costs.merge_of_split * splits);
  // A block that has all of K waits less for each stage where small tiles make its pipeline deep.
  const bool is_deep = splits == 1 && shape.stretch == 0 && pipeline.tile_m + pipeline.tile_n <= 128;
  return launch.microseconds(0) + merging - (is_deep ? costs.depth_gain * real(k_block_count(shape)) : 0);
}

}  // namespace kiln
