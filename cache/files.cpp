#include "cache/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <random>
#include <thread>
#include <utility>

#include "base/formatted.hpp"

namespace kiln::cache {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kDraftSuffix = ".kiln-draft";

std::error_code last_error() { return {errno, std::generic_category()}; }
std::error_code error_of(int result) { return result < 0 ? last_error() : std::error_code(); }

Status status_from(const struct stat& facts) {
  constexpr time_t kLatestSecond = time_t{1} << 32;  // Nanoseconds overflow not long after it.
  const std::chrono::seconds seconds(std::clamp<time_t>(facts.st_mtim.tv_sec, 0, kLatestSecond));
  return {facts.st_mode, facts.st_size, FileTime(seconds + std::chrono::nanoseconds(facts.st_mtim.tv_nsec))};
}

// On NFS, a file goes stale when another node replaces it. To open it again finds the new one.
template <class Attempt>
std::error_code with_retries(Attempt attempt) {
  std::error_code error = attempt();
  for (const auto pause : {1ms, 10ms}) {
    const int code = error.value();
    if (code != ESTALE && code != EBUSY && code != EINTR && code != EAGAIN) break;
    std::this_thread::sleep_for(pause);
    error = attempt();
  }
  return error;
}

// A write beyond the limit would end the process with SIGXFSZ.
bool is_beyond_ulimit(std::size_t bytes) {
  rlimit limit = {};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur;
}

// Nothing is synced. What a loss of power tears, a checksum catches.
void replace_by_draft(const Path& path, std::string_view contents, mode_t mode, bool keeps_access) {
  const std::error_code error = with_retries([&] {
    const Path draft = draft_of(path);
    File file(draft, O_WRONLY | O_CREAT | O_EXCL, mode);
    file.write(contents);
    if (keeps_access) file.copy_access(path);
    file.close();
    const std::error_code failure =
        file.error() ? file.error() : error_of(rename(draft.c_str(), path.c_str()));
    if (failure) unlink(draft.c_str());
    return failure;
  });
  if (error) throw std::system_error(error, path);
}

struct FolderCloser {
  void operator()(DIR* folder) const { closedir(folder); }
};

}  // namespace

File::File(const Path& path, int flags, mode_t mode)
    : descriptor_(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode)), error_(error_of(descriptor_)) {}

File::~File() { close(); }

Status File::status() {
  struct stat facts = {};
  if (!error_) error_ = error_of(fstat(descriptor_, &facts));
  return status_from(facts);
}

std::string File::read(std::size_t most_bytes) {
  std::string bytes(most_bytes, '\0');
  std::size_t filled = 0;
  while (!error_ && filled < most_bytes) {
    const ssize_t count = ::read(descriptor_, &bytes[filled], most_bytes - filled);
    if (count == 0) break;
    if (count > 0) filled += count;
    if (count < 0 && errno != EINTR) error_ = last_error();
  }
  bytes.resize(filled);
  return bytes;
}

void File::write(std::string_view bytes) {
  if (!error_ && is_beyond_ulimit(bytes.size())) error_ = std::make_error_code(std::errc::file_too_large);
  while (!error_ && !bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count > 0) bytes.remove_prefix(count);
    if (count == 0) error_ = std::make_error_code(std::errc::io_error);
    if (count < 0 && errno != EINTR) error_ = last_error();
  }
}

std::string File::read_from(std::int64_t offset, std::size_t most_bytes) {
  if (!error_ && lseek(descriptor_, offset, SEEK_SET) < 0) error_ = last_error();
  return read(most_bytes);
}

void File::replace_from(std::int64_t offset, std::string_view bytes) {
  const std::int64_t end = offset + std::ssize(bytes);
  if (!error_ && is_beyond_ulimit(end)) error_ = std::make_error_code(std::errc::file_too_large);
  if (!error_ && lseek(descriptor_, offset, SEEK_SET) < 0) error_ = last_error();
  write(bytes);
  if (!error_) error_ = error_of(ftruncate(descriptor_, end));
}

