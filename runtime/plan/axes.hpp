// Rearranges the axes of a kernel's views in step, and says how each can then be accessed.
#pragma once

#include "runtime/language/program.hpp"
#include "runtime/plan/formula.hpp"

namespace kiln {

using Views = std::vector<View*>;

/// The inputs of `formulas`, followed by `others`.
Views gather(std::initializer_list<Formula*> formulas, const Views& others = {});

/// Adds an axis along which the views do not move.
void add_axis(const Views& views, int axis, Int extent);
void remove_axes(const Views& views, int begin, int end);
void reorder(const Views& views, const Dims& order);

/// Sorts `axes` so that the one along which `view` moves least comes last.
void sort_by_stride(Dims& axes, const View& view);

/// Merges the neighbours among the axes [begin, end) that every view steps through as one, and drops
/// those of extent 1. Returns how many are left, which is at least one.
int collapse(const Views& views, int begin, int end);

/// The power of two, up to 16, that divides the address of the start of each run along `axis`.
int run_alignment(const Program& program, const View& view, int axis);

/// How many elements of `view` along `axis` one aligned instruction can move.
int vector_width(const Program& program, const View& view, int axis);

/// The width at which the widest of the views fills a 16-byte instruction.
int full_width(const Views& views);

/// `width`, narrowed if rows of this length could not afford their leftovers, which go element by element.
int width_for_rows(Int row_length, int width);

/// `shape` with its last axis counted in chunks of `width`, of which the last may be short.
Dims in_chunks(Dims shape, int width);

/// The view that most of the traffic comes from, or null if there is none.
const View* dominant(const std::vector<View>& views);

/// Whether 32-bit arithmetic, which is several times cheaper, can index the views.
bool fits_32_bits(const Views& views);

/// How many chunks a thread can load from each of `inputs` before it has `bytes` in flight.
int chunks_in_flight(const std::vector<View>& inputs, int width, int bytes);

}  // namespace kiln
