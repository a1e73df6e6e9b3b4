#include "tools/cli/work.hpp"

#include <numeric>

#include "runtime/core/dtype.hpp"

namespace kiln::cli {
namespace {

double elements_in(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0,
                         [](double count, Int extent) { return count * static_cast<double>(extent); });
}

// Of a padded batch, only the rows are read; of the rows, only those that fit; and no matrix of an empty
// segment.
double share_read(const Step& step, const View& view) {
  const auto share = [](double used, double all) { return used < all ? used / all : 1; };
  const Segments* segments = segments_of(step.anchor);
  if (segments == nullptr || view.buffer == segments->bounds.buffer) return 1;
  const auto rows = static_cast<double>(segments->rows);
  const auto is_under = [&](const NodePtr& source) { return std::ranges::count(views_of(source), view) > 0; };
  if (const auto* unpack = std::get_if<Unpack>(&step.anchor); unpack != nullptr && is_under(unpack->source)) {
    return share(rows, elements_in({unpack->shape[0], unpack->shape[1]}));
  }
  if (const auto* pack = std::get_if<Pack>(&step.anchor); pack != nullptr && is_under(pack->source)) {
    return share(elements_in({step.shape()[0], step.shape()[1]}), rows);
  }
  const auto* product = std::get_if<Product>(&step.anchor);
  return product != nullptr && view == product->b ? share(rows, static_cast<double>(segments->count)) : 1;
}

// The bytes that are read of each buffer, and those that are written.
class Traffic {
 public:
  explicit Traffic(const Program& program) : program_(program) {}

  void add(const Step& step) {
    for (const View& view : views_of(step)) add(view, false, share_read(step, view));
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

double calls_in(const Roots& roots) {
  return static_cast<double>(std::ranges::count(nodes_of(roots), Node::Form::call, &Node::form));
}

double operations_of(const Step& step) {
  if (std::holds_alternative<UserLaunch>(step.anchor)) return 0;
  if (const auto* rows = std::get_if<RowProgram>(&step.anchor)) {
    return (calls_in(roots_of(step)) + static_cast<double>(rows->folds.size())) * elements_in(rows->shape);
  }
  Roots finishing;
  for (const Store& store : step.stores) {
    if (!store.is_of_rows) finishing.push_back(store.value);
  }
  const double results = elements_in(step.shape());
  const double per_term = calls_in(roots_of(step)) - calls_in(finishing);
  double anchored = per_term * results;
  if (const auto* reduction = std::get_if<Reduction>(&step.anchor)) {
    anchored = (per_term + 1) * elements_in(reduction->shape);
  } else if (const auto* by_segments = std::get_if<SegmentReduction>(&step.anchor)) {
    anchored = (per_term + 1) * elements_in(by_segments->shape);
  } else if (const auto* product = std::get_if<Product>(&step.anchor)) {
    anchored = (kind_of(product->a.dtype) == Kind::complex ? 8 : 2) * results *
               static_cast<double>(product->a.layout.shape.back());
  }
  return anchored + (calls_in(finishing) * results);
}

Unit unit_of(const Step& step) {
  if (const auto* product = std::get_if<Product>(&step.anchor)) {
    if (is_half(product->a.dtype)) return Unit::tensor_half;
    if (is_fp8(product->a.dtype)) return Unit::tensor_fp8;
    if (product->precision == Precision::tf32) return Unit::tensor_tf32;
    if (product->precision == Precision::split) return Unit::tensor_split;
  }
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
  return {traffic.bytes(true), operations_of(step), unit_of(step)};
}

double essential_bytes(const Program& program) {
  Traffic traffic(program);
  for (const Step& step : program.steps) traffic.add(step);
  return traffic.bytes(false);
}

}  // namespace kiln::cli
