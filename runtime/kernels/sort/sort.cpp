// Short rows are sorted in registers, the first few of long rows are selected, and the rest is a radix sort.
#include <cmath>

#include "base/formatted.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/kernels/sort/sorting.hpp"

namespace kiln {
namespace {

constexpr Function kSortKey = {"sort_key",  2,          "sort_key({x}) ^ {T}({y})",
                               Kind::truth, Kind::real, "functions/order.cuh"};

constexpr int kItems = 8;

Stores of_pairs(const Stores& stores) {
  return with_results(stores, [](Node member) {
    member.text = member.result == 0 ? ".first" : ".second";
    return make_node(std::move(member));
  });
}

Candidate in_registers(const Problem& problem, const Sorting& sorting, int items, Int lanes, bool selects) {
  const int threads = static_cast<int>(std::max<Int>(lanes, 256));
  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "sort/sort_rows", threads);
  builder.note_choice("selects", selects ? 1 : 0);
  builder.define("kSelects", selects ? 1 : 0);
  builder.define("kItems", items);
  sorting.add_rows(builder);
  builder.add_integer("lane_bits", bits_below(lanes));
  builder.add_formula("keys", "Keys", sorting.keys, {1});
  sorting.add_results(builder, "sorted");
  builder.finish({name_of(sorting.dtype)}, ceil_div(product_of(sorting.rows), threads / lanes),
                 selects ? 0 : items * (threads + 2) * sorting.entry_bytes());
  return candidate.finish(formatted("a row fits in the registers of {} threads, which {}", lanes,
                                    selects ? "pick its first few one by one" : "run a bitonic network"));
}

Candidate by_shortlists(const Problem& problem, const Sorting& sorting, int threads) {
  constexpr int kBatchBytes = 64;
  constexpr Int kThreadsPerSm = 1024;
  const int elements = kBatchBytes / size_of(sorting.key->type);
  const int width = sorting.keys.leader() == nullptr ? 1
                                                     : whole_width(problem.program, *sorting.keys.leader(),
                                                                   full_width(sorting.keys.inputs));
  const Int rows = product_of(sorting.rows);
  // More stretches fill the card, but one block has to take in all their shortlists.
  const Int elements_per_entry = sorting.length / sorting.count;
  const auto balanced = static_cast<Int>(std::sqrt(static_cast<double>(elements_per_entry) / 2));
  const Int wanted = std::clamp<Int>(kThreadsPerSm / threads * problem.target.nominal_sms / rows, 1,
                                     std::max<Int>(balanced, 1));
  const Int stretch_length = round_up(ceil_div(sorting.length, wanted), Int{threads} * elements);
  const Int stretches = ceil_div(sorting.length, stretch_length);

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "sort/select", threads);
  builder.allow_registers(64);
  builder.define("kWidth", std::min(width, elements));
  builder.define("kUnroll", std::max(elements / width, 1));
  sorting.add_rows(builder);
  builder.add_divisor("stretches", stretches);
  builder.add_integer("stretch_length", stretch_length);
  builder.add_mailbox("mailbox", stretches > 1 ? rows * stretches * sorting.count : 0, sorting.entry_bytes());
  builder.add_formula("keys", "Keys", sorting.keys, {std::min(width, elements)});
  sorting.add_results(builder, "sorted");
  builder.finish({name_of(sorting.dtype)}, rows * (stretches > 1 ? stretches + 1 : 1),
                 kItems * threads * sorting.entry_bytes());
  return candidate.finish(formatted("blocks keep the best entries of {} stretch{} of each row", stretches,
                                    stretches > 1 ? "es" : ""));
}

}  // namespace

Sorting::Sorting(const Problem& problem, const Sort& sort)
    : keys(Formula::of_value({sort.term}, sort.shape, problem.input_order())),
      values(keys),
      epilogue(Formula::of_epilogue(of_pairs(problem.step.stores), problem.input_order())),
      dtype(sort.term->type),
      length(sort.shape[sort.axis]),
      count(sort.count),
      flip(sort.is_descending ? static_cast<Int>(~std::uint64_t{0} >> (64 - (8 * size_of(dtype)))) : 0) {
  const std::vector<View> loaded = values.inputs;
  const Views views = views_in({&epilogue, &values});
  rotate_axes(views, sort.axis + 1);
  const int rank = problem.collapse(views, 0, static_cast<int>(sort.shape.size()) - 1);
  Dims shape = epilogue.outputs.front().layout.shape;
  rows.assign(shape.begin(), shape.begin() + rank);
  shape.back() = length;
  const NodePtr arranged = replace_loads(sort.term, [&](const View& view) {
    return load_node(
        values.inputs[std::ranges::find(loaded, broadcast_to(view, sort.shape)) - loaded.begin()]);
  });
  key = call_node(kSortKey, size_of(dtype) == 8 ? u64 : u32, {arranged, scalar_node(flip)});
  keys = Formula::of_value({key}, shape, problem.input_order());
  is_32_bits = !problem.is_general && fits_32_bits(views) && elements_in(sort.shape) < 0x1p30;
}

void Sorting::add_rows(LaunchBuilder& builder) const {
  builder.define_index(is_32_bits);
  builder.define("kRowRank", std::ssize(rows));
  builder.add_space("rows", rows);
}

void Sorting::add_results(LaunchBuilder& builder, const std::string& field) const {
  builder.define_type("Value", dtype);
  builder.add_integer(field + ".length", length);
  builder.add_integer(field + ".count", count);
  builder.add_integer(field + ".flip", flip);
  builder.add_formula(field + ".values", "Values", values, {1});
  builder.add_formula(field + ".epilogue.formula", "EpilogueFormula", epilogue, {1});
}

Knobs knobs_of(const Sort& /*sort*/) { return {}; }

Candidates plan_step(const Problem& problem, const Sort& sort) {
  constexpr Int kMostThreads = 1024;
  const Sorting sorting(problem, sort);
  if (problem.is_general) return {plan_radix_sort(problem, sorting, 64)};
  const Int padded = ceil_power_of_two(sorting.length);
  const auto has_room_for = [&](Int threads) {
    return kItems * (threads + 2) * sorting.entry_bytes() < problem.target.shared_bytes;
  };
  Candidates candidates;
  const int items = padded > Int{kItems} * kWarpSize ? 2 * kItems : kItems;
  const Int lanes = std::max(ceil_div(padded, items), ceil_power_of_two(sorting.count));
  if (lanes <= kWarpSize && 4 * sorting.count <= sorting.length) {
    candidates.push_back(in_registers(problem, sorting, items, lanes, true));
  }
  // A shortlist has room for twice what it keeps at least, and more saves it sorts.
  const int threads = sorting.count <= 512 ? 256 : 512;
  if (sorting.length > 512 && sorting.length < Int{1} << 32 &&
      2 * sorting.count <= std::min<Int>(Int{kItems} * threads, sorting.length / 2) &&
      has_room_for(threads)) {
    candidates.push_back(by_shortlists(problem, sorting, threads));
  }
  if (padded <= kItems * kMostThreads && has_room_for(padded / kItems)) {
    candidates.push_back(in_registers(problem, sorting, kItems, ceil_div(padded, kItems), false));
  }
  if (candidates.empty() || sorting.length > 2048) {
    candidates.push_back(plan_radix_sort(problem, sorting, sort.bits));
  }
  return candidates;
}

}  // namespace kiln
