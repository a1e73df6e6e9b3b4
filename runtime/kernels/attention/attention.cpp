#include "base/fail.hpp"
#include "runtime/core/dtype.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/kernels/attention/tiled_attention.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {
namespace {

Candidate plan_general(const Problem& problem, const Attention& attention, std::string_view reason) {
  constexpr int kRows = 4;
  constexpr Int kMostBlocks = 1 << 20;
  CandidateBuilder candidate(problem);
  const TiledAttention tiled(candidate, attention, {kRows, 0});
  LaunchBuilder builder(candidate, "attention/attention_general", kRows * kWarpSize);
  tiled.add_to(builder, 1);
  tiled.add_order(builder, "order");
  const Int blocks = std::min(tiled.slots() * tiled.packs(), kMostBlocks);
  builder.add_integer("blocks", blocks);
  builder.add_integer("head_size", attention.head_size());
  builder.add_integer("value_size", attention.value_size());
  builder.add_tensor("q", for_any_sequence(attention.q));
  builder.add_tensor("k", for_any_sequence(attention.k));
  builder.add_tensor("v", for_any_sequence(attention.v));
  builder.finish({name_of(attention.q.dtype)}, blocks);
  return candidate.finish(reason);
}

// Null if they can take it.
const char* why_not_tensor_cores(const Problem& problem, const Attention& attention) {
  constexpr Int kLargestHead = 256;
  constexpr Int kMostTiles = Int{1} << 30;
  if (!problem.target.features.has_mma) return "this architecture lacks the tensor cores that attention uses";
  for (const View* operand : {&attention.q, &attention.k, &attention.v}) {
    if (!is_half(attention.q.dtype) || (operand->dtype != attention.q.dtype && !is_fp8(operand->dtype))) {
      return "the tensor cores take only f16 or bf16, with keys and values of the same dtype or of fp8";
    }
    const Int size = operand->layout.shape.back();
    if (size == 0 || size > kLargestHead || size * size_of(operand->dtype) % kWidestAccess != 0) {
      return "the tensor cores take only heads of up to 256 elements, in multiples of 16 bytes";
    }
  }
  const bool has_work =
      element_count(attention.k.layout.shape) > 0 && attention.most_keys() > 0 && attention.sequences > 0;
  const bool has_few_tiles =
      TiledAttention::typical_tiles(attention, {16, 0}) + (2 * attention.sequences * attention.heads()) <
      kMostTiles;
  if (has_work && !has_few_tiles && problem.program.is_batch_invariant) {
    fail(ErrorCode::limit,
         "'{}' cannot be batch invariant: it has 2^30 tiles of queries or more. Cut the batch",
         problem.step.text);
  }
  return has_work && has_few_tiles ? nullptr : "there are no keys, or too many tiles for 32-bit indices";
}

// `operand`, or a copy of it whose rows are contiguous and aligned.
View with_aligned_rows(CandidateBuilder& candidate, const View& operand, bool always_copies) {
  const Program& program = candidate.problem().program;
  if (!always_copies && operand.layout.strides.back() == 1 &&
      run_alignment(program, operand, 3) == kWidestAccess) {
    return operand;
  }
  const View source = without_repeats(operand, 1);
  const View copy = candidate.scratch(operand.dtype, source.layout.shape);
  candidate.add_step({Pointwise(), {{load_node(source), copy}}});
  candidate.explain("an operand is copied to align its rows, and ");
  return broadcast_to(copy, operand.layout.shape);
}

// An exact quotient has a slow path, around which the compiler would wait for the tensor cores, and an exact
// tanh takes more instructions than the softmax. These err by far less than rounding the weights does.
NodePtr with_quick_functions(const NodePtr& score) {
  static constexpr auto kQuick = std::to_array<Function>({
      {"divide", 2, "quick_divide({x}, {y})", Kind::real, Kind::real},
      {"tanh", 1, "quick_tanh({x})", Kind::real, Kind::real},
  });
  return replace_nodes(score, [&](const Node& node, const NodePtr& copy) {
    for (const Function& quick : kQuick) {
      if (node.calls(quick.name) && node.type == f32 && std::ssize(node.operands) >= quick.arity &&
          reads_variable(copy, "s")) {
        return call_node(quick, f32, {copy->operands.begin(), copy->operands.begin() + quick.arity});
      }
    }
    return copy;
  });
}

Candidates plan_on_tensor_cores(const Problem& problem, Attention attention, bool always_copies) {
  CandidateBuilder copies(problem);
  for (View* operand : {&attention.q, &attention.k, &attention.v}) {
    *operand = for_any_sequence(with_aligned_rows(copies, *operand, always_copies));
  }
  if (attention.score) attention.score = with_quick_functions(attention.score);
  if (problem.is_general) return plan_attention_mma(copies.rest(), attention);

  // wgmma runs twice as fast as mma.sync, but its tiles have 128 queries of one head.
  constexpr Int kFewestQueries = 48;
  Candidates first = plan_attention_wgmma(copies.rest(), attention);
  Candidates second = plan_attention_mma(copies.rest(), attention);
  if (attention.typical_queries() < kFewestQueries || attention.typical_rows() <= 64 ||
      gains_from_splits(problem, attention)) {
    std::swap(first, second);
  }
  append(first, std::move(second));
  return first;
}

}  // namespace

Knobs knobs_of(const Attention& /*attention*/) { return {}; }

Candidates plan_step(const Problem& problem, const Attention& attention) {
  // The ordinary cores round otherwise, so for batch invariance they cannot stand in for the tensor cores.
  if (problem.is_general && !problem.program.is_batch_invariant) {
    return {plan_general(problem, attention, kGeneralReason)};
  }
  if (const char* reason = why_not_tensor_cores(problem, attention)) {
    return {plan_general(problem, attention, reason)};
  }
  Candidates candidates = plan_on_tensor_cores(problem, attention, false);
  // For a call whose operands are not aligned.
  if (problem.is_general) append(candidates, plan_on_tensor_cores(problem, attention, true));
  return candidates;
}

}  // namespace kiln
