#include "base/fail.hpp"
#include "base/formatted.hpp"
#include "runtime/kernels/launch_builder.hpp"
#include "runtime/kernels/planners.hpp"
#include "runtime/kernels/transposed_inputs.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;
constexpr Int kLongRow = 1024;

// The formulas, which scan forwards: along their last axis, or by columns along their first.
struct Walk {
  Formula source;
  Formula epilogue;
  bool by_columns = false;

  const Dims& shape() const { return epilogue.outputs.front().layout.shape; }
  Int length() const { return by_columns ? shape().front() : shape().back(); }
  Dims rows() const { return {shape().begin() + (by_columns ? 1 : 0), shape().end() - (by_columns ? 0 : 1)}; }
};

struct Policy {
  int width = 1;
  int unroll = 4;
  int stride = 1;  // Between the lanes of a group.
  int registers = 80;
};

Walk walk_for(const Problem& problem, const Scan& scan) {
  Walk walk = {Formula::of_value(scan.fold.operands, scan.shape, problem.input_order(), scan.fold.term),
               Formula::of_epilogue(problem.step.stores, problem.input_order())};
  const Views views = views_in({&walk.source, &walk.epilogue});
  for (View* view : views) {
    if (scan.is_reversed) view->layout = slice(view->layout, scan.axis, {}, {}, -1);
  }
  const View& output = walk.epilogue.outputs.front();
  walk.by_columns = !problem.is_general && !problem.fixes_order_of(scan.fold) &&
                    fastest_axis(output) != scan.axis && scan.shape.size() > 1;
  Dims order = memory_order(apparent_layout(output));
  std::erase(order, scan.axis);
  order.insert(walk.by_columns ? order.begin() : order.end(), scan.axis);
  reorder(views, order);
  const int first_row_axis = walk.by_columns ? 1 : 0;
  problem.collapse(views, first_row_axis, first_row_axis + static_cast<int>(scan.shape.size()) - 1);
  return walk;
}

Policy policy_for(const Problem& problem, const Scan& scan, const Walk& walk) {
  constexpr int kHeldBytes = 128;
  constexpr int kMostColumnBytes = 32;
  const int state_bytes = std::max(scan.fold.state_bytes, 4);
  int width = std::min({full_width(walk.source), full_width(walk.epilogue),
                        static_cast<int>(floor_power_of_two(kMostColumnBytes / state_bytes))});
  for (const View& output : walk.epilogue.outputs) width = whole_width(problem.program, output, width);
  const int most = std::clamp<int>(static_cast<int>(floor_power_of_two(kHeldBytes / (width * state_bytes))),
                                   1, chunks_in_flight(walk.source.inputs, width, kHeldBytes));
  // With many chunks each, the few lanes of a short row would not fill a cache line together.
  const int unroll = !walk.by_columns && walk.length() < kLongRow ? std::min(most, 2) : most;
  const Int side_by_side = kCacheLine / (width * size_of(walk.epilogue.outputs.front().dtype));
  const Int stride = std::min({ceil_power_of_two(walk.shape().back() / width), side_by_side, Int{kWarpSize}});
  // A tile that looks back waits with no loads in flight. With many waves of them, larger ones wait less
  // often.
  constexpr Int kLargeBytes = 64 << 20;
  const Int tile_length =
      Int{unroll} * kThreads * (walk.by_columns ? 1 : width) / (walk.by_columns ? stride : 1);
  const int scale =
      walk.length() > tile_length && product_of(walk.shape()) >= kLargeBytes / state_bytes ? 2 : 1;
  return {width, Variation::apply(problem.variation.loads, scale * unroll),
          walk.by_columns ? static_cast<int>(stride) : 1, 80 * scale};
}

// The length alone decides the order of the additions.
Policy fixed_policy(Int length) { return {power_of_two_in(length, 4), length < kLongRow ? 2 : 4}; }

