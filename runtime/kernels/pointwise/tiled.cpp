#include "runtime/kernels/pointwise/tiled.hpp"

#include <numeric>
#include <utility>

#include "base/formatted.hpp"
#include "runtime/kernels/launch_builder.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;
constexpr int kStagedBuffer = -3;
constexpr int kBankRowBytes = 128;
constexpr Int kLargeElements = 1 << 23;

Dims in_order(std::size_t rank) {
  Dims axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// Whether threads that follow the outputs' order would read `input` in pieces smaller than a cache line.
bool is_scattered(const View& input) {
  const Layout& layout = input.layout;
  Dims moving = memory_order(layout);
  std::erase_if(moving, [&](Int axis) { return layout.strides[axis] == 0; });
  if (input.buffer == kPositions || input.lookup || layout.strides.back() == 0) return false;
  Dims wanted = moving;
  std::ranges::sort(wanted);
  Int bytes = size_of(input.dtype);
  for (; !moving.empty() && moving.back() == wanted.back(); moving.pop_back(), wanted.pop_back()) {
    bytes *= layout.shape[moving.back()];
  }
  return !moving.empty() && bytes < kCacheLine;
}

// Doubles, in turn, the shorter of the tile's runs in the two orders. Nothing if the tensor is too small.
std::optional<Dims> tile_extents(const Dims& shape, const Dims& load_order, Int volume) {
  Dims extents(shape.size(), 1);
  // The run's length, and the axis along which it can grow.
  const auto run_in = [&](const Dims& order) {
    Int length = 1;
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      if (extents[*axis] < shape[*axis]) return std::pair(length * extents[*axis], *axis);
      length *= shape[*axis];
    }
    return std::pair(length, Int{-1});
  };
  for (Int size = 1; size < volume; size *= 2) {
    const auto stored = run_in(in_order(shape.size()));
    const auto loaded = run_in(load_order);
    if (stored.second < 0) return std::nullopt;
    extents[stored.first < loaded.first ? stored.second : loaded.second] *= 2;
  }
  return extents;
}

double share_filled(const Dims& shape, const Dims& extents) {
  double share = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    share *= static_cast<double>(shape[i]) / static_cast<double>(round_up(shape[i], extents[i]));
  }
  return share;
}

struct Tile {
  Dims load_order;
  Dims extents;
  int load_width = 1;
  int width = 1;
  int threads = kThreads;

  Int volume() const { return element_count(extents); }

  // In shared memory the tile is contiguous in the order in which it is loaded.
  Dims pitches() const {
    Dims pitches(extents.size());
    Int pitch = 1;
    for (auto axis = load_order.rbegin(); axis != load_order.rend(); ++axis) {
      pitches[*axis] = std::exchange(pitch, pitch * extents[*axis]);
    }
    return pitches;
  }
};

// Large tiles read and write longer runs, but lengthen the last wave, which only a large tensor can afford.
Int volume_for(const Tile& tile, int staged_bytes, Int elements, const Problem& problem) {
  constexpr Int kFewestTilesPerSm = 4;
  const bool is_large = elements >= kLargeElements;
  const Int tile_bytes = is_large || staged_bytes > 2 ? 16 << 10 : 8 << 10;
  // A thread holds all its loads at once, each in a register at least.
  const Int most_chunks = Int{is_large ? 16 : 8} * (staged_bytes == 1 ? 2 : 1);
  const auto [narrower, wider] = std::minmax(tile.load_width, tile.width);
  auto volume = static_cast<int>(
      std::min(floor_power_of_two(tile_bytes / staged_bytes), kThreads * most_chunks * narrower));
  // In less than a wave, no block's loads overlap another's stores.
  if (elements / volume < kFewestTilesPerSm * problem.target.nominal_sms) volume /= 2;
  return std::max(Variation::apply(problem.variation.staged, volume), tile.threads * wider);
}

// Where every element is loaded and stored on its own, a thread's share of a large tile takes long to issue.
int threads_for(const Tile& tile, int staged_bytes, Int elements) {
  const bool moves_singly = tile.load_width == 1 && tile.width == 1 && staged_bytes > 1;
  return moves_singly && elements >= kLargeElements ? 2 * kThreads : kThreads;
}

struct Padding {
  Int every;
  Int elements;
};

// A warp reads along the first axis at which the two orders part. Its lanes there get a share of the banks
// each.
Padding padding_for(const Tile& tile, int element_bytes) {
  auto axis = static_cast<int>(tile.extents.size()) - 1;
  Int inner = 1;
  for (; axis > 0 && tile.load_order[axis] == axis; --axis) inner *= tile.extents[axis];
  const Int per_lane = inner == 1 ? tile.width : 1;
  const Int lanes = std::clamp<Int>(tile.extents[axis] / per_lane, 1,
                                    std::max<Int>(kWarpSize / ceil_div(inner, tile.width), 1));
  const Int every = tile.pitches()[axis] * per_lane;
  const Int elements = std::max<Int>({kBankRowBytes / lanes / element_bytes, tile.load_width, 1});
  // Rows that short lie in different banks as they are.
  return {every, every > elements ? elements : 0};
}

// How many chunks of its inputs a thread can hold, of the 64 registers that it has. The compiler knows better
// where all come from shared memory.
Int chunks_held(const Program& program, const Formula& formula, const Tile& tile) {
  constexpr int kRegisters = 48;
  if (std::ranges::count(formula.inputs, kStagedBuffer, &View::buffer) == std::ssize(formula.inputs)) {
    return tile.volume();
  }
  const int width = tile.width;
  int registers = 0;
  for (const View& input : formula.inputs) {
    const int count = apparent_layout(input).strides.back() == 0 || input.buffer == kPositions ? 1 : width;
    const int at_once = input.buffer < 0 ? 1 : std::min(vector_width(program, input, {width}), count);
    registers += count / at_once * static_cast<int>(ceil_div(Int{at_once} * size_of(input.dtype), 4));
  }
  return floor_power_of_two(kRegisters / registers);
}

