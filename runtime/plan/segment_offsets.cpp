#include "runtime/plan/launch_builder.hpp"
#include "runtime/plan/planners.hpp"

namespace kiln {

Launch plan_segment_offsets(const Program& program, const View& lengths, Int rows, const View& offsets) {
  LaunchBuilder builder(program, "segment_offsets", 1024);
  builder.add_integer(lengths.layout.shape[0]);
  builder.add_integer(rows);
  builder.define_type("Lengths", builder.add_operand(lengths, {1}));
  builder.define_type("Offsets", builder.add_operand(offsets, {1}));
  return builder.finish({name_of(lengths.dtype)}, 1);
}

}  // namespace kiln
