// A reduction over a few elements, such as the 3 coordinates of a point, is a function of that many loads. As
// such it can be part of the steps that read it, and its kernel is laid out for the output.
#include <array>
#include <cmath>
#include <map>

#include "runtime/fusion/fusion.hpp"
#include "runtime/fusion/read_through.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/ir/steps/work.hpp"

namespace kiln {
namespace {

constexpr std::string_view kHeader = "prelude/reducers.cuh";

// By the names of their folds.
constexpr auto kUnrolled = std::to_array<Function>({
    {"sum", 0, "reduce_all<Sum<{T}>>({operands})", Kind::integer, Kind::complex, kHeader},
    {"prod", 0, "reduce_all<Prod<{T}>>({operands})", Kind::integer, Kind::complex, kHeader},
    {"max", 0, "reduce_all<Max<{T}>>({operands})", Kind::integer, Kind::real, kHeader},
    {"min", 0, "reduce_all<Min<{T}>>({operands})", Kind::integer, Kind::real, kHeader},
    {"logsumexp", 0, "reduce_all<LogSumExp<{T}>>({operands})", Kind::real, Kind::real, kHeader},
    {"variance", 0, "reduce_all<Variance<{T}>>({operands})", Kind::real, Kind::real, kHeader},
});

// With both sides long, a K of whole chunks gains from the tensor cores. A shorter one would be repacked, and
// mostly padding.
std::optional<Reduction> short_reduction_in(const Step& step) {
  constexpr Int kNarrowestTile = 32;
  if (const auto* product = std::get_if<Product>(&step.anchor)) {
    const Int k = product->a.layout.shape.back();
    const Int side = std::min(step.shape().back(), step.shape().end()[-2]);
    const bool is_short = k < kLongestShortAxis || (k == kLongestShortAxis && side <= kNarrowestTile);
    return is_short ? product->as_sum() : std::nullopt;
  }
  const auto* reduction = std::get_if<Reduction>(&step.anchor);
  return reduction != nullptr ? std::optional(*reduction) : std::nullopt;
}

// A graph over the kept axes, or null.
NodePtr unrolled(const Reduction& reduction, Int terms) {
  const auto* function = std::ranges::find(kUnrolled, reduction.fold.name(), &Function::name);
  if (terms < 2 || terms > kLongestShortAxis || function == kUnrolled.end()) return nullptr;
  Roots operands = reduction.fold.operands;
  Dims shape = reduction.shape;
  for (auto axis = static_cast<int>(shape.size()); axis-- > 0;) {
    if (!reduction.reduced[axis]) continue;
    Roots more;
    for (Int i = 0; i < shape[axis]; ++i) {
      for (const NodePtr& operand : operands) more.push_back(selected(operand, shape, axis, i));
    }
    operands = std::move(more);
    shape.erase(shape.begin() + axis);
  }
  const DType type = operands.front()->type;
  NodePtr value = make_node(
      {.form = Node::Form::call, .type = type, .operands = std::move(operands), .function = function});
  return fits_one_kernel(value, shape) ? value : nullptr;
}

// A reduction's results, as a graph that is to take the place of their temporary.
class Inlining {
 public:
  Inlining(const Reduction& reduction, NodePtr value, const View& results)
      : reduction_(reduction), value_(std::move(value)), results_(results) {}

  // An epilogue or a row program would take any other reader, and do the work just once.
  bool helps(const Step& reader) const {
    const auto* other = std::get_if<Reduction>(&reader.anchor);
    if (other != nullptr) return other->shape != reduction_.shape || other->reduced != reduction_.reduced;
    return element_count(shape_of_work(reader)) < element_count(results_.layout.shape);
  }

  std::optional<Step> into(Step reader) const {
    constexpr double kMostTermsPerResult = 16;
    auto* other = std::get_if<Reduction>(&reader.anchor);
    if (other == nullptr && !reader.is_pointwise()) return std::nullopt;
    const double results = elements_in(results_.layout.shape);
    const double repeats = std::max(elements_in(shape_of_work(reader)) / results, 1.0);
    if (repeats * elements_in(reduction_.shape) / results > kMostTermsPerResult) return std::nullopt;
    const auto replace = [&](NodePtr& root) {
      root = replace_loads(root, [&](const View& view) {
        const bool is_result =
            view.buffer == results_.buffer && !view.lookup && element_count(view.layout.shape) > 0;
        const NodePtr value = is_result ? read_through(value_, results_.layout.shape, view) : nullptr;
        return value ? value : load_node(view);
      });
    };
    if (other != nullptr) std::ranges::for_each(other->fold.operands, replace);
    for (Store& store : reader.stores) replace(store.value);
    // Each input takes registers for a whole chunk.
    constexpr std::size_t kMostInputs = 20;
    const std::vector<View> inputs = views_of(reader);
    const bool is_gone = std::ranges::count(inputs, results_.buffer, &View::buffer) == 0;
    return is_gone && inputs.size() <= kMostInputs && fits_one_kernel(reader, shape_of_work(reader))
               ? std::optional(std::move(reader))
               : std::nullopt;
  }

