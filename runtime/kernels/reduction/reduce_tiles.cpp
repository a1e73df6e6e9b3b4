#include "runtime/kernels/launch_builder.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {

Knobs knobs_of(const TileReduction& /*tiles*/) { return {.loads = true, .registers = true}; }

Candidates plan_step(const Problem& problem, const TileReduction& tiles) {
  constexpr int kThreads = 256;
  constexpr int kColumnsPerThread = 4;
  constexpr int kRowsPerThread = 8;
  constexpr int kBytesInFlight = 128;
  const Roots terms = tiles.roots();
  Formula source =
      Formula::of_value({terms.front(), terms.back()}, tiles.shape, problem.input_order(), "pair_of({}, {})");
  const int width = problem.is_general || tiles.shape[1] % kColumnsPerThread != 0 ? 1 : kColumnsPerThread;
  const int in_flight = chunks_in_flight(source.inputs, width, kBytesInFlight * width / kColumnsPerThread);
  const int unroll =
      problem.is_general ? 1 : std::min(Variation::apply(problem.variation.loads, in_flight), kRowsPerThread);
  const Dims grid = {ceil_div(tiles.shape[0], TileReduction::kHeight),
                     ceil_div(tiles.shape[1], TileReduction::kWidth)};
  // A fold that is missing is not stored, and the compiler drops its work.
  const Fold& of_rows = tiles.of_rows ? *tiles.of_rows : tiles.of_columns.value();
  const Fold& of_columns = tiles.of_columns ? *tiles.of_columns : of_rows;

  CandidateBuilder candidate(problem);
  LaunchBuilder builder(candidate, "reduction/reduce_tiles", kThreads);
  builder.allow_registers(80);
  builder.note_choice("width", width);
  builder.note_choice("unroll", unroll);
  builder.define_index(!problem.is_general && fits_32_bits(views_in({&source})) &&
                       product_of(tiles.shape) < (Int{1} << 30));
  builder.define_type("RowReducer", of_rows.type());
  builder.define_type("ColumnReducer", of_columns.type());
  builder.define("kOfRows", tiles.of_rows ? 1 : 0);
  builder.define("kOfColumns", tiles.of_columns ? 1 : 0);
  builder.define("kTileHeight", TileReduction::kHeight);
  builder.define("kTileWidth", TileReduction::kWidth);
  builder.define("kWidth", width);
  builder.define("kUnroll", unroll, "rows that a thread loads before it uses the first");
  builder.add_space("tiles", grid);
  builder.add_integer("rows", tiles.shape[0]);
  builder.add_integer("columns", tiles.shape[1]);
  builder.add_formula("source", "Source", source, {width});
  builder.add_tensor("row_totals", problem.step.stores.front().target);
  builder.add_tensor("column_totals", problem.step.stores.back().target);
  builder.finish({of_rows.reducer, name_of(source.leading_dtype(terms.front()->type))}, product_of(grid));
  const char* reason = terms.size() > 1
                           ? "rows and columns are both reduced, so one reading of each tile serves both"
                           : "its inputs lie in different orders, and a tile has long runs of each";
  return {candidate.finish(problem.is_general ? kGeneralReason : reason)};
}

}  // namespace kiln