std::string list_of(const Dims& values) { return formatted("List<{}>", joined(values, ", ")); }

Candidate build(const Problem& problem, Formula formula, const std::vector<std::size_t>& staged,
                const Tile& tile) {
  const Dims shape = formula.outputs.front().layout.shape;
  const bool is_32_bits = fits_32_bits(views_in({&formula}));
  const Padding padding = padding_for(tile, size_of(formula.inputs[staged.front()].dtype));
  const Int padded_volume = tile.volume() + (tile.volume() / padding.every * padding.elements);
  std::vector<Store> copies;
  Int shared_bytes = 0;
  for (const std::size_t number : staged) {
    View& input = formula.inputs[number];
    const View source = {input.buffer, input.dtype, permute(input.layout, tile.load_order)};
    input = {kStagedBuffer, input.dtype, {source.layout.shape, source.layout.strides, shared_bytes}};
    copies.push_back({load_node(source), input});
    shared_bytes += round_up(padded_volume * size_of(input.dtype), kWidestAccess);
  }

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "pointwise/tiled", tile.threads);
  builder.note_choice("volume", tile.volume());
  builder.note_choice("load_width", tile.load_width);
  builder.note_choice("width", tile.width);
  builder.allow_registers(64);
  builder.define_index(is_32_bits);
  builder.define_type("Extents", list_of(tile.extents));
  builder.define_type("Pitches", list_of(tile.pitches()));
  builder.define_type("LoadOrder", list_of(tile.load_order));
  builder.define_type("StoreOrder", list_of(in_order(shape.size())));
  builder.define("kRank", std::ssize(shape));
  builder.define("kVolume", tile.volume(),
                 "elements in a tile: long runs in both orders, yet a short last wave");
  builder.define("kLoadWidth", tile.load_width, "elements that one aligned load can read");
  builder.define("kWidth", tile.width, "elements that one aligned store can write");
  builder.define("kMostHeld", chunks_held(problem.program, formula, tile));
  builder.define("kPadEvery", padding.every);
  builder.define("kPad", padding.elements, "it spreads a warp's reads over the banks of shared memory");
  Dims tiles(shape.size());
  std::ranges::transform(shape, tile.extents, tiles.begin(), ceil_div);
  builder.add_space("tiles", tiles);
  for (std::size_t i = 0; i < shape.size(); ++i) builder.add_integer(formatted("shape[{}]", i), shape[i]);
  const auto operands_of_width = [&](int width) {
    return [&builder, width](const std::string& field, const View& view) {
      if (view.buffer != kStagedBuffer) return builder.add_operand(field, view, {width});
      builder.add_integer(field, view.layout.offset);
      return formatted("Staged<{}>", name_of(view.dtype));
    };
  };
  builder.add_formula("stage", "Stage", Formula::of_stores(copies, problem.input_order()),
                      operands_of_width(tile.load_width));
  builder.add_formula("formula", "Formula", formula, operands_of_width(tile.width));
  builder.finish(formula.traits(), element_count(tiles), static_cast<int>(shared_bytes));
  return candidate.finish(
      formatted("an input lies in another order than the output, so tiles of {} pass through shared memory",
                to_string(tile.extents)));
}

}  // namespace

std::optional<Candidate> plan_tiled(const Problem& problem, const Formula& formula) {
  // The smallest tile takes 4 KB an input, and half as much again for padding.
  constexpr std::size_t kMostStaged = 8;
  std::vector<std::size_t> staged;
  std::vector<View> sources;
  Tile tile;
  int staged_bytes = 0;
  for (std::size_t i = 0; i < formula.inputs.size(); ++i) {
    const View& input = formula.inputs[i];
    if (!is_scattered(input) || staged.size() == kMostStaged) continue;
    if (staged.empty()) tile.load_order = memory_order(input.layout);
    if (fastest_axis(input) != tile.load_order.back()) continue;
    staged.push_back(i);
    sources.push_back({input.buffer, input.dtype, permute(input.layout, tile.load_order)});
    staged_bytes += size_of(input.dtype);
  }
  if (staged.empty()) return std::nullopt;

  tile.load_width = whole_width(problem.program, sources.front(), full_width(sources));
  tile.width = full_width(formula);
  for (const View& output : formula.outputs) tile.width = whole_width(problem.program, output, tile.width);

  const Dims& shape = formula.outputs.front().layout.shape;
  const Int elements = element_count(shape);
  tile.threads = problem.variation.block(threads_for(tile, staged_bytes, elements));
  const Int volume = volume_for(tile, staged_bytes, elements, problem);
  auto extents = tile_extents(shape, tile.load_order, volume);
  if (!extents) return std::nullopt;
  // Tiles that hang far over the edges carry too little to repay their start.
  constexpr double kLeastFilled = 0.6;
  if (elements >= kLargeElements && staged_bytes <= 4 && share_filled(shape, *extents) < kLeastFilled) {
    extents = tile_extents(shape, tile.load_order, 2 * volume).value_or(*extents);
  }
  tile.extents = *extents;
  tile.load_width = static_cast<int>(std::min<Int>(tile.load_width, tile.extents[tile.load_order.back()]));
  tile.width = static_cast<int>(std::min<Int>(tile.width, tile.extents.back()));
  return build(problem, formula, staged, tile);
}

}  // namespace kiln
