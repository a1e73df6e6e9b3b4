// Only neighbours are merged, but a program may read a tensor, do something else, and read it again.
#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// Steps that could share one pass over the rows of a reduction.
class Kin {
 public:
  explicit Kin(const Step& first) : reduction_(std::get<Reduction>(first.anchor)) { add(first); }

  bool has(const Step& step) const {
    const auto is_touched = [&](const View& view) {
      return view.buffer != kPositions && touched_.contains(view.buffer);
    };
    return has_shape(step) && std::ranges::any_of(views_of(step), is_touched);
  }

  void add(const Step& step) {
    for (const View& view : views_of(step)) touched_.insert(view.buffer);
    for (const Store& store : step.stores) touched_.insert(store.target.buffer);
  }

 private:
  bool has_shape(const Step& step) const {
    if (const auto* other = std::get_if<Reduction>(&step.anchor)) {
      return other->shape == reduction_.shape && other->reduced == reduction_.reduced;
    }
    const Int elements = element_count(step.shape());
    return step.is_pointwise() &&
           (elements == element_count(reduction_.shape) ||
            elements == element_count(shape_per_row(reduction_.shape, reduction_.reduced)));
  }

  Reduction reduction_;
  std::set<int> touched_;
};

}  // namespace

void bring_together(Program& program) {
  std::vector<Step>& steps = program.steps;
  for (auto next = steps.begin(); next != steps.end();) {
    const Step& first = *next++;
    if (next == steps.end() || !std::holds_alternative<Reduction>(first.anchor)) continue;
    Kin kin(first);
    for (auto later = next; later != steps.end() && later - next <= kMostPassed && !later->traits().is_opaque;
         ++later) {
      const auto can_pass = [&](const Step& passed) { return commute(program, passed, *later); };
      if (!kin.has(*later) || !std::all_of(next, later, can_pass)) continue;
      kin.add(*later);
      std::rotate(next++, later, later + 1);
    }
  }
}

}  // namespace kiln
