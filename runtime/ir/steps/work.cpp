#include "runtime/ir/steps/work.hpp"

#include "runtime/core/dtype.hpp"

namespace kiln {
namespace {

// The bytes that are read of each buffer, and those that are written.
class Traffic {
 public:
  explicit Traffic(const Program& program) : program_(program) {}

  void add(const Step& step) {
    const Effort effort = step.effort();
    for (const View& view : views_of(step)) {
      const bool is_partly_read = effort.share_read < 1 && std::ranges::count(effort.partly_read, view) > 0;
      add(view, false, is_partly_read ? effort.share_read : 1);
    }
    for (const Store& store : step.stores) add(store.target, true, 1);
  }

  double bytes(bool counts_temporaries) const {
    double total = 0;
    for (const auto& [use, span] : spans_) {
      const auto& [buffer, is_written] = use;
      const Buffer::Role role = program_.buffers[program_.base_of(buffer)].role;
      if (counts_temporaries || role == Buffer::Role::argument ||
          (role == Buffer::Role::output && is_written)) {
        total += span.bytes;
      }
    }
    return total;
  }

 private:
  struct Span {
    Extent elements;
    double bytes = 0;
  };

  // Views of one buffer may share elements, as x[1:] and x[:-1] do.
  void add(const View& view, bool is_written, double share) {
    if (view.buffer == kPositions) return;
    const Buffer& buffer = program_.buffers[view.buffer];
    const Extent extent = extent_of(view.lookup ? view.lookup->table : view.layout);
    auto& [elements, bytes] = spans_.try_emplace({view.buffer, is_written}, Span{extent}).first->second;
    elements = {std::min(elements.begin, extent.begin), std::max(elements.end, extent.end)};
    const Int most = std::min(distinct_bytes({view.buffer, buffer.dtype, buffer.layout}),
                              (elements.end - elements.begin) * size_of(buffer.dtype));
    bytes = std::min(bytes + (share * static_cast<double>(distinct_bytes(view))), static_cast<double>(most));
  }

  const Program& program_;
  std::map<std::pair<int, bool>, Span> spans_;
};

Unit ordinary_unit_of(const Step& step) {
  const auto is_double = [](const Node* node) {
    return !node->is_passed() && node->form != Node::Form::constant &&
           (node->type == f64 || node->type == c128);
  };
  return std::ranges::any_of(nodes_of(roots_of(step)), is_double) ? Unit::double_cores : Unit::single_cores;
}

}  // namespace

Work work_of(const Program& program, const Step& step) {
  Traffic traffic(program);
  traffic.add(step);
  const Effort effort = step.effort();
  return {traffic.bytes(true), effort.operations, effort.tensor_unit.value_or(ordinary_unit_of(step))};
}

double essential_bytes(const Program& program) {
  Traffic traffic(program);
  for (const Step& step : program.steps) traffic.add(step);
  return traffic.bytes(false);
}

}  // namespace kiln
