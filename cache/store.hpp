// The cache on disk. docs/cache.md describes the format.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace kiln::cache {

/// An object, with what it was built from. A key has one variant for each compiler that has built it.
struct Record {
  std::string key;
  std::string variant;
  std::string source;
  std::string object;

  /// Shown in the index.
  std::map<std::string, std::string> labels;
  std::map<std::string, std::int64_t> figures;
};

/// Any number of threads and processes may share a folder. They need no lock, because records are found by
/// their paths, appear atomically, and carry a checksum.
class Store {
 public:
  explicit Store(std::filesystem::path folder) : folder_(std::move(folder)) {}
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;

  /// Brings the index up to date, if anything was saved.
  ~Store();

  const std::filesystem::path& folder() const { return folder_; }
  std::vector<std::string> keys() const;
  std::vector<std::string> variants(const std::string& key) const;

  /// Nothing if the record is missing or damaged.
  std::optional<Record> load(const std::string& key, const std::string& variant) const;

  /// Replaces any earlier record. Throws std::system_error.
  void save(const Record& record);

 private:
  std::filesystem::path records() const;
  void update_index() const;

  std::filesystem::path folder_;
  std::atomic<bool> has_saved_ = false;
};

}  // namespace kiln::cache
