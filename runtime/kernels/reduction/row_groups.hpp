// What the planners of the kernels on reduction/row_groups.cuh share.
#pragma once

#include "runtime/kernels/axes.hpp"
#include "runtime/kernels/launch_builder.hpp"

namespace kiln {

/// A shape with its axes collapsed into kept and reduced ones.
struct Rows {
  Dims kept;
  Dims reduced;
  bool by_columns;  ///< The fastest axis is kept. Views are then indexed by (reduced, kept).
  bool is_32_bits = false;

  /// How many runs of the last kept axis lie end to end in the first view. Other views may keep these from
  /// being one axis.
  Int adjacent_runs = 1;

  Int columns() const { return kept.back() * adjacent_runs; }
};

/// Reorders and collapses the views' axes to suit the first view. With `keeps_order`, the reduced axes come
/// last and as they are, however they lie in memory.
Rows arrange_rows(const Views& views, const std::vector<bool>& is_reduced, bool keeps_order);

/// What a thread loads at once. It is compiled in, so it takes few values.
struct Batching {
  int threads = 256;
  int width = 1;
  int unroll = 1;
  int groups = 1;
  bool peels = false;               ///< Chunks start at each row's first aligned element.
  bool peels_output = false;        ///< In the first output, and not the first input.
  bool is_alone = false;            ///< A row is one batch, so threads share nothing.
  bool loads_ahead = false;         ///< It asks for the next batch before it folds this one.
  bool folds_item_by_item = false;  ///< The unroll then changes no bit.

  int rows_per_thread(const Rows& rows) const { return groups * (rows.by_columns ? width : 1); }

  Chunking chunking(const Rows& rows, const Formula& formula) const;

  /// Each element that is left over needs a lane.
  int fewest_lanes() const { return peels ? 2 * width : 1; }
};

/// What one thread should take on.
struct Capacity {
  int elements;      ///< In a batch, at most.
  int rows;          ///< At most.
  int fewest_terms;  ///< Of a row, before it shares that row with another thread.
  bool may_peel = true;
};

/// The formula is indexed as `rows` says.
Batching choose_batching(const Problem& problem, const Rows& rows, const Formula& formula, Capacity capacity);

/// `wanted`, or 1 if the problem is too small to spare the threads.
int groups_per_thread(const Rows& rows, const Batching& batching, Int wanted, const Target& target);

/// How many groups sit side by side to read `bytes` of the formula's leader in a run.
int groups_for_run(const Rows& rows, const Batching& batching, const Formula& formula, int bytes);

Int group_count(const Rows& rows, const Batching& batching);
Int items_per_row(const Rows& rows, const Batching& batching);

/// Which threads form a group. All but `side_by_side` and `splits` are powers of two.
struct ThreadMapping {
  int stride = 1;        ///< Between a group's lanes.
  int side_by_side = 1;  ///< How many of those `stride` threads have a group.
  int lanes = 1;         ///< In one block.
  int cluster = 1;       ///< Blocks that merge their totals through shared memory. At most `lanes`.
  Int splits = 1;        ///< Clusters whose totals the launch's last blocks merge.

  double microseconds = 0;  ///< An estimate, for a reduction.

  Int all_lanes() const { return splits * cluster * lanes; }
  std::string text() const;
};

/// The time that three limits allow together. Those that lie close to each other overlap less than fully.
double overlapped(double first, double second, double third);

/// With as many groups side by side as the block and the fastest axis allow.
ThreadMapping map_in_block(const Rows& rows, const Batching& batching, int lanes);

/// A cluster's groups sit in one row, of this many at most.
constexpr int kMostClusterGroups = kWarpSize;

/// What each block of a cluster sends to the others in a pass.
Int cluster_exchange_bytes(const Rows& rows, const Batching& batching, int state_bytes);

Int block_count(const Rows& rows, const Batching& batching, const ThreadMapping& mapping);

/// Adds a `RowGroups` field.
void add_row_groups(LaunchBuilder& builder, const std::string& field, const Rows& rows,
                    const Batching& batching, const ThreadMapping& mapping);

/// The same as the field `groups`, with the constants that it reads.
void describe_row_groups(LaunchBuilder& builder, const Rows& rows, const Batching& batching,
                         const ThreadMapping& mapping, int state_bytes, int passes);

}  // namespace kiln
