#include "cache/store.hpp"

#include <algorithm>
#include <random>

#include "base/fail.hpp"
#include "cache/index.hpp"
#include "cache/lease.hpp"
#include "cache/prune.hpp"

namespace kiln::cache {
namespace {

void mend_index(const Folder& folder) {
  const Index::State state = read_index(folder).state;
  if (state == Index::State::intact || state == Index::State::newer) return;
  // A read-only folder throws here, before every entry is read for nothing.
  folder.now();
  update_index(folder, folder.survey());
}

}  // namespace

Store::Store(const Places& places, Purpose purpose, Listener listener)
    : folder_(places.folder),
      layers_(places.layers.begin(), places.layers.end()),
      limit_(places.limit),
      purpose_(purpose),
      listener_(std::move(listener)) {
  // From a random start, processes that each store little and never close prune as often as one would.
  std::random_device random;
  bytes_until_prune_ = std::uniform_int_distribution<std::int64_t>(0, slack())(random);

  for (const Folder& layer : layers_) {
    try {
      if (!layer.is_cache()) {
        listener_.warn(formatted("there is no cache in the layer {}", layer.root().native()));
      }
    } catch (const std::system_error& error) {
      listener_.warn(
          formatted("cannot read the layer {}: {}", layer.root().native(), error.code().message()));
    }
  }
}

const Folder& Store::needed_folder() const {
  if (!folder_) fail(ErrorCode::io, "{}", kNoFolder);
  return *folder_;
}

std::string Store::paths() const {
  std::vector<std::string> paths;
  if (folder_) paths.push_back(folder_->root());
  for (const Bundle& bundle : bundles_) paths.push_back(bundle.name);
  for (const Folder& layer : layers_) paths.push_back(layer.root());
  return paths.empty() ? "any folder" : joined(paths, " or ");
}

Reading Store::find(const std::string& key, Variants variants, Purpose purpose) {
  Reading found;
  const auto look_in = [&](const Folder& folder, Touch touch) {
    for (Id id = {key, variants.newest}; id.variant >= variants.oldest && !found.entry; --id.variant) {
      Reading reading = folder.read(id, touch);
      if (reading.entry || !reading.problem().empty()) found = std::move(reading);
    }
  };
  if (folder_) look_in(*folder_, Touch::yes);
  if (found.entry) {
    has_read_ = true;
    if (purpose == Purpose::prewarming) mark(found.entry->id);
  }
  const bool is_in_folder = found.entry.has_value();
  for (const Bundle& bundle : bundles_) {
    for (Id id = {key, variants.newest}; id.variant >= variants.oldest && !found.entry; --id.variant) {
      if (const Entry* entry = bundle.find(id)) found = {*entry};
    }
  }
  for (const Folder& layer : layers_) look_in(layer, Touch::no);
  // The folder may be shipped without the layers.
  if (found.entry && !is_in_folder && purpose == Purpose::prewarming) store(*found.entry);
  return found;
}

void Store::for_each_folder(const std::function<void(const Folder&)>& visit) const {
  const auto try_folder = [&](const Folder& folder) {
    try {
      visit(folder);
    } catch (const std::exception& error) {
      listener_.note(formatted("cannot list {}: {}", folder.root().native(), error.what()));
    }
  };
  if (folder_) try_folder(*folder_);
  std::ranges::for_each(layers_, try_folder);
}

std::map<Id, Description> Store::list(std::string_view text) const {
  std::map<Id, Description> listed;
  const auto add = [&](const Id& id, const std::string& described) {
    if (id.is_tuning() || described.find(text) == std::string::npos) return;
    listed.try_emplace(id, Description::from_json(described));
  };
  for_each_folder([&](const Folder& folder) {
    const Index index = read_index(folder);
    for (const Id& id : folder.ids()) {
      if (const std::string* line = find_line(index, id)) {
        add(id, *line);
      } else if (const auto entry = folder.read(id).entry) {
        add(id, entry->description);
      }
    }
  });
  for (const Bundle& bundle : bundles_) {
    for (const Entry& entry : bundle.entries) add(entry.id, entry.description);
  }
  return listed;
}

std::vector<Entry> Store::tunings() const {
  std::vector<Entry> tunings = tunings_in(bundles_);
  for_each_folder([&](const Folder& folder) {
    for (const Id& id : folder.ids()) {
      if (!id.is_tuning()) continue;
      if (auto entry = tuning_of(id.key, folder.read(id))) tunings.push_back(std::move(*entry));
    }
  });
  return tunings;
}

std::optional<Entry> Store::find_tuning(const std::string& key) {
  for (const Bundle& bundle : bundles_) {
    if (const Entry* entry = bundle.find({key, kTuningVariant})) return *entry;
  }
  return tuning_of(key, find(key, {kTuningVariant, kTuningVariant}));
}

// Unlike a kernel, it does not mend itself, and results may change without it.
std::optional<Entry> Store::tuning_of(const std::string& key, Reading reading) const {
  if (!reading.damage.empty()) {
    listener_.warn(
        formatted("the tuning {} {}, and is ignored. Run 'kiln tune' again.", key, reading.damage));
  }
  return std::move(reading.entry);
}

Entry Store::obtain(const std::string& key, Variants variants, const std::function<Entry()>& build,
                    const std::function<bool(const Entry&)>& is_outdated) {
  Reading found;
  const auto look = [&] {
    found = find(key, variants, purpose_);
    if (found.entry && is_outdated && is_outdated(*found.entry)) found.entry.reset();
    return found.entry.has_value();
  };
  if (look()) return std::move(*found.entry);
  if (!found.problem().empty()) listener_.note(formatted("the entry {} {}", key, found.problem()));

  std::optional<Lease> lease;
  // Nobody should wait for an entry that is unlikely to come.
  if (folder_ && !is_failing_) lease.emplace(*folder_, key, look);
  if (found.entry) return std::move(*found.entry);
  Entry entry = build();
  store(entry);
  return entry;
}

bool Store::keep(const Entry& entry) {
  if (!folder_) return false;
  mark(entry.id);
  if (!folder_->read(entry.id, Touch::yes).entry) store(entry);
  return folder_->read(entry.id).entry.has_value();
}

void Store::store(const Entry& entry) {
  if (!folder_) return warn_of_writing(kNoFolder);
  // First, or a prune in between would take the entry before older prewarmed ones.
  if (purpose_ == Purpose::prewarming) mark(entry.id);
  try {
    bytes_until_prune_ -= folder_->write(entry);
    has_written_ = true;
    is_failing_ = false;
  } catch (const std::system_error& error) {
    is_failing_ = true;
    warn_of_writing(error.what());
  }
}

void Store::mark(const Id& id) {
  try {
    folder_->mark_prewarmed(id);
    has_written_ = true;
  } catch (const std::system_error& error) {
    listener_.note(formatted("cannot mark an entry as prewarmed: {}", error.what()));
  }
}

void Store::prune_if_due() {
  std::int64_t left = bytes_until_prune_;
  // Of the threads that find it due, one prunes.
  while (left < 0) {
    if (bytes_until_prune_.compare_exchange_weak(left, slack())) {
      prune();
      return;
    }
  }
}

std::optional<Survey> Store::prune() {
  try {
    Removal removal = cache::prune(*folder_, {limit_, slack()});
    if (!removal.failures.empty()) warn_once("cannot remove " + removal.failures.front());
    if (removal.entries == 0) return std::move(removal.left);
    listener_.note(formatted("evicted {} of the cache's entries", removal.entries));
    if (purpose_ == Purpose::serving &&
        std::ranges::all_of(removal.left.entries, &Survey::Stored::is_prewarmed)) {
      warn_once(
          formatted("the cache in {} has no room for new kernels. Raise KILN_CACHE_LIMIT, or evict old "
                    "prewarmed ones with 'kiln cache prune --older-than DAYS'.",
                    folder_->root().native()));
    }
    return std::move(removal.left);
  } catch (const std::exception& error) {
    warn_once(formatted("cannot prune the cache ({})", error.what()));
    return std::nullopt;
  }
}

void Store::close() noexcept {
  const bool has_read = has_read_.exchange(false);
  try {
    if (has_written_.exchange(false)) {
      if (auto left = prune(); left && folder_->is_cache()) update_index(*folder_, std::move(*left));
    } else if (has_read) {
      mend_index(*folder_);
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // No result depends on the index, and the next process tries again.
  }
}

void Store::close_after_others() noexcept {
  std::error_code error;
  if (folder_ && std::filesystem::is_directory(folder_->root(), error)) has_written_ = true;
  close();
}

void Store::warn_of_writing(std::string_view cause) {
  warn_once(
      formatted("cannot write to the cache ({}). Calls still work, but later processes may have to "
                "compile again.",
                cause));
}

void Store::warn_once(const std::string& warning) {
  if (!has_warned_.exchange(true)) listener_.warn(warning);
}

}  // namespace kiln::cache
