#include "runtime/workload/recorder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <thread>
#include <utility>

#include "base/fail.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln {
namespace {

using namespace std::chrono_literals;

constexpr std::hash<std::string_view> kHash;

// These bound the memory that is kept while the file cannot be written: about 1 MiB and 40 MiB.
constexpr Int kMostPendingBytes = kMostWorkloadBytes / 64;
constexpr std::size_t kMostCounted = 1'000'000;

// A line that also closes the workload is not one.
bool is_recorded_op(std::string_view line) {
  return (line.starts_with(R"({"program":")") || line.starts_with(R"({"define":")")) && line.ends_with('}') &&
         !line.ends_with("}]}");
}

void check(const cache::File& file) {
  if (file.error()) fail(ErrorCode::io, "{}", file.error().message());
}

[[noreturn]] void refuse_contents() {
  fail(ErrorCode::io,
       "it is not a recording as Kiln left it. Name another file; 'kiln prewarm' takes several");
}

}  // namespace

Recorder::Recorder(const cache::Path& path, Warn warn)
    : path_(std::filesystem::absolute(path)), warn_(std::move(warn)) {
  within([&] { return formatted("cannot record to {}", path_.native()); }, [&] { flush(); });
  if (lacks_locks_) {
    warn_(formatted("the file system of {} has no locks, so give each process a recording of its own",
                    path_.native()));
  }
}

Recorder::~Recorder() {
  was_locked_out_ = false;
  if (!pending_.empty()) flush_or_warn(std::unique_lock(mutex_));
  const bool has_lost_count = missing_.size() == kMostCounted;
  // Another process may have written some.
  std::erase_if(missing_, [&](std::size_t hash) { return recorded_.contains(hash); });
  if (missing_.empty()) return;
  warn_(formatted("{}{} calls are missing from {}", has_lost_count ? "at least " : "", missing_.size(),
                  path_.native()));
}

void Recorder::add(Signature call, const SizeRanges& ranges) {
  std::vector<UserCode> user_code = std::exchange(call.user_code, {});
  std::vector<std::string> lines = lines_for({op_of(call, ranges), {}, std::move(user_code)});
  std::unique_lock lock(mutex_);
  const std::size_t hash = kHash(lines.back());
  if (recorded_.contains(hash)) return;
  if (missing_.size() < kMostCounted) missing_.insert(hash);
  if (pending_bytes_ > kMostPendingBytes) return;
  // Definitions too, though they were recorded: the file may have been moved away since.
  for (std::string& line : lines) {
    if (!pending_hashes_.insert(kHash(line)).second) continue;
    pending_bytes_ += std::ssize(line);
    pending_.push_back(std::move(line));
  }
  flush_or_warn(std::move(lock));
}

void Recorder::flush_or_warn(std::unique_lock<std::mutex> lock) noexcept {
  try {
    flush();
  } catch (const std::exception& error) {
    if (std::exchange(has_warned_, true)) return;
    lock.unlock();
    warn_(formatted("cannot record to {}: {}", path_.native(), error.what()));
  }
}

void Recorder::flush() {
  // Opened anew, so that a forked process has a lock of its own, and a file that was moved away is replaced.
  cache::File file(path_, O_RDWR | O_CREAT | O_NONBLOCK, DEFFILEMODE);
  if (!S_ISREG(file.status().mode) && !file.error()) fail(ErrorCode::io, "it is not a regular file");
  if (!take_lock(file)) return;
  catch_up(file);

  std::string added(end_ == 0 ? kWorkloadOpening : "");
  bool is_first = recorded_.empty();
  for (const std::string& op : pending_) {
    if (!recorded_.contains(kHash(op))) {
      added.append(std::exchange(is_first, false) ? "\n" : ",\n").append(op);
    }
  }
  added += kWorkloadClosing;
  if (end_ + std::ssize(added) > kMostWorkloadBytes) {
    fail(ErrorCode::limit, "it is as large as a workload may be");
  }
  if (added != kWorkloadClosing || file.status().bytes != end_ + std::ssize(added)) {
    file.replace_from(end_, added);
  }
  // A full disk may have taken a part.
  if (file.error() && end_ > 0) cache::File(path_, O_WRONLY).replace_from(end_, kWorkloadClosing);
  if (!file.error()) catch_up(file);
  file.close();
  check(file);
  for (const std::size_t hash : pending_hashes_) missing_.erase(hash);
  pending_.clear();
  pending_hashes_.clear();
  pending_bytes_ = 0;
}

// Its holder may have been stopped, so the wait is short, and is not repeated until the lock has come again.
bool Recorder::take_lock(cache::File& file) {
  check(file);
  const auto deadline = std::chrono::steady_clock::now() + (was_locked_out_ ? 0ms : 500ms);
  std::error_code error = file.try_to_lock();
  while (error == std::errc::operation_would_block && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(200us);
    error = file.try_to_lock();
  }
  was_locked_out_ = error == std::errc::operation_would_block;
  lacks_locks_ = error && !was_locked_out_;
  return !was_locked_out_;
}

// Notes the ops that have been added, by anyone. What follows the last whole one is the closing, or else a
// write that was cut short.
void Recorder::catch_up(cache::File& file) {
  constexpr std::size_t kRemembered = 256;
  const std::int64_t size = file.status().bytes;
  if (size > kMostWorkloadBytes) refuse_contents();
  std::int64_t start = end_ - std::ssize(last_bytes_);
  std::string text = file.read_from(start, std::max<std::int64_t>(size - start, 0));
  if (!text.starts_with(last_bytes_)) {
    recorded_.clear();
    last_bytes_.clear();
    end_ = start = 0;
    text = file.read_from(0, size);
  }
  check(file);
  if (end_ == 0 && kWorkloadOpening.starts_with(text)) return;
  if (end_ == 0 && !text.starts_with(kWorkloadOpening)) refuse_contents();

  std::size_t at = end_ == 0 ? kWorkloadOpening.size() : last_bytes_.size();
  std::vector<std::size_t> hashes;
  for (std::string_view rest; (rest = std::string_view(text).substr(at)) != kWorkloadClosing;) {
    const std::string_view separator = recorded_.empty() && hashes.empty() ? "\n" : ",\n";
    const std::size_t line_end = rest.find('\n', separator.size());
    // A write that stopped within the old closing leaves the end of that.
    if (rest.size() <= kWorkloadClosing.size()) break;
    if (line_end == std::string_view::npos && rest.starts_with(separator) && !rest.ends_with("]}")) break;
    std::string_view op = rest.substr(separator.size(), line_end - separator.size());
    // The comma of a write that stopped there is followed by the rest of the old closing.
    for (const std::string_view ending : {",", ",]}"}) {
      if (op.ends_with(ending)) op.remove_suffix(ending.size());
    }
    if (line_end == std::string_view::npos || !rest.starts_with(separator) || !is_recorded_op(op)) {
      refuse_contents();
    }
    hashes.push_back(kHash(op));
    at += separator.size() + op.size();
  }
  recorded_.insert(hashes.begin(), hashes.end());
  end_ = start + static_cast<std::int64_t>(at);
  last_bytes_ = text.substr(at - std::min(at, kRemembered), std::min(at, kRemembered));
}

}  // namespace kiln
