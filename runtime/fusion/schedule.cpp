#include <map>

#include "base/fail.hpp"
#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

bool is_temporary(const Program& program, int buffer) {
  return program.buffers[buffer].role == Buffer::Role::temporary;
}

// With nothing to write, a step may still have a fault to report.
bool has_lengths_to_check(const Step& step) {
  return std::ranges::any_of(step.segments(), [](const Segments& segments) {
    return segments.count > 0 || segments.are_offsets || segments.is_exact;
  });
}

void drop_unused(Program& program) {
  std::set<int> read;
  std::vector<Step> kept;
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    const bool is_opaque = step->traits().is_opaque;
    std::erase_if(step->stores, [&](const Store& store) {
      const View& target = store.target;
      if (is_opaque) return false;
      if (element_count(target.layout.shape) > 0) {
        const int base = program.base_of(target.buffer);
        return is_temporary(program, base) && !read.contains(base);
      }
      return !has_lengths_to_check(*step);
    });
    if (step->stores.empty() && !is_opaque) continue;
    for (const View& view : views_of(*step)) read.insert(program.base_of(view.buffer));
    kept.push_back(std::move(*step));
  }
  program.steps.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
}

// The workspace, whose holes serve later temporaries. Neighbouring holes are one.
class Workspace {
 public:
  Extent take(Int bytes) {
    constexpr Int kMostBytes = Int{1} << 61;
    Extent hole = {size_, size_};
    if (const auto best = by_size_.lower_bound({bytes, 0}); best != by_size_.end()) {
      hole = remove_hole(best->second);
    } else if (!ends_.empty() && ends_.rbegin()->second == size_) {
      hole = remove_hole(ends_.rbegin()->first);
    }
    if (bytes > kMostBytes - hole.begin) {
      fail(ErrorCode::limit, "the program's temporaries need more than 2^61 bytes");
    }
    const Extent place = {hole.begin, hole.begin + bytes};
    size_ = std::max(size_, place.end);
    give_back({place.end, hole.end});
    return place;
  }

  void give_back(Extent place) {
    if (place.begin >= place.end) return;
    if (ends_.contains(place.end)) place.end = remove_hole(place.end).end;
    if (const auto next = ends_.lower_bound(place.begin);
        next != ends_.begin() && std::prev(next)->second == place.begin) {
      place.begin = remove_hole(std::prev(next)->first).begin;
    }
    ends_.emplace(place.begin, place.end);
    by_size_.emplace(place.end - place.begin, place.begin);
  }

  Int size() const { return size_; }

 private:
  Extent remove_hole(Int begin) {
    const Int end = ends_.extract(begin).mapped();
    by_size_.erase({end - begin, begin});
    return {begin, end};
  }

  std::map<Int, Int> ends_;                // Of the holes, by where they begin.
  std::set<std::pair<Int, Int>> by_size_;  // Their sizes, and where they begin.
  Int size_ = 0;
};

// A temporary's place is free again after the last step that reads it.
void place_temporaries(Program& program) {
  constexpr Int kAlignment = 256;
  std::map<int, std::size_t> last_use;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    for (const View& view : views_of(program.steps[i])) last_use[program.base_of(view.buffer)] = i;
  }
  Workspace workspace;
  std::vector<std::vector<Extent>> freed_after(program.steps.size());
  std::set<int> placed;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    for (const Store& store : program.steps[i].stores) {
      const int index = program.base_of(store.target.buffer);
      if (!is_temporary(program, index) || !placed.insert(index).second) continue;
      Buffer& buffer = program.buffers[index];
      const Extent place =
          workspace.take(round_up(element_count(buffer.layout.shape) * size_of(buffer.dtype), kAlignment));
      buffer.workspace_offset = place.begin;
      freed_after[last_use[index]].push_back(place);
    }
    for (const Extent& place : freed_after[i]) workspace.give_back(place);
  }
  program.workspace_bytes = workspace.size();
}

}  // namespace

void schedule(Program& program, const StepTest& can_hold_rows) {
  // Some patterns change the order of a sum's terms, and sizes decide whether they apply.
  const bool may_reorder = !program.is_batch_invariant;
  drop_unused(program);
  if (may_reorder) unroll_short_reductions(program, Round::before_rows);
  drop_unused(program);
  if (may_reorder) fuse_operands(program);
  drop_unused(program);
  bring_together(program);
  merge_pointwise(program);
  drop_unused(program);
  pair_products(program);
  drop_unused(program);
  fuse_epilogues(program, Round::before_rows);
  drop_unused(program);
  decode_in_products(program);
  drop_unused(program);
  store_in_segment_reductions(program);
  merge_rows(program, can_hold_rows);
  drop_unused(program);
  if (may_reorder) unroll_short_reductions(program, Round::after_rows);
  drop_unused(program);
  merge_pointwise(program);
  if (may_reorder) merge_online_softmax(program);
  drop_unused(program);
  fuse_epilogues(program, Round::after_rows);
  drop_unused(program);
  if (may_reorder) total_columns_in_rows(program, can_hold_rows);
  merge_siblings(program);
  if (may_reorder) reduce_tiles_first(program);
  store_in_reductions(program);
  drop_unused(program);
  skip_copies(program, can_hold_rows);
  drop_unused(program);
  inline_expansions(program);
  drop_unused(program);
  hoist_broadcast_terms(program, can_hold_rows);
  merge_pointwise(program);
  fuse_epilogues(program, Round::after_rows);
  drop_unused(program);
  finish_temporaries(program);
  narrow_integers(program);
  if (may_reorder) reduce_in_products(program);
  drop_unused(program);
  fuse_prologues(program);
  drop_unused(program);
  place_temporaries(program);
}

void schedule_apart(Program& program) {
  drop_unused(program);
  place_temporaries(program);
}

}  // namespace kiln
