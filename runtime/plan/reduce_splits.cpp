#include "runtime/plan/reduce.hpp"

namespace kiln {

Launch plan_reduce_splits(const Program& program, const Results& results, const Layout& states) {
  const auto first_kept = states.shape.begin() + 2;
  const Rows rows = {{first_kept, states.shape.end()},
                     {states.shape.begin(), first_kept},
                     true,
                     results.is_32_bits && product_of(states.shape) < (Int{1} << 29)};
  const Batching batching = {.unroll = results.fold.state_bytes > 4 ? 4 : 8};

  // The states lie in L2, so while they are few, the shortest chain of loads matters more than whole lines.
  const Int fewest_abreast = std::min<Int>(floor_power_of_two(element_count(rows.kept) / 64), 8);
  const auto lanes =
      static_cast<int>(std::min(ceil_power_of_two(ceil_div(step_count(rows, batching), batching.unroll)),
                                batching.threads / fewest_abreast));
  const Seating seating = {batching.threads / lanes, batching.threads / lanes, lanes};

  LaunchBuilder builder(program, "reduce_splits", batching.threads);
  builder.allow_registers(64);
  builder.define_type("Reducer", results.fold.type());
  describe_teams(builder, rows, batching, seating, results.fold.state_bytes);
  builder.add_scratch_address();
  builder.add_tensor({kPositions, i64, states});
  builder.add_formula("Finish", results.finish, {1});
  return builder.finish({results.fold.reducer}, block_count(rows, batching, seating));
}

}  // namespace kiln
