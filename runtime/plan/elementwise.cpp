#include <fmt/format.h>

#include <numeric>

#include "runtime/plan/axes.hpp"
#include "runtime/plan/launch_builder.hpp"
#include "runtime/plan/planners.hpp"

namespace kiln {
namespace {

constexpr int kThreads = 256;

// With a full SM of threads, this covers the latency of memory. More only lengthens the last wave.
constexpr int kBytesInFlight = 48;

struct Tuning {
  int width;
  int unroll;
  bool is_32_bits;
};

Launch build(const Program& program, const Formula& formula, const View& output, const Tuning& tuning) {
  const Dims& shape = output.layout.shape;
  LaunchBuilder builder(program, "elementwise", kThreads);
  builder.define_index(tuning.is_32_bits);
  builder.define("kRank", output.layout.rank());
  builder.define("kWidth", tuning.width);
  builder.define("kUnroll", tuning.unroll);
  builder.add_space(shape, tuning.width);
  builder.add_formula("Formula", formula, tuning.width);
  builder.add_tensor("Output", output, tuning.width);

  constexpr std::size_t kNamedFunctions = 3;
  std::vector<std::string_view> traits = formula.functions;
  if (traits.empty()) traits = {"copy"};
  traits.resize(std::min(traits.size(), kNamedFunctions));
  traits.push_back(name_of(output.dtype));
  const Int chunks = element_count(in_chunks(shape, tuning.width));
  return builder.finish(traits, ceil_div(chunks, Int{kThreads} * tuning.unroll));
}

}  // namespace

Candidates plan_elementwise(const Problem& problem) {
  View output = problem.step.output;
  Formula formula(problem.step.formula, output.layout.shape);
  const Views views = gather({&formula}, {&output});

  // Scattered stores cost more than scattered loads, so threads follow the output's order in memory.
  Dims order(output.layout.shape.size());
  std::iota(order.begin(), order.end(), 0);
  sort_by_stride(order, output);
  reorder(views, order);
  const int last = collapse(views, 0, output.layout.rank()) - 1;

  int width = std::min(full_width(views), vector_width(problem.program, output, last));
  if (last > 0) width = width_for_rows(output.layout.shape[last], width);
  const Tuning best = {width, chunks_in_flight(formula.inputs, width, kBytesInFlight), fits_32_bits(views)};
  return {{fmt::format("the dtypes and the output's alignment allow chunks of {}", width),
           {build(problem.program, formula, output, best)}},
          {"one element a thread suits any size and alignment",
           {build(problem.program, formula, output, {1, 1, false})}}};
}

}  // namespace kiln
