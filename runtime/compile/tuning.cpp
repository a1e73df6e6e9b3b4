#include "runtime/compile/tuning.hpp"

#include <ranges>

#include "base/hash.hpp"
#include "runtime/workload/fields.hpp"

namespace kiln {
namespace {

template <class Visit, class AnyTuning>
void for_each_field(AnyTuning& tuning, Visit visit) {
  visit("card", tuning.card);
  visit("object_format", tuning.object_format);
  visit("class", tuning.shape_class);
  visit("winner", tuning.winner);
  visit("microseconds", tuning.microseconds);
  visit("untuned_microseconds", tuning.untuned_microseconds);
  visit("bytes", tuning.bytes);
  visit("operations", tuning.operations);
}

}  // namespace

std::optional<Tuning> tuning_in(const cache::Entry& entry) {
  try {
    const Json fields = Json::parse(entry.object);
    Tuning tuning;
    for_each_field(tuning, [&](const char* name, auto& value) { fields.at(name).get_to(value); });
    return tuning;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

cache::Id tuning_id(const std::string& card, const std::string& shape_class) {
  return {digest({"tuning", card, shape_class}), cache::kTuningVariant};
}

cache::Entry entry_of(const Tuning& tuning, const std::string& name, int arch, const Signature& call) {
  Json fields;
  for_each_field(tuning, [&](const char* field, const auto& value) { fields[field] = value; });
  cache::Description description = {
      .name = name, .arch = target_for(arch).name(), .format = "tuning", .compiler = {}, .figures = {}};
  credit_call(description, call);
  return {tuning_id(tuning.card, tuning.shape_class), one_line(fields), {}, description.to_json()};
}

Winners CachedWinners::of(const std::vector<std::string>& shape_classes, const std::string& card) {
  Winners winners;
  for (const std::string& shape_class : shape_classes) {
    if (const auto winner = look_up(tuning_id(card, shape_class).key)) winners[shape_class] = {*winner};
  }
  return winners;
}

std::optional<std::string> CachedWinners::look_up(const std::string& key) {
  // About 8 MB of them. Only a process that makes ever new programs gets there.
  constexpr std::size_t kMostClasses = 1 << 16;
  std::unique_lock lock(mutex_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  lock.unlock();
  const auto entry = cache_.store().find_tuning(key);
  const auto tuning = entry ? tuning_in(*entry) : std::nullopt;
  if (tuning && cache_.log().takes_notes()) cache_.log().note(formatted("a step has the tuning {}", key));
  lock.lock();
  if (known_.size() == kMostClasses) known_.clear();
  return known_.try_emplace(key, tuning ? std::optional(tuning->winner) : std::nullopt).first->second;
}

Tunings::Tunings(const std::vector<cache::Entry>& entries, std::string_view object_format) {
  for (const cache::Entry& entry : entries) {
    const auto tuning = tuning_in(entry);
    if (!tuning || (!object_format.empty() && tuning->object_format != object_format)) continue;
    known_[tuning->shape_class].try_emplace(tuning->card, *tuning, entry);
  }
}

Winners Tunings::winners(const std::string& card) const {
  Winners winners;
  for (const std::string& shape_class : std::views::keys(known_)) {
    for (const Tuning& tuning : of(shape_class, card)) winners[shape_class].push_back(tuning.winner);
  }
  return winners;
}

std::vector<Tuning> Tunings::of(const std::string& shape_class, const std::string& card) const {
  std::vector<Tuning> tunings;
  if (const auto found = known_.find(shape_class); found != known_.end()) {
    for (const auto& [model, known] : found->second) {
      if (card.empty() || model == card) tunings.push_back(known.first);
    }
  }
  return tunings;
}

std::vector<cache::Entry> Tunings::entries() const {
  const auto shape_classes = std::views::keys(known_);
  return entries_of({shape_classes.begin(), shape_classes.end()});
}

std::vector<cache::Entry> Tunings::entries_of(const std::set<std::string>& shape_classes) const {
  std::vector<cache::Entry> entries;
  for (const std::string& shape_class : shape_classes) {
    for (const auto& [card, known] : known_.at(shape_class)) entries.push_back(known.second);
  }
  return entries;
}

}  // namespace kiln
