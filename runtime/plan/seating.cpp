// A reduction may have few rows or many, short or long. Rules for each mix leave cliffs between them, so this
// file lists the seatings and estimates their times.
#include "runtime/plan/seating.hpp"

#include <cmath>

namespace kiln {
namespace {

// The most batches that a lane adds up in a row, which bounds the growth of rounding errors.
constexpr Int kLongestChain = 64;

// The bytes that neighbouring threads read as one run.
Int run_bytes(const Rows& rows, const Batching& batching, const Traffic& traffic, const Seating& seating) {
  const Int row = std::max<Int>((rows.by_columns ? rows.kept : rows.reduced).back() / batching.width, 1);
  Int chunks = seating.lanes;
  if (rows.by_columns) chunks = seating.lanes == 1 ? batching.threads : seating.side_by_side;
  if (!traffic.is_dense || chunks < row) {
    chunks = std::min(chunks, row);
  } else {
    chunks = rows.by_columns ? row * seating.lanes : batching.threads;
  }
  return chunks * batching.width * traffic.element_bytes;
}

// The constants are fitted to an H100's timings of the seatings of 357 reductions. They are meant to rank
// seatings: on 66 others, the first was on average 2% slower than the best.
double estimated_microseconds(const Rows& rows, const Batching& batching, const Traffic& traffic,
                              const Seating& seating, const Target& target) {
  constexpr double kBytesPerSm = 23e3;          // In a microsecond, as is the next.
  constexpr double kInstructionsPerSm = 180e3;  // Of single threads.
  constexpr double kBatchTime = 0.76;
  constexpr double kMergeTime = 0.35;
  constexpr double kTurnoverTime = 1.1;
  constexpr double kCostOfABox = 9.3;  // Beside a byte of input: it is written, polled and erased.
  const auto real = [](Int number) { return static_cast<double>(number); };
  const Int steps = std::max<Int>(step_count(rows, batching), 1);
  const Int blocks = block_count(rows, batching, seating);
  const double batches = real(ceil_div(steps, seating.all_lanes() * batching.unroll));
  const double bandwidth = kBytesPerSm * target.nominal_sms;

  // Of a thin row, what one block leaves out another reads at about the same time.
  const bool is_thin =
      rows.by_columns && traffic.is_dense && rows.kept.back() * traffic.element_bytes <= kCacheLine;
  const double bytes_lost_per_run = is_thin ? 5.8 : 11;
  const double memory = real(team_count(rows, batching)) * real(steps) * traffic.step_bytes / bandwidth *
                        (1 + (bytes_lost_per_run / real(run_bytes(rows, batching, traffic, seating))));
  const double waves = std::max(real(blocks) * batching.threads / real(traffic.resident_threads), 1.0);
  const double lifetime = batches * kBatchTime;
  const double effort = traffic.is_laborious ? 2.6 : 1;
  const double instructions =
      (batches * batching.teams * batching.unroll * (11 + (2.7 * effort * batching.width))) +
      (batching.rows_per_thread(rows) * 8.5 * effort * effort * std::log2(seating.lanes));
  const double issue =
      real(ceil_div(blocks, target.nominal_sms)) * batching.threads * instructions / kInstructionsPerSm;

  // Limits that lie close together overlap less than fully. The last blocks to end leave the card half idle.
  const double limit =
      std::pow(std::pow(memory, 4) + std::pow(waves * lifetime, 4) + std::pow(issue, 4), 0.25);
  const double reading = limit + (0.15 * lifetime);
  if (seating.splits == 1 && traffic.parts == 1) return reading;
  const double boxes = real(seating.splits) * real(element_count(rows.kept)) * traffic.box_bytes;
  // While a block that has its SM to itself starts and merges, nothing there loads.
  const bool fills_sm = traffic.resident_threads <= Int{target.nominal_sms} * batching.threads;
  const double idle = fills_sm ? (waves - 1) * kTurnoverTime : 0;
  return reading + idle + kMergeTime + (kCostOfABox * boxes / bandwidth);
}

// A team that fills its block may be split: to fill the card once or twice, or so that its lanes have few
// batches each.
std::set<Int> split_counts(const Rows& rows, const Batching& batching, const Traffic& traffic,
                           const Seating& seating) {
  const Int batches =
      std::max<Int>(ceil_div(step_count(rows, batching), seating.all_lanes() * batching.unroll), 1);
  const Int fewest = ceil_div(batches, kLongestChain);
  if (seating.stride * seating.lanes < batching.threads) {
    return fewest == 1 ? std::set<Int>{1} : std::set<Int>{};
  }
  const Int filling = traffic.resident_threads / batching.threads / block_count(rows, batching, seating);
  std::set<Int> counts;
  for (const Int wanted : {Int{1}, filling / 4, filling / 2, filling * 3 / 4, filling, 2 * filling,
                           ceil_div(batches, 8), ceil_div(batches, 2)}) {
    counts.insert(ceil_div(batches, ceil_div(batches, std::max(wanted, fewest))));
  }
  return counts;
}

// A cluster merges sooner than the last blocks do. But a larger one, or one that shares its SMs, is placed
// unevenly, and loses more than that.
Seating paired(Seating seating, const Rows& rows, const Batching& batching, const Traffic& traffic,
               const Target& target) {
  if (seating.splits == 2 && traffic.parts == 1 && target.most_cluster_blocks() > 1 && !rows.by_columns &&
      block_count(rows, batching, seating) <= target.nominal_sms) {
    seating.cluster = 2;
    seating.splits = 1;
  }
  return seating;
}

}  // namespace

std::vector<Seating> rank_seatings(const Rows& rows, const Batching& batching, const Traffic& traffic,
                                   const Target& target) {
  const Int most_lanes =
      std::clamp<Int>(ceil_power_of_two(ceil_div(step_count(rows, batching), batching.unroll)),
                      batching.fewest_lanes(), batching.threads);
  std::vector<std::pair<double, Seating>> timed;
  for (int lanes = batching.fewest_lanes(); lanes <= most_lanes; lanes *= 2) {
    Seating seating = seat_in_block(rows, batching, lanes);
    for (const Int splits : split_counts(rows, batching, traffic, seating)) {
      seating.splits = splits;
      timed.emplace_back(estimated_microseconds(rows, batching, traffic, seating, target), seating);
    }
  }
  std::ranges::stable_sort(timed, {}, &decltype(timed)::value_type::first);
  std::vector<Seating> seatings;
  seatings.reserve(timed.size());
  for (const auto& [time, seating] : timed) {
    seatings.push_back(paired(seating, rows, batching, traffic, target));
  }
  return seatings;
}

}  // namespace kiln