Candidates plan_as_it_lies(const Problem& problem, const Scan& scan) {
  Walk walk = walk_for(problem, scan);
  const bool is_fixed = problem.fixes_order_of(scan.fold);
  const Policy policy = is_fixed             ? fixed_policy(walk.length())
                        : problem.is_general ? Policy()
                                             : policy_for(problem, scan, walk);
  const int threads = is_fixed ? kThreads : problem.variation.block(kThreads);
  const int columns = walk.by_columns ? policy.width : 1;
  const Int per_lane = Int{policy.unroll} * policy.width / columns;
  const Int lanes =
      std::min<Int>(ceil_power_of_two(ceil_div(walk.length(), per_lane)), threads / policy.stride);
  const Int tiles = ceil_div(walk.length(), lanes * per_lane);
  const Int groups = product_of(walk.rows()) / columns;
  const Int blocks_per_tile = ceil_div(groups, threads / lanes);
  const Int slots_per_row = tiles > 1 ? tiles + (tiles / lanes) : 0;

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "scan/scan", threads);
  builder.note_choice("axis", scan.axis);
  builder.note_choice("width", policy.width);
  builder.note_choice("unroll", policy.unroll);
  builder.allow_registers(policy.registers);
  builder.define_index(!problem.is_general && fits_32_bits(views_in({&walk.source, &walk.epilogue})));
  builder.define_type("Operator", scan.fold.type());
  builder.define("kByColumns", walk.by_columns ? 1 : 0,
                 "whether the scanned axis is not the fastest in memory");
  builder.define("kWidth", policy.width, "elements in a chunk: what alignment and registers allow");
  builder.define("kUnroll", policy.unroll, "chunks that a thread holds while it waits for the earlier tiles");
  builder.define("kRowRank", std::ssize(walk.rows()));
  builder.add_space("rows", walk.rows(), columns);
  builder.add_integer("length", walk.length());
  builder.add_integer("lane_bits", bits_below(lanes));
  builder.add_integer("stride_bits", bits_below(policy.stride));
  builder.add_integer("tiles", tiles);
  builder.add_divisor("blocks_per_tile", blocks_per_tile);
  builder.add_integer("row_pitch", walk.by_columns ? 1 : slots_per_row);
  builder.add_integer("tile_pitch", walk.by_columns ? groups : 1);
  const View slots =
      builder.add_mailbox("mailbox", std::max<Int>(groups * slots_per_row, problem.is_general ? 1 : 0),
                          columns * scan.fold.state_bytes);
  if (tiles > 1 || problem.is_general) {
    const NodePtr zero = make_node({.form = Node::Form::constant, .type = boolean, .number = false});
    candidate.add_step({Pointwise(), {{zero, slots}}});
  }
  builder.add_formula("source", "Source", walk.source, {policy.width});
  builder.add_formula("epilogue.formula", "EpilogueFormula", walk.epilogue, {policy.width});
  builder.finish({scan.fold.reducer, name_of(walk.source.leading_dtype(scan.fold.operands.front()->type))},
                 tiles * blocks_per_tile);
  return {candidate.finish(problem.is_general ? kGeneralReason
                           : tiles > 1
                               ? formatted("each of a row's {} tiles looks back at the earlier ones", tiles)
                               : formatted("a row fits in the registers of {} threads", lanes))};
}

}  // namespace

Knobs knobs_of(const Scan& /*scan*/) { return {.threads = true, .loads = true, .registers = true}; }

Candidates plan_step(const Problem& problem, const Scan& scan) {
  if (!problem.fixes_order_of(scan.fold)) return plan_as_it_lies(problem, scan);
  if (scan.fold.reducer == "Segmented") {
    fail(ErrorCode::limit,
         "'{}' cannot be batch invariant: with lengths, a scan's order of additions depends on where each "
         "segment starts. Scan the padded batch from pack_segments instead",
         problem.step.text);
  }
  std::vector<bool> is_along_rows(scan.shape.size());
  is_along_rows[scan.axis] = true;
  CandidateBuilder candidate(problem);
  Scan by_rows = scan;
  by_rows.fold = with_contiguous_rows(candidate, scan.fold, scan.shape, is_along_rows);
  const Stores& stores = problem.step.stores;
  if (problem.is_general || !lies_across_rows(stores.front().target, is_along_rows)) {
    return plan_as_it_lies(candidate.rest(), by_rows);
  }
  const DType type = scan.fold.operands.front()->type;
  const View results = scratch_of_rows(candidate, type, scan.shape, is_along_rows);
  const std::string reason = candidate.add_step({by_rows, {{result_node(type), results}}}).reason;
  candidate.add_step(
      {Pointwise(), with_results(stores, [&](const Node& /*result*/) { return load_node(results); })});
  return {candidate.finish(reason)};
}

}  // namespace kiln
