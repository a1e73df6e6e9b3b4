#pragma once

#include <functional>
#include <mutex>
#include <unordered_set>

#include "cache/files.hpp"
#include "kiln/signature.hpp"
#include "kiln/size_range.hpp"

namespace kiln {

/// Adds distinct calls to a workload file, which threads and processes may share. Each is one write that
/// leaves the file valid, so a process may die at any time.
class Recorder {
 public:
  using Warn = std::function<void(const std::string&)>;

  /// Throws if the file cannot be written, or holds anything but a recording.
  Recorder(const cache::Path& path, Warn warn);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// It warns once in place of throwing. What it cannot write now, it tries again with the next call.
  void add(Signature call, const SizeRanges& ranges = {});

 private:
  void flush_or_warn(std::unique_lock<std::mutex> lock) noexcept;
  void flush();
  bool take_lock(cache::File& file);
  void catch_up(cache::File& file);

  const cache::Path path_;
  const Warn warn_;

  std::mutex mutex_;
  std::vector<std::string> pending_;
  std::unordered_set<std::size_t> pending_hashes_;
  std::int64_t pending_bytes_ = 0;

  /// The hashes of the calls that are not written: the pending ones, and those for which there was no room.
  std::unordered_set<std::size_t> missing_;

  /// The file as last seen: its ops' hashes, where the last of them ends, and the text just before there.
  std::unordered_set<std::size_t> recorded_;
  std::int64_t end_ = 0;
  std::string last_bytes_;

  bool lacks_locks_ = false;
  bool was_locked_out_ = false;
  bool has_warned_ = false;
};

}  // namespace kiln
