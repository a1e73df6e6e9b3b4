#include <map>

#include "runtime/core/fail.hpp"
#include "runtime/language/program.hpp"

namespace kiln {
namespace {

bool is_temporary(const Program& program, int buffer) {
  return program.buffers[buffer].role == Buffer::Role::temporary;
}

bool is_elementwise(const Step& step) { return std::holds_alternative<std::monostate>(step.anchor); }

void drop_unused_steps(Program& program) {
  std::set<int> read;
  std::vector<Step> kept;
  for (auto step = program.steps.rbegin(); step != program.steps.rend(); ++step) {
    const bool is_used = !is_temporary(program, step->output.buffer) || read.contains(step->output.buffer);
    const Dims& shape = step->output.layout.shape;
    // A pack with nothing to write still has lengths to check.
    const bool has_lengths = std::holds_alternative<Pack>(step->anchor) && shape[0] > 0;
    if (element_count(shape) == 0 ? !has_lengths : !is_used) continue;
    for (const View& view : views_of(*step)) read.insert(view.buffer);
    kept.push_back(std::move(*step));
  }
  program.steps.assign(kept.rbegin(), kept.rend());
}

// The consumer as the producer's epilogue, if it reads each result just once, and where it was written.
std::optional<Step> fused(const Step& producer, const Step& consumer) {
  const Layout& results = producer.output.layout;
  const Dims& shape = consumer.output.layout.shape;
  for (const View& view : views_of(consumer.formula)) {
    if (view.buffer == producer.output.buffer &&
        squeeze(broadcast_to(view.layout, shape)) != squeeze(results)) {
      return std::nullopt;
    }
  }
  // The two shapes differ only by axes of extent 1, so every view can be reshaped.
  const auto aligned_with_results = [&](View view) {
    view.layout = reshape(broadcast_to(view.layout, shape), results.shape).value();
    return view;
  };
  const NodePtr formula = replace_loads(consumer.formula, [&](const View& view) {
    return view.buffer == producer.output.buffer ? producer.formula : load_node(aligned_with_results(view));
  });
  if (!fits_one_kernel(formula, results.shape)) return std::nullopt;
  return Step{producer.anchor, formula, aligned_with_results(consumer.output), producer.text};
}

// An anchor that moves to its consumer must find its inputs unchanged, by that step's own stores too.
bool can_move(const Program& program, std::size_t from, std::size_t to) {
  const auto inputs = views_of(program.steps[from].anchor);
  for (std::size_t i = from + 1; i <= to; ++i) {
    const auto is_overwritten = [&](const View& input) {
      return program.may_overlap(input, program.steps[i].output);
    };
    if (std::ranges::any_of(inputs, is_overwritten)) return false;
  }
  return true;
}

void fuse_epilogues(Program& program) {
  std::map<int, std::set<std::size_t>> readers;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    for (const View& view : views_of(program.steps[i])) readers[view.buffer].insert(i);
  }
  // From the back, so that a step never moves past an anchor that reads it.
  for (std::size_t i = program.steps.size(); i-- > 0;) {
    const Step& producer = program.steps[i];
    const auto& consumers = readers[producer.output.buffer];
    if (is_elementwise(producer) || consumers.size() != 1) continue;
    const std::size_t consumer = *consumers.begin();
    if (!is_elementwise(program.steps[consumer]) || !can_move(program, i, consumer)) continue;
    if (auto step = fused(producer, program.steps[consumer])) program.steps[consumer] = std::move(*step);
  }
}

// First fit. A temporary's place is free again after the last step that touches it.
void place_temporaries(Program& program) {
  constexpr Int kAlignment = 256;
  constexpr Int kMostBytes = Int{1} << 61;
  std::map<int, std::size_t> last_use;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    for (const View& view : views_of(program.steps[i])) last_use[view.buffer] = i;
  }
  struct Place {
    Extent bytes;
    int buffer;
  };
  std::vector<Place> taken;
  std::set<int> placed;
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    const int index = program.steps[i].output.buffer;
    if (!is_temporary(program, index) || !placed.insert(index).second) continue;
    std::erase_if(taken, [&](const Place& place) { return last_use[place.buffer] < i; });
    Buffer& buffer = program.buffers[index];
    const Int size = round_up(element_count(buffer.layout.shape) * size_of(buffer.dtype), kAlignment);
    Int begin = 0;
    auto next = taken.begin();
    for (; next != taken.end() && next->bytes.begin < begin + size; ++next) begin = next->bytes.end;
    if (begin + size > kMostBytes) {
      fail(ErrorCode::limit, "the program's temporaries need more than 2^61 bytes");
    }
    taken.insert(next, {{begin, begin + size}, index});
    buffer.workspace_offset = begin;
    program.workspace_bytes = std::max(program.workspace_bytes, begin + size);
  }
}

}  // namespace

void schedule(Program& program) {
  drop_unused_steps(program);
  fuse_epilogues(program);
  drop_unused_steps(program);
  place_temporaries(program);
}

}  // namespace kiln
