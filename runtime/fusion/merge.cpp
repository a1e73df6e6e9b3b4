// Merges neighbouring steps that run over one shape, so that values pass between them in registers.
#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// Each is a pass over the row, with its own copy of the work that leads to it.
constexpr std::size_t kMostFolds = 4;

class Group {
 public:
  Group(const Program& program, Dims shape) : program_(&program), rows_{{}, std::move(shape), {}} {}

  /// This group followed by `step`, if one kernel can do both.
  std::optional<Group> with(const Step& step) const {
    const auto* reduction = std::get_if<Reduction>(&step.anchor);
    Group joined = *this;
    if (reduction != nullptr ? !joined.add(*reduction, step.stores)
                             : !step.is_pointwise() || !joined.add(step)) {
      return std::nullopt;
    }
    const Step merged = joined.step();
    const bool shares = stores_.empty() || std::ranges::any_of(views_of(step), [&](const View& view) {
                          return touched_.contains(view.buffer);
                        });
    if (!shares || !fits_one_kernel(merged, rows_.shape) ||
        has_row_race(*program_, joined.stores_, rows_.shape)) {
      return std::nullopt;
    }
    for (const View& view : views_of(step)) joined.touched_.insert(view.buffer);
    for (const Store& store : step.stores) joined.touched_.insert(store.target.buffer);
    return joined;
  }

  Step step() const { return {rows_.folds.empty() ? Anchor() : rows_, stores_}; }

  /// False if no store needs the whole row, and other passes do better: for a lone reduction, for siblings
  /// that can share a reduction's kernel, and for rows short enough to unroll.
  bool is_row_program() const {
    constexpr Int kLongRow = 1024;
    if (rows_.folds.empty()) return false;
    const auto is_whole = [&](const Store& store) { return store.target.layout.shape == rows_.shape; };
    if (std::ranges::any_of(stores_, is_whole)) return true;
    const Int length = element_count(rows_.shape) / element_count(row_shape());
    if (rows_.folds.size() == 1 ||
        (length <= kLongestShortAxis && std::ranges::all_of(rows_.folds, can_unroll))) {
      return false;
    }
    if (std::ranges::count(nodes_of(rows_.roots()), Node::Form::result, &Node::form) > 0) return true;
    int state_bytes = 0;
    for (const Fold& fold : rows_.folds) state_bytes += fold.state_bytes;
    return length <= kLongRow && state_bytes > kMostSiblingBytes;
  }

 private:
  Dims row_shape() const { return shape_per_row(rows_.shape, rows_.reduced); }

  bool add(const Reduction& reduction, const std::vector<Store>& stores) {
    if (rows_.folds.empty()) rows_.reduced = reduction.reduced;
    if (reduction.shape != rows_.shape || reduction.reduced != rows_.reduced ||
        element_count(rows_.shape) <= element_count(row_shape())) {
      return false;
    }
    Fold fold = reduction.fold;
    for (NodePtr& operand : fold.operands) {
      if (!take_in(operand, rows_.shape, rows_.shape)) return false;
    }
    const auto number = static_cast<std::size_t>(
        std::ranges::find_if(rows_.folds, [&](const Fold& other) { return is_same_fold(fold, other); }) -
        rows_.folds.begin());
    if (number == kMostFolds) return false;
    if (number == rows_.folds.size()) rows_.folds.push_back(std::move(fold));
    Store store = stores.front();
    store.value = make_node(
        {.form = Node::Form::result, .type = store.value->type, .result = static_cast<int>(number)});
    store.target = reshaped(store.target, store.target.layout.shape, row_shape());
    stores_.push_back(std::move(store));
    return true;
  }

  bool add(const Step& pointwise) {
    const Dims& from = pointwise.shape();
    const bool fills_rows = element_count(from) == element_count(rows_.shape);
    const Dims to = fills_rows ? rows_.shape : row_shape();
    if (!can_take_shape(pointwise, to)) return false;
    const std::vector<View> read = views_of(step());
    std::vector<Store> added = pointwise.stores;
    for (Store& store : added) {
      store.target = reshaped(store.target, from, to);
      const auto is_spoilt = [&](const View& view) {
        return fills_rows ? program_->is_hazard(view, store.target)
                          : program_->may_overlap(view, store.target);
      };
      // Outputs that lie in different orders are better written by a kernel each.
      const auto conflicts = [&](const Store& earlier) {
        return program_->may_overlap(earlier.target, store.target) ||
               program_->may_overlap(store.target, earlier.target) ||
               (fills_rows && earlier.target.layout.shape == to &&
                order_of(earlier.target) != order_of(store.target));
      };
      if (!take_in(store.value, from, to) || std::ranges::any_of(read, is_spoilt) ||
          std::ranges::any_of(stores_, conflicts)) {
        return false;
      }
    }
    stores_.insert(stores_.end(), added.begin(), added.end());
    return true;
  }

