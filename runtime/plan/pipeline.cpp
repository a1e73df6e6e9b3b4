#include "runtime/plan/pipeline.hpp"

#include <fmt/format.h>

#include "runtime/plan/repack.hpp"
#include "runtime/plan/tensor_map.hpp"

namespace kiln {
namespace {

// With its contiguous axis last.
View as_rows(const View& operand) { return is_k_major(operand) ? operand : transposed(operand); }

View readable(const View& operand, Precision precision, const Program& program, Repacker& repacker) {
  if (precision == Precision::split) return repacker.split(operand);
  // wgmma transposes only halves.
  const bool k_major = is_k_major(operand) || !is_half(operand.dtype);
  if (k_major == is_k_major(operand) && fits_tensor_map(program, as_rows(operand))) return operand;
  return repacker.copy(operand, operand.dtype, k_major);
}

}  // namespace

std::string Pipeline::text() const {
  return fmt::format("{}tiles of {}x{} in {} stages", abreast > 1 ? "pairs of " : "", tile_m, tile_n, stages);
}

int epilogue_unroll(const ProductShape& shape, int width, int most) {
  // What the sums leave of a thread's registers holds two rounds of inputs.
  const int bytes = promotes(shape) ? 64 : 128;
  constexpr int kMostUnrolledWork = 1024;
  int unroll = std::min(chunks_in_flight(shape.finish.inputs, width, bytes), most);
  while (unroll > 1 && unroll * width * shape.finish.work > kMostUnrolledWork) unroll /= 2;
  return unroll;
}

void add_feed(LaunchBuilder& builder, const ProductShape& shape, const Pipeline& pipeline, int shared_bytes) {
  builder.define_type("ElementA", shape.a.dtype);
  builder.define_type("ElementB", shape.b.dtype);
  builder.define("kGroups", pipeline.groups());
  builder.define("kTeams", pipeline.teams);
  builder.define("kIsSplit", shape.precision == Precision::split ? 1 : 0);
  builder.define("kPromotes", promotes(shape) ? 1 : 0);
  const auto add_operand = [&](const View& operand, int lines, int sharers) {
    const View view = as_rows(operand);
    const int rows = (is_k_major(operand) ? lines : kBoxRowBytes / size_of(operand.dtype)) / sharers;
    const auto last_rows = static_cast<int>(((view.layout.shape.end()[-2] - 1) % rows) + 1);
    for (const int box_rows : {rows, last_rows})
      builder.add_tensor_map(view, box_rows, shape.precision == Precision::tf32);
    builder.add_tensor(planes_of(view));
  };
  add_operand(shape.a, pipeline.tile_m, pipeline.abreast);
  add_operand(shape.b, pipeline.tile_n, 1);
  builder.add_integer(pipeline.stages);
  builder.add_integer(shared_bytes);
}

Choices plan_for_hopper(const Problem& problem, ProductShape shape) {
  if (shape.k == 0) return {};
  Repacker repacker(problem);
  for (View* operand : {&shape.a, &shape.b}) {
    add_axis({operand}, operand->layout.rank() - 2, 1);
    *operand = readable(*operand, shape.precision, problem.program, repacker);
    if (!fits_tensor_map(problem.program, as_rows(*operand))) return {};
  }
  Choices choices = plan_gemm_wgmma(problem, shape);
  std::ranges::move(plan_gemm_split_k(problem, shape), std::back_inserter(choices));
  return repacker.before(std::move(choices));
}

}  // namespace kiln
