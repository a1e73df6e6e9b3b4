#include "tools/cli/random_arguments.hpp"

#include <numeric>

namespace kiln::cli {
namespace {

// Those with the fewest rows.
std::optional<Segments> segments_bounded_by(const Program& program, int buffer) {
  std::optional<Segments> shortest;
  for (const Step& step : program.steps) {
    for (const Segments& segments : step.segments()) {
      if (program.base_of(segments.bounds.buffer) != buffer) continue;
      if (!shortest || segments.rows < shortest->rows) shortest = segments;
    }
  }
  return shortest;
}

bool reads(const Program& program, const NodePtr& node, int buffer) {
  return std::ranges::any_of(views_of(node),
                             [&](const View& view) { return program.base_of(view.buffer) == buffer; });
}

// These functions take an index, and then its extent.
std::optional<int> index_operand_of(const Node& node) {
  if (node.form != Node::Form::call) return std::nullopt;
  if (node.function->name == "checked_bin") return 0;
  return node.function->name == "flat_index" ? std::optional(1) : std::nullopt;
}

// The shortest axis that it picks from.
std::optional<Int> extent_indexed_by(const Program& program, int buffer) {
  std::optional<Int> shortest;
  const auto note = [&](Int extent) { shortest = std::min(shortest.value_or(extent), extent); };
  for (const Step& step : program.steps) {
    for (const Node* node : nodes_of(roots_of(step))) {
      const std::optional<int> index = index_operand_of(*node);
      if (index && reads(program, node->operands[*index], buffer)) {
        note(node->operands[*index + 1]->number.integer());
      }
    }
    std::vector<View> views = views_of(step);
    for (const Store& store : step.stores) views.push_back(store.target);
    for (const View& view : views) {
      // The values of an index that is itself a gather come from that one's table.
      if (view.lookup && program.base_of(view.index.front().buffer) == buffer) note(view.lookup->extent);
    }
  }
  return shortest;
}

// Those of a mask have no rows to fill.
bool is_checked_as_length(const Program& program, int buffer) {
  const auto checks_it = [&](const Node* node) {
    return !node->operands.empty() && node->operands.back()->form == Node::Form::reporter &&
           reads(program, node->operands.front(), buffer);
  };
  return std::ranges::any_of(program.steps, [&](const Step& step) {
    return std::ranges::any_of(nodes_of(roots_of(step)), checks_it);
  });
}

HostArray as_offsets(HostArray lengths) {
  for (Int i = 1; i < lengths.size(); ++i) {
    lengths.set_integer(i, lengths.integer(i - 1) + lengths.integer(i));
  }
  if (lengths.size() > 0) lengths.set_integer(0, 0);
  return lengths;
}

// Scattered, and none twice until all have come once, so that a scatter has one right result.
HostArray random_indices(DType dtype, const Dims& shape, Int extent, unsigned seed) {
  constexpr double kGoldenRatio = 0.618033988749895;
  const auto highest = static_cast<Int>(~std::uint64_t{0} >> (65 - (8 * size_of(dtype))));
  const Int count = std::clamp<Int>(extent - 1, 0, highest) + 1;
  auto step = static_cast<Int>(kGoldenRatio * static_cast<double>(count));
  while (std::gcd(step, count) != 1) ++step;
  HostArray indices(dtype, shape);
  Int index = seed;
  for (Int i = 0; i < indices.size(); ++i) indices.set_integer(i, index = (index + step) % count);
  return indices;
}

}  // namespace

std::optional<HostArray> constrained_argument(const Program& program, int buffer, Fill fill) {
  const DType dtype = program.buffers[buffer].dtype;
  const Dims& shape = program.buffers[buffer].layout.shape;
  const auto seed = static_cast<unsigned>(buffer + 1);
  if (const auto segments = segments_bounded_by(program, buffer)) {
    HostArray lengths = random_lengths(dtype, shape, segments->rows, seed, fill);
    for (Int i = 0; segments->room && i < lengths.size(); ++i) {
      lengths.set_integer(i, std::min(lengths.integer(i), *segments->room));
    }
    return segments->are_offsets ? as_offsets(lengths) : lengths;
  }
  if (const auto extent = extent_indexed_by(program, buffer)) {
    return random_indices(dtype, shape, *extent, seed);
  }
  // What rises from 0 suits both lengths and offsets.
  if (is_checked_as_length(program, buffer)) return as_offsets(random_indices(dtype, shape, 4, seed));
  return std::nullopt;
}

}  // namespace kiln::cli
