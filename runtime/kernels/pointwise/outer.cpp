#include "runtime/kernels/pointwise/outer.hpp"

#include <utility>

#include "runtime/kernels/launch_builder.hpp"

namespace kiln {

std::optional<Candidate> plan_outer(const Problem& problem, Formula formula, int width, int peeled_width) {
  constexpr int kThreads = 128;
  constexpr int kLeastLoadsPerElement = 2;
  constexpr int kMostSharedLoads = 64;  // Each takes a register.
  constexpr Int kFewestRows = 256;
  const View& output = formula.outputs.front();
  Dims shape = output.layout.shape;
  const auto is_scatter = [](const View& view) { return view.lookup.has_value(); };
  if (shape.size() < 2 || shape.end()[-2] < kFewestRows || std::ranges::any_of(formula.outputs, is_scatter)) {
    return {};
  }

  // Each element at the ends of a row needs the thread of a chunk.
  while (peeled_width > width && shape.back() < Int{2} * peeled_width * peeled_width) peeled_width /= 2;
  const bool peels = peeled_width > width;
  const int row_axis = output.layout.rank() - 2;
  const Chunking chunking = {peels ? peeled_width : width, peels ? &output : nullptr, 1U << row_axis};
  int shared_loads = 0;
  std::vector<View> unshared;
  for (const View& input : formula.inputs) {
    const Dims strides = apparent_layout(input).strides;
    if (strides[row_axis] != 0) {
      unshared.push_back(input);
    } else if (input.buffer != kPositions && strides.back() != 0) {
      shared_loads += chunking.width / vector_width(problem.program, input, chunking);
    }
  }
  if (shared_loads < kLeastLoadsPerElement * chunking.width || shared_loads > kMostSharedLoads ||
      chunking.width == 1) {
    return {};
  }

  constexpr int kMostBytes = 128;
  const int unroll =
      std::clamp(chunks_in_flight(unshared, chunking.width, kMostBytes), 2, 32 / std::max(chunking.width, 4));
  const Int rows =
      std::exchange(shape[row_axis], round_up(ceil_div(shape[row_axis], unroll), chunking.width));
  const int threads = problem.variation.block(kThreads);
  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "pointwise/outer", threads);
  builder.allow_registers(128);
  builder.note_choice("rank", output.layout.rank());
  builder.note_choice("width", chunking.width);
  builder.note_choice("unroll", unroll);
  builder.define_index(fits_32_bits(views_in({&formula})) && rows < (Int{1} << 30));
  builder.define("kPeels", peels ? 1 : 0,
                 peels ? "rows are not aligned, so their ends move singly" : nullptr);
  builder.define("kRank", output.layout.rank());
  builder.define("kWidth", chunking.width, "elements in a chunk: what one aligned store can write");
  builder.define("kUnroll", unroll, "rows that share a thread's loads");
  builder.add_space("space", shape, chunking.width);
  builder.add_integer("rows", rows);
  builder.add_formula("formula", "Formula", formula, chunking);
  builder.finish(formula.traits(), ceil_div(element_count(in_chunks(shape, chunking.width)), threads));
  return candidate.finish("all rows share some inputs, so a thread takes the same columns of several");
}

}  // namespace kiln