std::error_code File::try_to_lock() {
  const std::error_code error = error_of(flock(descriptor_, LOCK_EX | LOCK_NB));
  is_locked_ = !error;
  return error;
}

void File::copy_access(const Path& other) const {
  struct stat facts = {};
  if (error_ || stat(other.c_str(), &facts) != 0) return;
  // Only root may give a file away. If the group cannot be kept either, the new one gains no rights.
  const bool has_group = fchown(descriptor_, facts.st_uid, facts.st_gid) == 0 ||
                         fchown(descriptor_, static_cast<uid_t>(-1), facts.st_gid) == 0;
  const mode_t group_rights = has_group ? S_IRWXG : (facts.st_mode & S_IRWXO) << 3;
  fchmod(descriptor_, facts.st_mode & (S_IRWXU | group_rights | S_IRWXO));
}

// With no times given, an NFS server uses its own clock.
void File::touch() const {
  if (!error_) futimens(descriptor_, nullptr);
}

void File::close() {
  // A child that was forked meanwhile would keep the lock.
  if (std::exchange(is_locked_, false)) flock(descriptor_, LOCK_UN);
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0 && !error_) error_ = last_error();
}

Contents read_regular_file(const Path& path, std::int64_t most_bytes, Touch touch) {
  Contents contents;
  contents.error = with_retries([&] {
    File file(path, O_RDONLY | O_NONBLOCK);
    const Status status = file.status();
    contents.modified = status.modified;
    contents.is_plausible = S_ISREG(status.mode) && status.bytes <= most_bytes;
    contents.bytes = file.read(contents.is_plausible ? status.bytes : 0);
    if (touch == Touch::yes) file.touch();
    return file.error();
  });
  return contents;
}

bool is_absence(std::error_code error) { return error.value() == ENOENT; }

std::optional<Status> status_of(const Path& path) {
  struct stat facts = {};
  const std::error_code error = with_retries([&] { return error_of(stat(path.c_str(), &facts)); });
  if (is_absence(error)) return std::nullopt;
  if (error) throw std::system_error(error, path);
  return status_from(facts);
}

std::vector<std::string> list_folder(const Path& folder) {
  std::vector<std::string> names;
  const std::error_code error = with_retries([&] {
    names.clear();
    const std::unique_ptr<DIR, FolderCloser> listing(opendir(folder.c_str()));
    while (listing) {
      errno = 0;
      const dirent* item = readdir(listing.get());
      if (item == nullptr) break;
      const std::string_view name = item->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    return last_error();
  });
  if (error && !is_absence(error)) throw std::system_error(error, folder);
  return names;
}

void replace_file(const Path& path, std::string_view contents, mode_t mode) {
  replace_by_draft(path, contents, mode, /*keeps_access=*/false);
}

void overwrite_file(const Path& path, std::string_view contents) {
  const Path target = follow_links(path);
  const auto old = status_of(target);
  if (old && !S_ISREG(old->mode)) {
    throw std::system_error(EEXIST, std::generic_category(), path.native() + " is not a regular file");
  }
  // The draft is private until it has the old file's group.
  replace_by_draft(target, contents, old ? S_IRUSR | S_IWUSR : DEFFILEMODE, old.has_value());
}

// std::filesystem::weakly_canonical stops at a link whose target is missing.
Path follow_links(Path path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  std::error_code ignored;
  for (int count = 0; std::filesystem::is_symlink(path, ignored); ++count) {
    if (count == kMostLinks) throw std::system_error(ELOOP, std::generic_category(), path);
    path = path.parent_path() / std::filesystem::read_symlink(path);
  }
  return path;
}

// Process ids repeat among the nodes and containers that share a folder.
Path draft_of(const Path& path) {
  std::random_device random;
  return formatted("{}.{:08x}{:08x}{}", path.native(), random(), random(), kDraftSuffix);
}

bool is_draft(std::string_view name) { return name.ends_with(kDraftSuffix); }

std::error_code remove_file(const Path& path) {
  const std::error_code error = with_retries([&] { return error_of(std::remove(path.c_str())); });
  return is_absence(error) ? std::error_code() : error;
}

}  // namespace kiln::cache
