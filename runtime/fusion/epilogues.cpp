#include "runtime/fusion/fusion.hpp"

namespace kiln {
namespace {

// The consumer as the producer's epilogue, if it reads each result just once, and where it was written.
std::optional<Step> fused(const Step& producer, const Store& results, const Step& consumer) {
  const Dims& shape = results.target.layout.shape;
  const auto is_result = [&](const View& view) { return view.buffer == results.target.buffer; };
  const auto aligned = [&](const View& view) { return reshaped(view, consumer.shape(), shape); };
  const auto is_misread = [&](const View& view) {
    if (view.lookup) return std::ranges::any_of(with_indices({view}), is_result);
    return is_result(view) && squeeze(aligned(view).layout) != squeeze(results.target.layout);
  };
  if (!can_take_shape(consumer, shape) || std::ranges::any_of(views_of(consumer), is_misread) ||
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
  if (!fits_one_kernel(step, shape)) return std::nullopt;
  step.anchor = producer.anchor;
  return step;
}

// The consumer, with its axes in the order of the results. Nothing if that moves its last axis, since an
// epilogue's stores would then not coalesce.
std::optional<Step> in_order_of(const Store& results, Step consumer) {
  const Dims shape = consumer.shape();
  const std::vector<View> views = views_of(consumer);
  const View& read = *std::ranges::find(views, results.target.buffer, &View::buffer);
  if (read.lookup || shape.empty()) return std::nullopt;
  const Dims order = memory_order(broadcast_to(read.layout, shape));
  if (order.back() != std::ssize(shape) - 1) return std::nullopt;
  const auto permuted = [&](const View& view) {
    return relaid(broadcast_to(view, shape), [&](const Layout& layout) { return permute(layout, order); });
  };
  for (Store& store : consumer.stores) {
    store.value = replace_loads(store.value, [&](const View& view) { return load_node(permuted(view)); });
    store.target = permuted(store.target);
  }
  return consumer;
}

bool is_bare_result(const Program& program, const Store& store) {
  const Buffer& buffer = program.buffers[store.target.buffer];
  return store.value->form == Node::Form::result && store.value->type == buffer.dtype &&
         buffer.role == Buffer::Role::temporary && !store.target.lookup &&
         store.target.layout == buffer.layout;
}

// Moves step `from` into step `to`, the one reader of the result that it stores in `buffer`. The stores of
// its other results go along.
bool move_into_reader(Program& program, std::size_t from, int buffer, std::size_t to) {
  Step& producer = program.steps[from];
  Step& consumer = program.steps[to];
  if (!consumer.is_pointwise() || !can_move(program, from, to)) return false;
  const auto is_fused = [&](const Store& store) { return store.target.buffer == buffer; };
  Step others = {Pointwise(), producer.stores};
  std::erase_if(others.stores, is_fused);
  for (std::size_t i = from + 1; i <= to && !others.stores.empty(); ++i) {
    if (!commute(program, others, program.steps[i])) return false;
  }
  const Store& results = *std::ranges::find_if(producer.stores, is_fused);
  std::optional<Step> step = fused(producer, results, consumer);
  if (const auto permuted = step ? std::nullopt : in_order_of(results, consumer)) {
    step = fused(producer, results, *permuted);
  }
  if (!step) return false;
  others.stores.insert(others.stores.begin() + (&results - producer.stores.data()), step->stores.begin(),
                       step->stores.end());
  step->stores = std::move(others.stores);
  consumer = std::move(*step);
  producer.stores.clear();
  return true;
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
  return step.stores.size() == 1 && is_bare_result(program, step.stores.front());
}

bool can_move(const Program& program, const std::vector<View>& inputs, std::size_t from, std::size_t to) {
  if (to - from > kFarthestMove) return false;
  for (std::size_t i = from + 1; i <= to; ++i) {
    for (const Store& store : program.steps[i].stores) {
      const auto is_overwritten = [&](const View& input) { return program.may_overlap(input, store.target); };
      if (std::ranges::any_of(inputs, is_overwritten)) return false;
    }
  }
  return true;
}

void fuse_epilogues(Program& program, Round round) {
  if (program.steps.size() < 2) return;
  const Uses uses(program);
  // From the back, so that a step never moves past an anchor that reads it.
  for (std::size_t i = program.steps.size(); i-- > 0;) {
    const Step& producer = program.steps[i];
    // Once row programs are formed, several stores are those of steps that were merged.
    const bool is_merged = round == Round::after_rows && producer.stores.size() > 1;
    if (producer.traits().epilogue != round || is_merged) continue;
    std::map<std::size_t, int> buffers_by_reader;
    for (const Store& store : producer.stores) {
      const std::optional<std::size_t> reader = uses.only_reader(program, store.target.buffer);
      if (reader && is_bare_result(program, store)) buffers_by_reader.emplace(*reader, store.target.buffer);
    }
    std::size_t place = i;
    for (const auto& [reader, buffer] : buffers_by_reader) {
      if (move_into_reader(program, place, buffer, reader)) place = reader;
    }
  }
}

}  // namespace kiln