  bool take_in(NodePtr& root, const Dims& from, const Dims& to) const {
    root = replace_loads(root, [&](const View& view) { return load_node(reshaped(view, from, to)); });
    return forward(*program_, stores_, rows_.shape, root);
  }

  const Program* program_;
  RowProgram rows_;
  std::vector<Store> stores_;
  std::set<int> touched_;
};

// Replaces each run of steps that forms a group by the longest group at its start that is wanted.
void merge_runs(Program& program, const StepTest& can_join,
                const std::function<bool(const Group&)>& is_wanted) {
  std::vector<Step> merged;
  for (auto first = program.steps.begin(); first != program.steps.end();) {
    // Most programs have one step, and to try it in a group would be a third of the time to plan them.
    if (first + 1 == program.steps.end() || first->traits().is_opaque) {
      merged.push_back(std::move(*first++));
      continue;
    }
    const auto* reduction = std::get_if<Reduction>(&first->anchor);
    // Element n holds the first n steps.
    std::vector<Group> groups = {Group(program, reduction != nullptr ? reduction->shape : first->shape())};
    for (auto next = first; next != program.steps.end() && can_join(*next); ++next) {
      auto joined = groups.back().with(*next);
      if (!joined) break;
      groups.push_back(std::move(*joined));
    }
    const Int run = std::max<Int>(std::ssize(groups) - 1, 1);
    Int taken = run;
    while (taken > 1 && !is_wanted(groups[taken])) --taken;
    if (taken > 1) {
      merged.push_back(groups[taken].step());
    } else {
      merged.insert(merged.end(), first, first + run);
    }
    first += taken > 1 ? taken : run;
  }
  program.steps = std::move(merged);
}

}  // namespace

Dims order_of(const View& view) { return memory_order(squeeze(apparent_layout(view))); }

Stores reshaped(Stores stores, const Dims& shape) {
  for (Store& store : stores) {
    const Dims from = store.target.layout.shape;
    store.value =
        replace_loads(store.value, [&](const View& view) { return load_node(reshaped(view, from, shape)); });
    store.target = reshaped(store.target, from, shape);
  }
  return stores;
}

bool has_row_race(const Program& program, const Stores& stores, const Dims& shape) {
  const auto is_whole = [&](const Store& store) {
    return store.target.layout.shape == shape || !store.column_reducer.empty();
  };
  Step whole;
  std::ranges::copy_if(stores, std::back_inserter(whole.stores), is_whole);
  const std::vector<View> read = views_of(whole);
  return std::ranges::any_of(stores, [&](const Store& store) {
    return !is_whole(store) && std::ranges::any_of(read, [&](const View& view) {
      return program.may_overlap(view, store.target);
    });
  });
}

bool can_take_shape(const Step& pointwise, const Dims& shape) {
  const auto suits = [&](const View& view) { return can_reshape(view, pointwise.shape(), shape); };
  return element_count(pointwise.shape()) == element_count(shape) &&
         std::ranges::all_of(views_of(pointwise), suits) &&
         std::ranges::all_of(pointwise.stores, suits, &Store::target);
}

bool forward(const Program& program, const std::vector<Store>& stores, const Dims& shape, NodePtr& root) {
  bool is_local = true;
  root = replace_loads(root, [&](const View& view) {
    for (const Store& store : stores) {
      if (!program.may_overlap(view, store.target)) continue;
      is_local &= view.dtype == store.target.dtype && program.are_same_elements(view, store.target, shape);
      return convert_node(store.value, view.dtype);
    }
    return load_node(view);
  });
  return is_local;
}

bool commute(const Program& program, const Step& x, const Step& y) {
  const auto disturbs = [&](const Step& writer, const Step& other) {
    return std::ranges::any_of(writer.stores,
                               [&](const Store& store) { return program.touches(other, store.target); });
  };
  return !disturbs(x, y) && !disturbs(y, x);
}

void merge_pairs(Program& program,
                 const std::function<std::optional<Step>(const Step&, const Step&)>& merged) {
  std::vector<Step> steps;
  for (Step& step : program.steps) {
    for (Int i = std::ssize(steps) - 1; i >= std::max<Int>(std::ssize(steps) - 1 - kMostPassed, 0); --i) {
      const auto is_in_the_way = [&](const Step& passed) { return !commute(program, steps[i], passed); };
      std::optional<Step> both = merged(steps[i], step);
      if (!both || std::any_of(steps.begin() + i + 1, steps.end(), is_in_the_way)) continue;
      step = std::move(*both);
      steps.erase(steps.begin() + i);
      break;
    }
    steps.push_back(std::move(step));
  }
  program.steps = std::move(steps);
}

void merge_pointwise(Program& program) {
  merge_runs(program, &Step::is_pointwise, [](const Group&) { return true; });
}

void merge_rows(Program& program, const StepTest& is_worthwhile) {
  merge_runs(
      program, [](const Step&) { return true; },
      [&](const Group& group) { return group.is_row_program() && is_worthwhile(group.step()); });
}

}  // namespace kiln
