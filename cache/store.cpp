#include "cache/store.hpp"

#include <nlohmann/json.hpp>

#include "cache/files.hpp"
#include "cache/hash.hpp"

namespace kiln::cache {
namespace {

using nlohmann::json;

constexpr int kFormatVersion = 1;

// An empty object for a file that is missing or damaged.
json read_object(const std::filesystem::path& path) {
  // Copying a value recurses, so whatever lies deeper than the format goes is dropped.
  const auto is_shallow = [](int depth, json::parse_event_t, const json&) { return depth < 8; };
  json parsed = json::parse(read_file(path).value_or(""), is_shallow, false);
  return parsed.is_object() ? std::move(parsed) : json::object();
}

json describe(const Record& record) {
  json description = {{"key", record.key},       {"variant", record.variant},
                      {"labels", record.labels}, {"figures", record.figures},
                      {"source", record.source}, {"bytes", record.object.size()}};
  description["checksum"] = digest({description.dump(), record.object});
  return description;
}

}  // namespace

Store::~Store() {
  try {
    if (has_saved_) update_index();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The next writer adds what the index lacks.
  }
}

std::filesystem::path Store::records() const { return folder_ / ("v" + std::to_string(kFormatVersion)); }

std::vector<std::string> Store::keys() const {
  auto names = list_folder(records());
  std::erase_if(names, [](const std::string& name) { return !is_digest(name); });
  return names;
}

std::vector<std::string> Store::variants(const std::string& key) const {
  std::vector<std::string> variants;
  for (const std::filesystem::path name : list_folder(records() / key)) {
    if (name.extension() == ".json") variants.push_back(name.stem());
  }
  return variants;
}

std::optional<Record> Store::load(const std::string& key, const std::string& variant) const {
  const json description = read_object(records() / key / (variant + ".json"));
  Record record = {key, variant, {}, read_file(records() / key / (variant + ".cubin")).value_or(""), {}, {}};
  try {
    description.at("source").get_to(record.source);
    description.at("labels").get_to(record.labels);
    description.at("figures").get_to(record.figures);
    if (describe(record).at("checksum") == description.at("checksum")) return record;
    return std::nullopt;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

void Store::save(const Record& record) {
  const std::filesystem::path folder = records() / record.key;
  std::filesystem::create_directories(folder);
  // The description comes last, since it is what makes the record visible.
  replace_file(folder / (record.variant + ".cubin"), record.object);
  replace_file(folder / (record.variant + ".json"), describe(record).dump(1) + "\n");
  has_saved_ = true;
}

void Store::update_index() const {
  // Another process may rename an older index over this one. Each writer therefore looks again afterwards,
  // and the last of them leaves it complete.
  constexpr int kMostRounds = 8;
  for (int round = 0; round < kMostRounds; ++round) {
    const json old_index = read_object(folder_ / "index.json");
    const json version = old_index.value("version", json());
    if (version.is_number() && version > kFormatVersion) return;

    json index = {{"version", kFormatVersion}, {"entries", json::object()}};
    for (const std::string& key : keys()) {
      for (const std::string& variant : variants(key)) {
        const auto place = json::json_pointer("/entries") / key / variant;
        json entry = old_index.contains(place) ? old_index.at(place) : json();
        if (!entry.contains("checksum")) entry = read_object(records() / key / (variant + ".json"));
        for (const char* field : {"source", "key", "variant"}) entry.erase(field);
        if (entry.contains("checksum")) index["entries"][key][variant] = std::move(entry);
      }
    }
    if (index == old_index) return;
    replace_file(folder_ / "index.json", index.dump(1) + "\n");
  }
}

}  // namespace kiln::cache
