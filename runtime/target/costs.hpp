// The constants of the cost models, which rank candidates by estimates of their time. tools/costs fits them
// to a card. They are fitted together, so none is a measurement of one part. Times are in microseconds.
#pragma once

namespace kiln {

struct Costs {
  double launch;        ///< The shortest.
  double memory_bytes;  ///< A microsecond, for a kernel that streams.

  // Hopper's products
  double pipeline_start;
  double tensor_clocks;            ///< A microsecond.
  double fewest_clocks;            ///< Of a K block, however small the tile.
  double clocks_per_row;           ///< For wgmma to read a row of a stage.
  double decoding_clocks;          ///< Of a warpgroup, for a K block of 4-bit codes.
  double decoding_clocks_per_row;  ///< Besides, for each row of A.
  double promotion_slowdown;
  double l2_bytes;               ///< A microsecond.
  double straddling_cost;        ///< Of a row that lies across two cache lines, as a share of its bytes.
  double clocks_per_split_row;   ///< For TMA, where rows lie an odd multiple of 16 bytes apart.
  double clocks_per_filled_row;  ///< For TMA, where it fills in zeros beyond the end of K.
  double queued_row;             ///< For a slice of L2, where all SMs ask it for the same rows.
  double crowding_cost;          ///< Of L2's time, for each block of a cluster beyond two.
  double sharing_gain;           ///< Where neighbouring SMs read the same B at the same time.
  double tma_gain;               ///< Over memory_bytes.
  double scattering_cost;        ///< Of an operand that distant SMs wait for, as a share of its bytes.
  double burst_cost;             ///< Likewise of large tiles of results.
  double idling_cost;            ///< Likewise of a part-filled wave.
  double tile_start;
  double last_tile_slowdown;  ///< Of the last epilogue, which nothing hides.
  double light_epilogue;      ///< For each byte of an element, in a tile of 128x128.
  double heavy_epilogue;
  double merge_of_tile;  ///< Of 128x128, in a cluster that has split K.
  double merge_of_split;
  double depth_gain;  ///< For each K block, of a pipeline with more stages than the persistent kernel has.

  // Portable products
  double mma_results;         ///< A microsecond on one SM, for each K block.
  double unaligned_slowdown;  ///< Where mma.sync's operands are fetched element by element.
  double fma_terms;           ///< A microsecond on one SM.
  double partial_sums_start;  ///< The sum over parts of K reads from L2, but in few, long chains.

  // Reductions
  double sm_share;             ///< Of memory_bytes, that one SM draws.
  double sm_instructions;      ///< Of single threads, a microsecond.
  double batch;                ///< The latency of a batch of loads.
  double instruction_latency;  ///< Between two of one thread.
  double merge;                ///< Of a split reduction's last blocks.
  double turnover;             ///< Between two blocks that each fill an SM.
  double slot_cost;  ///< Of a byte of mailbox, beside one of input: it is written, polled and erased.
  double run_loss;   ///< Bytes that are wasted on each run of neighbouring loads.
  double thin_run_loss;
  double costly_merge_effort;  ///< Beside a sum's.
  double load_instructions;
  double term_instructions;
  double shuffle_instructions;
  double tail;  ///< The share of a block's life for which the last wave leaves the card idle.
};

}  // namespace kiln
