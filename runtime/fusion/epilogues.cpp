#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// The consumer as the producer's epilogue, if it reads each result just once, and where it was written.
std::optional<Step> fused(const Step& producer, const Step& consumer) {
  const Store& results = producer.stores.front();
  const auto is_result = [&](const View& view) { return view.buffer == results.target.buffer; };
  const auto aligned = [&](const View& view) { return reshaped(view, consumer.shape(), producer.shape()); };
  const auto is_misread = [&](const View& view) {
    if (view.lookup) return std::ranges::any_of(with_indices({view}), is_result);
    return is_result(view) && squeeze(aligned(view).layout) != squeeze(results.target.layout);
  };
  if (!can_take_shape(consumer, producer.shape()) || std::ranges::any_of(views_of(consumer), is_misread) ||
      std::ranges::any_of(consumer.stores, is_misread, &Store::target)) {
    return std::nullopt;
  }
  Step step = {{}, {}, producer.text};
  for (const Store& store : consumer.stores) {
    const NodePtr value = replace_loads(store.value, [&](const View& view) {
      return is_result(view) ? results.value : load_node(aligned(view));
    });
    step.stores.push_back({value, aligned(store.target)});
  }
  if (!fits_one_kernel(step, producer.shape())) return std::nullopt;
  step.anchor = producer.anchor;
  return step;
}

}  // namespace

Uses::Uses(const Program& program) {
  for (std::size_t i = 0; i < program.steps.size(); ++i) {
    for (const View& view : views_of(program.steps[i])) readers[view.buffer].insert(i);
    for (const Store& store : program.steps[i].stores) writers[store.target.buffer].push_back(i);
  }
}

bool Uses::is_written_once(const Program& program, int buffer) const {
  return buffer >= 0 && program.buffers[buffer].role == Buffer::Role::temporary &&
         program.buffers[buffer].windows.empty() && writers.contains(buffer) &&
         writers.at(buffer).size() == 1;
}

std::optional<std::size_t> Uses::only_reader(const Program& program, int buffer) const {
  const bool has_one =
      is_written_once(program, buffer) && readers.contains(buffer) && readers.at(buffer).size() == 1;
  return has_one ? std::optional(*readers.at(buffer).begin()) : std::nullopt;
}

bool stores_bare_result(const Program& program, const Step& step) {
  if (step.stores.size() != 1) return false;
  const Store& store = step.stores.front();
  const Buffer& buffer = program.buffers[store.target.buffer];
  return store.value->form == Node::Form::result && store.value->type == buffer.dtype &&
         buffer.role == Buffer::Role::temporary && !store.target.lookup &&
         store.target.layout == buffer.layout;
}

bool can_move(const Program& program, std::size_t from, std::size_t to) {
  if (to - from > kFarthestMove) return false;
  const auto inputs = views_of(program.steps[from].anchor);
  for (std::size_t i = from + 1; i <= to; ++i) {
    for (const Store& store : program.steps[i].stores) {
      const auto is_overwritten = [&](const View& input) { return program.may_overlap(input, store.target); };
      if (std::ranges::any_of(inputs, is_overwritten)) return false;
    }
  }
  return true;
}

void fuse_epilogues(Program& program, Traits::Epilogue when) {
  if (program.steps.size() < 2) return;
  const Uses uses(program);
  // From the back, so that a step never moves past an anchor that reads it.
  for (std::size_t i = program.steps.size(); i-- > 0;) {
    const Step& producer = program.steps[i];
    if (producer.traits().epilogue != when || !stores_bare_result(program, producer)) continue;
    const std::optional<std::size_t> reader =
        uses.only_reader(program, producer.stores.front().target.buffer);
    if (!reader) continue;
    const std::size_t consumer = *reader;
    if (!program.steps[consumer].is_pointwise() || !can_move(program, i, consumer)) continue;
    if (auto step = fused(producer, program.steps[consumer])) program.steps[consumer] = std::move(*step);
  }
}

}  // namespace kiln
