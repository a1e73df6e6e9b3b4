// Rearranges the axes of a kernel's views in step, and says how each can then be accessed.
#pragma once

#include "runtime/codegen/formula.hpp"
#include "runtime/ir/steps/program.hpp"

namespace kiln {

constexpr int kWarpSize = 32;
constexpr int kWidestAccess = 16;
constexpr int kCacheLine = 128;

/// Like element_count, for shapes to which a planner may have added axes beyond the highest rank.
Int product_of(const Dims& extents);

using Views = std::vector<View*>;

/// The inputs and outputs of `formulas`, followed by `others`, and then by their indices.
Views views_in(std::initializer_list<Formula*> formulas, const Views& others = {});

/// Adds an axis along which the views do not move.
void add_axis(const Views& views, int axis, Int extent);
void remove_axes(const Views& views, int begin, int end);
void reorder(const Views& views, const Dims& order);

/// Moves the first `count` axes to the end.
void rotate_axes(const Views& views, int count);

/// Merges the neighbours among the axes [begin, end) that every view steps through as one, and drops
/// those of extent 1. Returns how many are left, which is at least one.
int collapse(const Views& views, int begin, int end);

/// Puts axes of extent 1 before the `count` that start at `begin`, until there are `wanted`. Returns how many
/// there are then.
int pad_axes(const Views& views, int begin, int count, int wanted);

/// The power of two, up to 16, that divides the address of the start of each run along `axis`.
int run_alignment(const Program& program, const View& view, int axis);

/// How rows are cut into chunks along the last axis.
struct Chunking {
  int width;
  const View* leader = nullptr;  ///< Chunks start where this view is aligned, or else where the row does.
  unsigned looped_axes = 0;      ///< A bit for each axis along which one thread takes several chunks.
};

/// How many of a chunk's elements one aligned instruction can move. Few widths occur, and so few kernels.
int vector_width(const Program& program, const View& view, Chunking chunking);

/// The same for chunks of up to `most` elements that must also divide the rows.
int whole_width(const Program& program, const View& view, int most);

/// Whether each chunk of these positions counts up from a multiple of `multiple`.
bool counts_from_multiples(const Program& program, const Layout& positions, Chunking chunking, int multiple);

/// Whether each chunk of a guarded view lies all inside its piece, or all outside.
bool has_guards_between_chunks(const Program& program, const View& view, Chunking chunking);

/// The width at which the widest of the views fills an instruction.
int full_width(const std::vector<View>& views);

/// The same for all that a formula holds and writes.
int full_width(const Formula& formula);

/// `shape` with its last axis counted in chunks of `width`, of which the last may be short.
Dims in_chunks(Dims shape, int width);

/// Whether 32-bit arithmetic, which is several times cheaper, can index the views.
bool fits_32_bits(const Views& views);

/// Of the registers that hold a chunk of each input. A load takes a whole one however few bytes it brings.
int chunk_bytes_of(const std::vector<View>& inputs, int width);

/// How many chunks a thread can load from each of `inputs` before it has `bytes` in flight.
int chunks_in_flight(const std::vector<View>& inputs, int width, int bytes);

}  // namespace kiln
