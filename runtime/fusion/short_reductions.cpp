// A reduction over a few elements, such as the 3 coordinates of a point, is a function of that many loads. As
// such it can be part of the steps that read it, and its kernel is laid out for the output.
#include <array>
#include <map>

#include "runtime/fusion/fusion.hpp"
#include "runtime/fusion/read_through.hpp"
#include "runtime/ir/functions.hpp"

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

// With both sides long, a product with a short K still gains from its tiles, or from the tensor cores.
std::optional<Reduction> short_reduction_in(const Step& step) {
  if (const auto* product = std::get_if<Product>(&step.anchor)) {
    const Dims& results = step.shape();
    const bool is_thin = product->a.layout.shape.back() <= kLongestShortAxis &&
                         std::min(results.back(), results.end()[-2]) <= kLongestShortAxis;
    return is_thin ? product->as_sum() : std::nullopt;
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
    const bool is_gone = std::ranges::count(views_of(reader), results_.buffer, &View::buffer) == 0;
    return is_gone && fits_one_kernel(reader, shape_of_work(reader)) ? std::optional(std::move(reader))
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

// Each of the steps `own` would read the inputs of `value` in place of its results, unless it reads them
// anyway, and would compute it again for each of its own elements. Both are counted in bytes.
bool pays_to_inline(const Program& program, const Reduction& reduction, const NodePtr& value,
                    const View& results, const std::set<std::size_t>& own, const Uses& uses) {
  const auto bytes_of = [](const View& view) { return static_cast<double>(distinct_bytes(view)); };
  double saved = bytes_of(results) * static_cast<double>(1 + own.size());
  for (const View& input : views_of(value)) {
    const std::set<std::size_t>& others = uses.readers.at(input.buffer);
    const Int new_readers =
        std::ranges::count_if(own, [&](std::size_t step) { return !others.contains(step); });
    saved -= bytes_of(input) * static_cast<double>(new_readers - 1);
  }
  const double count = elements_in(results.layout.shape);
  double repeats = -count;
  for (const std::size_t reader : own) repeats += elements_in(shape_of_work(program.steps[reader]));
  // A plain fold takes an instruction a term. The others take about this many more.
  constexpr int kPerCostlyTerm = 10;
  const auto terms = static_cast<int>(value->operands.size());
  const int instructions =
      instructions_in(value->operands) + (terms * (reduction.fold.is_plain() ? 1 : kPerCostlyTerm));
  // A kernel has about as many to spare as a byte a term allows.
  const double spare = kInstructionsPerByte * terms;
  return saved * kInstructionsPerByte >= std::max(repeats, 0.0) * std::max(instructions - spare, 0.0);
}

// All of them or none, since the temporary stays if any reads it.
bool inline_in_readers(Program& program, std::size_t producer, const Inlining& inlining,
                       const std::set<std::size_t>& readers) {
  std::vector<Step> changed;
  for (const std::size_t reader : readers) {
    std::optional<Step> step =
        can_move(program, producer, reader) ? inlining.into(program.steps[reader]) : std::nullopt;
    if (!step) return false;
    changed.push_back(std::move(*step));
  }
  for (std::size_t i = 0; const std::size_t reader : readers) program.steps[reader] = std::move(changed[i++]);
  return true;
}

}  // namespace

bool can_unroll(const Fold& fold) { return std::ranges::count(kUnrolled, fold.name(), &Function::name) > 0; }

void unroll_short_reductions(Program& program, Stage stage) {
  Uses uses(program);
  auto& readers = uses.readers;
  // From the back, so that what a step reads has its final readers by the time that its turn comes.
  for (std::size_t i = program.steps.size(); i-- > 0;) {
    Step& step = program.steps[i];
    const std::optional<Reduction> reduction = short_reduction_in(step);
    const Int results = reduction ? element_count(step.shape()) : 0;
    if (results == 0 || elements_in(reduction->shape) > elements_in({results, kLongestShortAxis})) continue;
    if (!stores_bare_result(program, step)) continue;
    const Int terms = element_count(reduction->shape) / results;
    const bool suits_output = rereads_all_inputs(*reduction);
    // More loads than these for each result are better shared through the tiles of a product.
    constexpr Int kMostReread = 4;
    if (suits_output && terms > kMostReread && !std::holds_alternative<Product>(step.anchor)) continue;
    const NodePtr value = unrolled(*reduction, terms);
    if (!value) continue;
    const View target = step.stores.front().target;
    const Inlining inlining(*reduction, value, target);
    const std::set<std::size_t> own = readers[target.buffer];
    const bool is_helped =
        std::ranges::any_of(own, [&](std::size_t reader) { return inlining.helps(program.steps[reader]); });
    const bool has_company =
        stage == Stage::after_rows && std::ranges::any_of(views_of(value), [&](const View& view) {
          return distinct_bytes(view) >= results && readers[view.buffer].size() > 1;
        });
    const bool is_plain = uses.is_written_once(program, target.buffer);
    if ((suits_output || is_helped || has_company) && is_plain &&
        pays_to_inline(program, *reduction, value, target, own, uses) &&
        inline_in_readers(program, i, inlining, own)) {
      for (const View& view : views_of(step)) {
        readers[view.buffer].erase(i);
        readers[view.buffer].insert(own.begin(), own.end());
      }
    } else if (suits_output || has_company) {
      step = {Pointwise(), {{value, target}}, step.text};
    }
  }
}

}  // namespace kiln
