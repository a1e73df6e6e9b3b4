#include "runtime/kernels/pointwise/interleaved.hpp"

#include "base/formatted.hpp"

namespace kiln {
namespace {

// Much smaller views come from the caches, however they are read.
std::vector<const View*> large_views(const Formula& formula) {
  std::vector<const View*> views;
  Int most = 0;
  for (const auto* list : {&formula.inputs, &formula.outputs}) {
    for (const View& view : *list) {
      if (view.buffer == kPositions) continue;
      views.push_back(&view);
      most = std::max(most, distinct_bytes(view));
    }
  }
  std::erase_if(views,
                [&](const View* view) { return distinct_bytes(*view) <= most / (2 * kLongestShortAxis); });
  return views;
}

int strands_of(const Formula& formula, const View& view) {
  const auto is_it = [&](const View& other) { return &other == &view; };
  const Int input = std::ranges::find_if(formula.inputs, is_it) - formula.inputs.begin();
  if (input < std::ssize(formula.inputs)) return formula.strand_counts[input];
  return formula.strand_counts[input + (&view - formula.outputs.data())];
}

View all_strands(View view, int count) {
  view.layout.shape.back() *= count;
  view.layout.strides.back() = 1;
  return view;
}

int word_bytes(const Program& program, const View& all, int chunk_elements) {
  return power_of_two_in(Int{chunk_elements} * size_of(all.dtype),
                         run_alignment(program, all, all.layout.rank() - 1));
}

Stores unrolled(const Stores& stores, int axis) {
  const Dims& shape = stores.front().target.layout.shape;
  Stores all;
  for (const Store& store : stores) {
    for (Int i = 0; i < shape[axis]; ++i) {
      all.push_back({selected(store.value, shape, axis, i), selected(store.target, axis, i)});
    }
  }
  return all;
}

bool moves_widely(const Program& program, const Formula& formula, int width) {
  constexpr int kFewestBytes = 8;
  // Chunks start where the rows do, and nothing may be stored piece by piece.
  const auto is_wide_output = [&](const View& view) {
    return strands_of(formula, view) > 1 || vector_width(program, view, {width}) == width;
  };
  for (const View* view : large_views(formula)) {
    const int count = strands_of(formula, *view);
    const Int stride = view->layout.strides.back();
    if (count == 1 ? stride != 0 && stride != 1
                   : word_bytes(program, all_strands(*view, count), width * count) < kFewestBytes) {
      return false;
    }
  }
  const Layout& output = formula.outputs.front().layout;
  return std::ranges::max(formula.strand_counts) > 1 &&
         (output.rank() == 1 || output.shape.back() % width == 0) &&
         std::ranges::all_of(formula.outputs, is_wide_output);
}

// L1 gathers the plain loads of many wide strands just as well, and more threads then hide its latency. And
// each element of a gathered row would look its index up again.
bool is_better_apart(const Formula& formula) {
  constexpr int kFewGathers = 4;
  const auto is_spread = [&](const View& view) {
    return strands_of(formula, view) > kFewStrands && size_of(view.dtype) >= 4;
  };
  const auto is_gathered = [](const View* view) {
    return view->lookup && !view->lookup->is_guard && view->layout.strides.back() == 0;
  };
  const std::vector<const View*> large = large_views(formula);
  return std::ranges::count_if(large, is_gathered) > kFewGathers ||
         (std::ranges::any_of(large, [&](const View* view) { return is_spread(*view); }) &&
          std::ranges::none_of(formula.outputs, is_spread));
}

// Each store of many strands fills little of a line, and keeps its SM long. So all SMs must have a share.
bool leaves_sms_idle(const Formula& formula, int width, const Target& target) {
  constexpr Int kFewestChunksPerSm = 128;
  const auto has_many = [&](const View& view) { return strands_of(formula, view) > kFewStrands; };
  return std::ranges::any_of(formula.outputs, has_many) &&
         element_count(formula.outputs.front().layout.shape) / width <
             kFewestChunksPerSm * target.nominal_sms;
}

std::optional<Interleaving> interleaved(const Problem& problem, const Stores& stores) {
  constexpr int kBytesInFlight = 64;
  const Step step = {Pointwise(), stores};
  if (!fits_one_kernel(step, step.shape())) return std::nullopt;
  Formula formula = Formula::of_interleaved(stores, fastest_axis(stores.front().target));
  const Views views = views_in({&formula});
  reorder(views, memory_order(formula.outputs.front().layout));
  collapse(views, 0, formula.outputs.front().layout.rank());
  const int width = full_width(formula);
  if (!moves_widely(problem.program, formula, width) || is_better_apart(formula) ||
      leaves_sms_idle(formula, width, problem.target)) {
    return std::nullopt;
  }
  std::vector<View> loaded;
  for (const View& input : formula.inputs) loaded.insert(loaded.end(), strands_of(formula, input), input);
  return Interleaving{std::move(formula), width, chunks_in_flight(loaded, width, kBytesInFlight)};
}

}  // namespace

std::optional<Interleaving> interleaving_of(const Problem& problem, const Formula& plain) {
  const auto is_narrow = [](const View* view) {
    const Int stride = apparent_layout(*view).strides.back();
    return stride == 0 ? view->layout.shape.back() <= kLongestShortAxis : stride != 1;
  };
  const auto is_scatter = [](const View& view) { return view.lookup.has_value(); };
  // A small input that every row reads again takes the cache's time for each of its strided loads.
  const auto is_strided = [](const View& view) {
    return view.layout.strides.back() > 1 && view.layout.shape.back() > kLongestShortAxis;
  };
  if ((std::ranges::none_of(large_views(plain), is_narrow) &&
       std::ranges::none_of(plain.inputs, is_strided)) ||
      std::ranges::any_of(plain.outputs, is_scatter)) {
    return std::nullopt;
  }
  const Stores& stores = problem.step.stores;
  const Dims& shape = problem.step.shape();
  if (shape.empty()) return std::nullopt;
  if (auto as_written = interleaved(problem, stores)) return as_written;
  for (auto axis = static_cast<int>(shape.size()); shape.size() > 1 && axis-- > 0;) {
    if (shape[axis] < 2 || shape[axis] > kLongestShortAxis) continue;
    if (auto in_threads = interleaved(problem, unrolled(stores, axis))) return in_threads;
  }
  return std::nullopt;
}

std::string add_interleaved(LaunchBuilder& builder, const std::string& field,
                            const Interleaving& interleaving, const View& view) {
  const int count = strands_of(interleaving.formula, view);
  if (count == 1) return builder.add_operand(field, view, {interleaving.width});
  const View all = all_strands(view, count);
  builder.add_tensor(field, all);
  return formatted("Interleaved<{}, {}, {}, {}>", name_of(view.dtype), view.layout.rank(), count,
                   word_bytes(builder.candidate().problem().program, all, interleaving.width * count));
}

}  // namespace kiln
