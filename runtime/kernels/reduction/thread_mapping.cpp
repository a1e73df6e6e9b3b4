// A reduction may have few rows or many, short or long. Rules for each mix leave cliffs between them, so this
// file lists the mappings and estimates their times.
#include "runtime/kernels/reduction/thread_mapping.hpp"

#include <cmath>

namespace kiln {
namespace {

// The most batches that a lane adds up in a row, which bounds the growth of rounding errors.
constexpr Int kLongestChain = 64;

// The bytes that neighbouring threads read as one run.
Int run_bytes(const Rows& rows, const Batching& batching, const Traffic& traffic,
              const ThreadMapping& mapping) {
  const Int row = std::max<Int>((rows.by_columns ? rows.columns() : rows.reduced.back()) / batching.width, 1);
  Int chunks = mapping.lanes;
  if (rows.by_columns) chunks = mapping.lanes == 1 ? batching.threads : mapping.side_by_side;
  if (!traffic.is_dense || chunks < row) {
    chunks = std::min(chunks, row);
  } else {
    chunks = rows.by_columns ? row * mapping.lanes : batching.threads;
  }
  return chunks * batching.width * traffic.element_bytes;
}

double estimated_microseconds(const Rows& rows, const Batching& batching, const Traffic& traffic,
                              const ThreadMapping& mapping, const Target& target) {
  const Costs& costs = *target.costs;
  const auto real = [](Int number) { return static_cast<double>(number); };
  const Int items = std::max<Int>(items_per_row(rows, batching), 1);
  const Int blocks = block_count(rows, batching, mapping);
  const double batches = real(ceil_div(items, mapping.all_lanes() * batching.unroll));
  const double bandwidth = costs.sm_share * costs.memory_bytes * target.nominal_sms;

  // Of a thin row, what one block leaves out another reads at about the same time.
  const bool is_thin =
      rows.by_columns && traffic.is_dense && rows.columns() * traffic.element_bytes <= kCacheLine;
  const double bytes_lost_per_run = is_thin ? costs.thin_run_loss : costs.run_loss;
  const double memory = real(group_count(rows, batching)) * real(items) * traffic.item_bytes / bandwidth *
                        (1 + (bytes_lost_per_run / real(run_bytes(rows, batching, traffic, mapping))));
  const double waves = std::max(real(blocks) * batching.threads / real(traffic.resident_threads), 1.0);
  const double terms_in_batch = batching.groups * batching.unroll * batching.width;
  const double lifetime =
      batches * (costs.batch + (terms_in_batch * traffic.instructions * costs.instruction_latency));
  const double effort = traffic.has_costly_merge ? costs.costly_merge_effort : 1;
  const double instructions =
      (batches * batching.groups * batching.unroll *
       (costs.load_instructions +
        (((costs.term_instructions * effort) + traffic.instructions) * batching.width))) +
      (batching.rows_per_thread(rows) * costs.shuffle_instructions * effort * effort *
       std::log2(mapping.lanes));
  const double issue =
      real(ceil_div(blocks, target.nominal_sms)) * batching.threads * instructions / costs.sm_instructions;

  // The last blocks to end leave the card half idle.
  const double reading = overlapped(memory, waves * lifetime, issue) + (costs.tail * lifetime);
  if (mapping.splits == 1 && traffic.parts == 1) return reading;
  const double slots = real(mapping.splits) * real(element_count(rows.kept)) * traffic.slot_bytes;
  // While a block that has its SM to itself starts and merges, nothing there loads.
  const bool fills_sm = traffic.resident_threads <= Int{target.nominal_sms} * batching.threads;
  const double idle = fills_sm ? (waves - 1) * costs.turnover : 0;
  return reading + idle + costs.merge + (costs.slot_cost * slots / bandwidth);
}

// A group that fills its block may be split: to fill the card once or twice, or so that its lanes have few
// batches each.
std::set<Int> split_counts(const Rows& rows, const Batching& batching, const Traffic& traffic,
                           const ThreadMapping& mapping) {
  const Int batches =
      std::max<Int>(ceil_div(items_per_row(rows, batching), mapping.all_lanes() * batching.unroll), 1);
  const Int fewest = ceil_div(batches, kLongestChain);
  if (mapping.stride * mapping.lanes < batching.threads) {
    return fewest == 1 ? std::set<Int>{1} : std::set<Int>{};
  }
  const Int filling = traffic.resident_threads / batching.threads / block_count(rows, batching, mapping);
  std::set<Int> counts;
  for (const Int wanted : {Int{1}, filling / 4, filling / 2, filling * 3 / 4, filling, 2 * filling,
                           ceil_div(batches, 8), ceil_div(batches, 2)}) {
    counts.insert(ceil_div(batches, ceil_div(batches, std::max(wanted, fewest))));
  }
  return counts;
}

// A cluster merges sooner than the last blocks do. But a larger one, or one that shares its SMs, is placed
// unevenly, and loses more than that.
ThreadMapping paired(ThreadMapping mapping, const Rows& rows, const Batching& batching,
                     const Traffic& traffic, const Target& target) {
  if (mapping.splits == 2 && traffic.parts == 1 && target.most_cluster_blocks() > 1 && !rows.by_columns &&
      block_count(rows, batching, mapping) <= target.nominal_sms) {
    mapping.cluster = 2;
    mapping.splits = 1;
  }
  return mapping;
}

}  // namespace

std::vector<ThreadMapping> rank_mappings(const Rows& rows, const Batching& batching, const Traffic& traffic,
                                         const Target& target) {
  const Int most_lanes =
      std::clamp<Int>(ceil_power_of_two(ceil_div(items_per_row(rows, batching), batching.unroll)),
                      batching.fewest_lanes(), batching.threads);
  std::vector<ThreadMapping> mappings;
  for (int lanes = batching.fewest_lanes(); lanes <= most_lanes; lanes *= 2) {
    ThreadMapping mapping = map_in_block(rows, batching, lanes);
    for (const Int splits : split_counts(rows, batching, traffic, mapping)) {
      mapping.splits = splits;
      mapping.microseconds = estimated_microseconds(rows, batching, traffic, mapping, target);
      mappings.push_back(paired(mapping, rows, batching, traffic, target));
    }
  }
  std::ranges::stable_sort(mappings, {}, &ThreadMapping::microseconds);
  return mappings;
}

}  // namespace kiln