 private:
  const Reduction& reduction_;
  NodePtr value_;
  const View& results_;
};

// The kernel of a reduction is laid out for its largest input, which is right only if that is read once.
bool rereads_all_inputs(const Reduction& reduction) {
  return std::ranges::none_of(views_of(reduction.fold.operands), [&](const View& view) {
    return view.buffer != kPositions &&
           distinct_bytes(view) / size_of(view.dtype) >= element_count(reduction.shape);
  });
}

// In instructions. Memory and arithmetic overlap, but not fully.
double cost_of(const Program& program, const Step& step) {
  const double instructions = instructions_in(roots_of(step)) * elements_in(shape_of_work(step));
  return std::hypot(instructions, kInstructionsPerByte * work_of(program, step).bytes);
}

// All of them or none, since the temporary stays if any reads it. Each would compute the results again for
// each of its own elements. `apart` is the pointwise step that would compute them once.
bool inline_in_readers(Program& program, std::size_t producer, const Step& apart, const Inlining& inlining,
                       const std::set<std::size_t>& readers) {
  std::vector<Step> changed;
  double gain = kInstructionsPerLaunch + cost_of(program, apart);
  for (const std::size_t reader : readers) {
    std::optional<Step> step =
        can_move(program, producer, reader) ? inlining.into(program.steps[reader]) : std::nullopt;
    if (!step) return false;
    gain += cost_of(program, program.steps[reader]) - cost_of(program, *step);
    changed.push_back(std::move(*step));
  }
  if (gain < 0) return false;
  for (std::size_t i = 0; const std::size_t reader : readers) program.steps[reader] = std::move(changed[i++]);
  return true;
}

// A reduction's kernel would move rows that are not whole chunks element by element, and store their results
// one by one. It keeps up with memory only while it has little else to do.
bool has_busy_short_rows(const Program& program, const Reduction& reduction,
                         const std::set<std::size_t>& readers) {
  constexpr int kLoadsAndCasts = 4;
  constexpr int kWholeChunk = 16;
  const std::vector<View> inputs = views_of(reduction.fold.operands);
  if (inputs.empty()) return false;
  const View largest = broadcast_to(std::ranges::max(inputs, {}, distinct_bytes), reduction.shape);
  int instructions =
      instructions_in(reduction.fold.operands) + (reduction.fold.is_plain() ? 0 : kLoadsAndCasts);
  for (const std::size_t reader : readers) instructions += instructions_in(roots_of(program.steps[reader]));
  const int axis = fastest_axis(largest);
  return reduction.reduced[axis] && reduction.shape[axis] * size_of(largest.dtype) % kWholeChunk != 0 &&
         instructions > kLoadsAndCasts;
}

// Unrolled, each term of such a row would look its index up again.
bool reduces_gathered_rows(const Reduction& reduction) {
  return std::ranges::any_of(views_of(reduction.fold.operands), [&](const View& view) {
    return view.lookup && reduction.reduced[fastest_axis(broadcast_to(view, reduction.shape))];
  });
}

}  // namespace

bool can_unroll(const Fold& fold) { return std::ranges::count(kUnrolled, fold.name(), &Function::name) > 0; }

void unroll_short_reductions(Program& program, Round round) {
  Uses uses(program);
  auto& readers = uses.readers;
  // From the back, so that what a step reads has its final readers by the time that its turn comes.
  for (std::size_t i = program.steps.size(); i-- > 0;) {
    Step& step = program.steps[i];
    const std::optional<Reduction> reduction = short_reduction_in(step);
    const Int results = reduction ? element_count(step.shape()) : 0;
    if (results == 0 || elements_in(reduction->shape) > elements_in({results, kLongestShortAxis})) continue;
    if (!stores_bare_result(program, step) || reduces_gathered_rows(*reduction)) continue;
    const Int terms = element_count(reduction->shape) / results;
    const bool suits_output = rereads_all_inputs(*reduction);
    const NodePtr value = unrolled(*reduction, terms);
    if (!value) continue;
    const View target = step.stores.front().target;
    const Inlining inlining(*reduction, value, target);
    const std::set<std::size_t> own = readers[target.buffer];
    const bool is_helped =
        std::ranges::any_of(own, [&](std::size_t reader) { return inlining.helps(program.steps[reader]); });
    const bool has_company =
        round == Round::after_rows && std::ranges::any_of(views_of(value), [&](const View& view) {
          return distinct_bytes(view) >= results && readers[view.buffer].size() > 1;
        });
    const bool stands_alone = suits_output || has_company ||
                              (round == Round::after_rows && has_busy_short_rows(program, *reduction, own));
    const Step apart = {Pointwise(), {{value, target}}, step.text};
    if ((stands_alone || is_helped) && uses.is_written_once(program, target.buffer) &&
        inline_in_readers(program, i, apart, inlining, own)) {
      for (const View& view : views_of(step)) {
        readers[view.buffer].erase(i);
        readers[view.buffer].insert(own.begin(), own.end());
      }
    } else if (stands_alone) {
      step = apart;
    }
  }
}

}  // namespace kiln
