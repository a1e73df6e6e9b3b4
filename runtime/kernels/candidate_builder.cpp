#include "runtime/kernels/candidate_builder.hpp"

#include "runtime/core/dtype.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {

CandidateBuilder::CandidateBuilder(const Problem& problem)
    : problem_(problem), candidate_(problem.earlier != nullptr ? *problem.earlier : Candidate()) {}

// Not by contiguous_layout, since a planner may have added axes beyond the highest rank.
View CandidateBuilder::scratch(DType dtype, const Dims& shape) {
  const Int start = round_up(candidate_.scratch_bytes, kCacheLine);
  Layout layout = {shape, Dims(shape.size()), start / size_of(dtype)};
  Int elements = 1;
  for (auto axis = shape.size(); axis-- > 0; elements *= shape[axis]) layout.strides[axis] = elements;
  candidate_.scratch_bytes = start + (elements * size_of(dtype));
  return {kScratchBuffer, dtype, std::move(layout)};
}

CandidateBuilder::Estimate CandidateBuilder::add_step(
    const Step& step, const std::function<Candidates(const Problem&)>& planner) {
  const Candidate earlier = {{}, std::move(candidate_.launches), candidate_.scratch_bytes};
  Candidate best = std::move(
      planner({problem_.program, step, problem_.target, problem_.is_general, {}, &earlier}).front());
  candidate_.launches = std::move(best.launches);
  candidate_.scratch_bytes = best.scratch_bytes;
  return {std::move(best.reason), best.microseconds};
}

CandidateBuilder::Estimate CandidateBuilder::add_step(const Step& step) {
  return add_step(step, [](const Problem& problem) {
    return std::visit([&](const auto& kind) { return plan_step(problem, kind); }, problem.step.anchor);
  });
}

void CandidateBuilder::explain(std::string_view reason, double microseconds) {
  candidate_.reason += reason;
  candidate_.microseconds += microseconds;
}

Problem CandidateBuilder::rest() const {
  Problem rest = problem_;
  rest.earlier = &candidate_;
  return rest;
}

Candidate CandidateBuilder::finish(std::string_view reason, double microseconds) {
  explain(reason, microseconds);
  return std::move(candidate_);
}

}  // namespace kiln
