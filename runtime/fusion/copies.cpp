// A temporary that is written in parts, and then only copied, might as well be written where the copy goes.
#include <map>
#include <span>

#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// The temporary of which the store is a whole copy, to a target that lies in the same order.
std::optional<int> copied_temporary(const Program& program, const Store& store) {
  if (store.value->form != Node::Form::load) return std::nullopt;
  const View& source = store.value->view;
  const View& target = store.target;
  if (source.buffer < 0 || source.lookup || target.lookup || source.dtype != target.dtype) {
    return std::nullopt;
  }
  const Buffer& buffer = program.buffers[source.buffer];
  const bool is_whole = squeeze(broadcast_to(source.layout, target.layout.shape)) == squeeze(buffer.layout);
  return buffer.role == Buffer::Role::temporary && buffer.windows.empty() && is_whole &&
                 is_contiguous(target.layout)
             ? std::optional(source.buffer)
             : std::nullopt;
}

Step redirected(Step step, int temporary, const View& target) {
  for (Store& store : step.stores) {
    View& part = store.target;
    if (part.buffer != temporary) continue;
    part.buffer = target.buffer;
    part.layout.offset += target.layout.offset;
    if (part.lookup) part.lookup->table.offset += target.layout.offset;
  }
  return step;
}

}  // namespace

void skip_copies(Program& program, const StepTest& can_hold_rows) {
  std::map<int, int> readers;
  for (const Step& step : program.steps) {
    for (const View& view : views_of(step)) ++readers[view.buffer];
  }
  std::map<int, Int> first_writers;
  for (Int i = 0; i < std::ssize(program.steps); ++i) {
    Step& step = program.steps[i];
    for (const Store& store : step.stores) first_writers.try_emplace(store.target.buffer, i);
    if (!step.is_pointwise() || step.stores.size() != 1) continue;
    const std::optional<int> temporary = copied_temporary(program, step.stores.front());
    if (!temporary || readers[*temporary] != 1) continue;

    const View target = step.stores.front().target;
    const Int first = first_writers.at(*temporary);
    const std::span earlier(program.steps.begin() + first, program.steps.begin() + i);
    const auto is_in_the_way = [&](const Step& other) {
      // A target that is not aligned narrows the chunks, which then take more room on the chip.
      return program.touches(other, target) || (std::holds_alternative<RowProgram>(other.anchor) &&
                                                !can_hold_rows(redirected(other, *temporary, target)));
    };
    if (earlier.size() > kFarthestMove || std::ranges::any_of(earlier, is_in_the_way)) continue;
    for (Step& writer : earlier) writer = redirected(std::move(writer), *temporary, target);
    first_writers[target.buffer] = std::min(first_writers[target.buffer], first);
    step.stores.clear();
  }
}

}  // namespace kiln
