#include "runtime/kernels/reduction/row_groups.hpp"

#include <cmath>
#include <cstdlib>

#include "base/formatted.hpp"

namespace kiln {
namespace {

int bits_of(int power_of_two) { return std::countr_zero(static_cast<unsigned>(power_of_two)); }

// Chunks start where it is aligned: the first output if the rows are stored, and else the largest input.
const View& peeled_view(const Formula& formula) {
  const bool stores_rows = !formula.outputs.empty() && formula.outputs.front().layout.strides.back() != 0;
  return stores_rows ? formula.outputs.front() : formula.inputs.front();
}

void choose_width(Batching& batching, const Problem& problem, const Rows& rows, const Formula& formula,
                  Capacity capacity) {
  const Program& program = problem.program;
  const View* leader = formula.leader();
  if (leader == nullptr) return;
  // By columns, each element of a chunk has a total of its own to merge.
  const int most_columns = std::min(
      capacity.rows, Variation::apply(problem.variation.columns, size_of(leader->dtype) == 1 ? 8 : 4));
  const int full = std::min(full_width(formula), rows.by_columns ? most_columns : kWidestAccess);
  const bool is_contiguous = leader->layout.strides.back() == 1;
  const int load_width = whole_width(program, *leader, full);
  std::optional<int> store_width;
  const View& aligned = peeled_view(formula);
  // Wide chunks of a strided input would spread a warp's loads over many cache lines.
  const bool is_strided = !is_contiguous && leader->layout.strides.back() != 0;
  bool can_peel = capacity.may_peel && !is_strided && aligned.layout.strides.back() == 1 &&
                  !rows.by_columns && rows.reduced.size() == 1 && (&aligned == leader || !aligned.lookup);
  for (const View& output : formula.outputs) {
    // One value for each row is not stored in chunks.
    if (output.layout.strides.back() == 0) continue;
    store_width = std::min(store_width.value_or(full), whole_width(program, output, full));
    can_peel &= vector_width(program, output, {full, &aligned}) == full;
  }
  // The cache gathers narrow loads, but narrow stores each go on to L2.
  batching.width =
      is_contiguous && store_width ? *store_width : std::min(load_width, store_width.value_or(full));

  constexpr int kFewestPeeledChunks = 32;
  batching.peels = can_peel && store_width.value_or(load_width) < full &&
                   rows.reduced.back() >= Int{kFewestPeeledChunks} * full;
  batching.peels_output = batching.peels && &aligned != leader;
  if (batching.peels) batching.width = full;
}

// Neighbouring lanes should share a cache line, but each must also have some elements to show for merging.
int unroll_for(const Rows& rows, int width, int element_bytes, Int items, Capacity capacity) {
  const Int item_bytes = (rows.by_columns ? rows.columns() : width) * element_bytes;
  const Int lanes_in_line = std::min<Int>(floor_power_of_two(kCacheLine / item_bytes), kWarpSize);
  // Rows of three are common enough for kernels of their own.
  const Int whole_row = items == 3 ? items : ceil_power_of_two(items);
  const Int worthwhile = ceil_div(capacity.fewest_terms, rows.by_columns ? 1 : width);
  constexpr Int kLongest = 64;
  return static_cast<int>(std::clamp(whole_row / lanes_in_line, std::min(whole_row, worthwhile), kLongest));
}

}  // namespace

Rows arrange_rows(const Views& views, const std::vector<bool>& is_reduced, bool keeps_order) {
  const Layout& leader = views.front()->layout;
  Dims order;
  Dims reduced;
  for (const Int axis : memory_order(apparent_layout(*views.front()))) {
    (is_reduced[axis] ? reduced : order).push_back(axis);
  }
  if (keeps_order) std::ranges::sort(reduced);
  const auto kept_axes = static_cast<int>(order.size());
  order.insert(order.end(), reduced.begin(), reduced.end());
  reorder(views, order);
  collapse(views, kept_axes, leader.rank());
  const int kept_rank = collapse(views, 0, kept_axes);

  const Dims strides = apparent_layout(*views.front()).strides;
  const Int kept_stride = std::abs(strides[kept_rank - 1]);
  const Int reduced_stride = std::abs(strides.back());
  Rows rows = {{leader.shape.begin(), leader.shape.begin() + kept_rank},
               {leader.shape.begin() + kept_rank, leader.shape.end()},
               !keeps_order && kept_stride != 0 && (reduced_stride == 0 || kept_stride < reduced_stride),
               fits_32_bits(views)};
  for (int axis = kept_rank - 2; axis >= 0 && std::abs(strides[axis]) == rows.columns() * kept_stride;
       --axis) {
    rows.adjacent_runs *= rows.kept[axis];
  }
  // A lane counts on past the end of its row, by up to the row's length.
  rows.is_32_bits &= element_count(rows.reduced) < (Int{1} << 29);
  if (rows.by_columns) rotate_axes(views, kept_rank);
  return rows;
}

Batching choose_batching(const Problem& problem, const Rows& rows, const Formula& formula,
                         Capacity capacity) {
  constexpr int kBytesInFlight = 128;
  const Variation& variation = problem.variation;
  Batching batching;
  batching.threads = variation.block(batching.threads);
  choose_width(batching, problem, rows, formula, capacity);
  capacity.fewest_terms = Variation::apply(variation.loads, capacity.fewest_terms);
  const int chunks = Variation::apply(
      variation.loads, std::min(chunks_in_flight(formula.held_inputs(), batching.width, kBytesInFlight),
                                std::max(capacity.elements / batching.width, 1)));
  batching.unroll = chunks;
  const Int items = items_per_row(rows, batching);
  if (batching.peels || items == 0) return batching;

  batching.unroll =
      std::min(chunks, unroll_for(rows, batching.width, formula.element_bytes(), items, capacity));
  batching.is_alone = items <= batching.unroll;
  // Threads that share nothing spread over more SMs in small blocks.
  if (batching.is_alone) batching.threads = variation.block(128);

  const int groups = std::clamp(capacity.rows / batching.rows_per_thread(rows), 1, chunks / batching.unroll);
  batching.groups = groups_per_thread(rows, batching, groups, problem.target);
  return batching;
}

int groups_per_thread(const Rows& rows, const Batching& batching, Int wanted, const Target& target) {
  constexpr Int kEnoughPerSm = 512;
  const Int threads = group_count(rows, batching) * ceil_div(items_per_row(rows, batching), batching.unroll);
  return threads / wanted >= target.nominal_sms * kEnoughPerSm ? static_cast<int>(wanted) : 1;
}

int groups_for_run(const Rows& rows, const Batching& batching, const Formula& formula, int bytes) {
  const Int row = rows.by_columns ? ceil_power_of_two(rows.columns() / batching.width) : 1;
  return static_cast<int>(std::clamp<Int>(bytes / (batching.width * formula.element_bytes()), 1, row));
}

Chunking Batching::chunking(const Rows& rows, const Formula& formula) const {
  const unsigned reduced = ((1U << rows.reduced.size()) - 1) << (rows.by_columns ? 0 : rows.kept.size());
  return {width, peels ? &peeled_view(formula) : nullptr, groups > 1 ? ~0U : reduced};
}

Int group_count(const Rows& rows, const Batching& batching) {
  return element_count(rows.kept) / (rows.by_columns ? batching.width : 1);
}

Int items_per_row(const Rows& rows, const Batching& batching) {
  return element_count(rows.reduced) / (rows.by_columns ? 1 : batching.width);
}

std::string ThreadMapping::text() const {
  if (all_lanes() == 1) return "one thread";
  return formatted("{} threads", all_lanes()) +
         (all_lanes() > lanes ? formatted(" in {} blocks", splits * cluster) : "");
}

double overlapped(double first, double second, double third) {
  return std::pow(std::pow(first, 4) + std::pow(second, 4) + std::pow(third, 4), 0.25);
}

ThreadMapping map_in_block(const Rows& rows, const Batching& batching, int lanes) {
  const Int run = rows.by_columns ? rows.columns() / batching.width : 1;
  const auto stride = static_cast<int>(std::min<Int>(batching.threads / lanes, ceil_power_of_two(run)));
  // Groups that share their rows' cache lines stay together.
  return {stride, static_cast<int>(lanes > 1 ? std::min<Int>(stride, run) : stride), lanes};
}

Int cluster_exchange_bytes(const Rows& rows, const Batching& batching, int state_bytes) {
  return round_up(Int{batching.rows_per_thread(rows)} * state_bytes, 4) *
         (rows.by_columns ? kMostClusterGroups : 1);
}

Int block_count(const Rows& rows, const Batching& batching, const ThreadMapping& mapping) {
  const Int per_block = Int{batching.threads} / (Int{mapping.stride} * mapping.lanes) * mapping.side_by_side;
  return ceil_div(group_count(rows, batching), per_block * batching.groups) * mapping.cluster *
         mapping.splits;
}

void describe_row_groups(LaunchBuilder& builder, const Rows& rows, const Batching& batching,
                         const ThreadMapping& mapping, int state_bytes, int passes) {
  builder.note_choice("by_columns", rows.by_columns ? 1 : 0);
  builder.note_choice("kept_rank", std::ssize(rows.kept));
  builder.note_choice("reduced_rank", std::ssize(rows.reduced));
  builder.note_choice("width", batching.width);
  builder.note_choice("unroll", batching.unroll);
  builder.note_choice("groups", batching.groups);
  builder.note_choice("lanes", mapping.lanes);
  builder.note_choice("split", mapping.splits > 1 ? 1 : 0);
  builder.define_index(rows.is_32_bits);
  builder.define("kByColumns", rows.by_columns ? 1 : 0, "whether the axis that is fastest in memory is kept");
  builder.define("kKeptRank", std::ssize(rows.kept));
  builder.define("kReducedRank", std::ssize(rows.reduced));
  builder.define("kWidth", batching.width, "elements in a chunk: what alignment and registers allow");
  builder.define("kUnroll", batching.unroll, "chunks that a thread loads before it uses the first");
  builder.define("kGroupsPerThread", batching.groups,
                 batching.groups > 1 ? "one row would give a thread too few loads" : nullptr);
  builder.define("kPeels", batching.peels ? 1 : 0,
                 batching.peels ? "rows are not aligned, so their ends are read singly" : nullptr);
  builder.define("kPeelsOutput", batching.peels_output ? 1 : 0);
  builder.define("kAlone", batching.is_alone ? 1 : 0);
  builder.define("kFoldsItemByItem", batching.folds_item_by_item ? 1 : 0,
                 batching.folds_item_by_item ? "batch invariance fixes the order of the terms" : nullptr);
  builder.define("kPasses", passes);
  builder.define("kIsSplit", mapping.splits > 1 ? 1 : 0,
                 mapping.splits > 1 ? "the rows are too few or too long for a block each" : nullptr);
  builder.define("kInCluster", mapping.cluster > 1 ? 1 : 0);
  if (mapping.cluster > 1) {
    builder.define("kMostBlocks", Target::kLargestCluster);
    builder.define("kClusterBytes", cluster_exchange_bytes(rows, batching, state_bytes));
  }
  builder.define("kExchangeBytes", Int{batching.threads} * batching.rows_per_thread(rows) * state_bytes);
  builder.set_cluster(mapping.cluster);
  add_row_groups(builder, "groups", rows, batching, mapping);
}

void add_row_groups(LaunchBuilder& builder, const std::string& field, const Rows& rows,
                    const Batching& batching, const ThreadMapping& mapping) {
  builder.add_space(field + ".rows", rows.kept, rows.by_columns ? batching.width : 1);
  builder.add_space(field + ".items", rows.reduced, rows.by_columns ? 1 : batching.width);
  builder.add_integer(field + ".mapping.stride_bits", bits_of(mapping.stride));
  builder.add_integer(field + ".mapping.side_by_side", mapping.side_by_side);
  builder.add_integer(field + ".mapping.lane_bits", bits_of(mapping.lanes));
  builder.add_integer(field + ".mapping.cluster_bits", bits_of(mapping.cluster));
  builder.add_integer(field + ".mapping.splits", mapping.splits);
  builder.add_divisor(field + ".mapping.clusters_per_split",
                      block_count(rows, batching, mapping) / (mapping.cluster * mapping.splits));
}

}  // namespace kiln
