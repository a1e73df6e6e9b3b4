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

// The constants are fitted to an H100's timings of the seatings of 120 reductions. They are meant to rank
// seatings, and the first is on average 1% slower than the best.
double estimated_microseconds(const Rows& rows, const Batching& batching, const Traffic& traffic,
                              const Seating& seating, const Target& target) {
  constexpr double kBytesPerSm = 23e3;          // In a microsecond, as are the next two.
  constexpr double kInstructionsPerSm = 180e3;  // Of single threads.
  constexpr double kBatchesPerLane = 1;
  constexpr double kBytesLostPerRun = 11;
  constexpr double kCostOfAState = 12;  // Beside a byte of input: it is written and read, in small pieces.
  constexpr double kSecondLaunch = 1.6;
  const auto real = [](Int number) { return static_cast<double>(number); };
  const Int steps = std::max<Int>(step_count(rows, batching), 1);
  const Int blocks = block_count(rows, batching, seating);
  const double batches = real(ceil_div(steps, seating.all_lanes() * batching.unroll));
  const double bandwidth = kBytesPerSm * target.nominal_sms;

  const double memory = real(team_count(rows, batching)) * real(steps) * traffic.step_bytes / bandwidth *
                        (1 + (kBytesLostPerRun / real(run_bytes(rows, batching, traffic, seating))));
  const double waves = std::max(real(blocks) * batching.threads / real(target.saturating_threads()), 1.0);
  const double lifetime = batches / kBatchesPerLane;
  const double effort = traffic.is_laborious ? 3 : 1;
  const double instructions =
      (batches * batching.teams * batching.unroll * (12 + (4 * effort * batching.width))) +
      (batching.rows_per_thread(rows) * 4 * effort * effort * std::log2(seating.lanes));
  const double issue =
      real(ceil_div(blocks, target.nominal_sms)) * batching.threads * instructions / kInstructionsPerSm;

  // Limits that lie close together overlap less than fully. The last blocks to end leave the card half idle.
  const double limit =
      std::pow(std::pow(memory, 4) + std::pow(waves * lifetime, 4) + std::pow(issue, 4), 0.25);
  const double first_launch = limit + (lifetime / 50);
  if (seating.splits == 1 && !traffic.has_second_launch) return first_launch;
  const double states = real(seating.splits) * real(element_count(rows.kept)) * traffic.state_bytes;
  return first_launch + kSecondLaunch + (kCostOfAState * states / bandwidth);
}

// A team that fills its block may be split: to fill the card once, or so that its lanes have few batches
// each.
std::set<Int> split_counts(const Rows& rows, const Batching& batching, const Seating& seating,
                           const Target& target) {
  const Int batches =
      std::max<Int>(ceil_div(step_count(rows, batching), seating.all_lanes() * batching.unroll), 1);
  const Int fewest = ceil_div(batches, kLongestChain);
  if (seating.stride * seating.lanes < batching.threads) {
    return fewest == 1 ? std::set<Int>{1} : std::set<Int>{};
  }
  const Int filling = target.saturating_threads() / batching.threads / block_count(rows, batching, seating);
  std::set<Int> counts;
  for (const Int wanted :
       {Int{1}, filling / 4, filling / 2, filling, ceil_div(batches, 8), ceil_div(batches, 2)}) {
    counts.insert(ceil_div(batches, ceil_div(batches, std::max(wanted, fewest))));
  }
  return counts;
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
    for (const Int splits : split_counts(rows, batching, seating, target)) {
      seating.splits = splits;
      timed.emplace_back(estimated_microseconds(rows, batching, traffic, seating, target), seating);
    }
  }
  std::ranges::stable_sort(timed, {}, &decltype(timed)::value_type::first);
  std::vector<Seating> seatings;
  seatings.reserve(timed.size());
  for (const auto& [time, seating] : timed) seatings.push_back(seating);
  return seatings;
}

}  // namespace kiln
