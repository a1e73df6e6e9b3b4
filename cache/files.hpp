// The few things that the cache asks of a file system, all of which NFS offers too.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::cache {

using Path = std::filesystem::path;

/// By the file system's clock, which need not agree with this machine's.
using FileTime = std::chrono::sys_time<std::chrono::nanoseconds>;

struct Status {
  mode_t mode = 0;
  std::int64_t bytes = 0;
  FileTime modified = {};
};

/// An open file. It keeps its first error, after which it does nothing.
class File {
 public:
  /// `flags` and `mode` are those of open(2).
  File(const Path& path, int flags, mode_t mode = 0);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  std::error_code error() const { return error_; }
  Status status();
  std::string read(std::size_t most_bytes);
  std::string read_from(std::int64_t offset, std::size_t most_bytes);
  void write(std::string_view bytes);

  /// Writes at `offset`, and ends the file after that.
  void replace_from(std::int64_t offset, std::string_view bytes);

  /// Until the file is closed. The error is not kept.
  std::error_code try_to_lock();

  /// Takes the owner, the group and the permissions of the file at `other`, as far as this user may.
  void copy_access(const Path& other) const;

  /// Sets the time of modification to now, if the file system allows it.
  void touch() const;

  /// NFS may report a failed write only here.
  void close();

 private:
  int descriptor_;
  std::error_code error_;
  bool is_locked_ = false;
};

struct Contents {
  std::string bytes;
  std::error_code error;
  FileTime modified;

  /// Not so for a pipe, which would block, or a file that would fill the memory. Neither is read.
  bool is_plausible = false;
};

enum class Touch : bool { no, yes };

Contents read_regular_file(const Path& path, std::int64_t most_bytes, Touch touch = Touch::no);

/// Whether the error says only that nothing has the path.
bool is_absence(std::error_code error);

/// Nothing if nothing has the path. Throws std::system_error, as do the rest.
std::optional<Status> status_of(const Path& path);

/// The names in a folder, in no order. A missing folder has none.
std::vector<std::string> list_folder(const Path& folder);

/// Other processes see the old contents or the new, never a part.
void replace_file(const Path& path, std::string_view contents, mode_t mode = 0666);

/// The same, for a file that the user names. It follows symbolic links, and a file that is there keeps its
/// owner and its permissions.
void overwrite_file(const Path& path, std::string_view contents);

/// Where symbolic links lead from `path`, whether or not a file is there.
Path follow_links(Path path);

/// A name beside `path` that nobody else will choose, for a file that lives for a moment.
Path draft_of(const Path& path);
bool is_draft(std::string_view name);

/// It is no error if the file has gone already.
std::error_code remove_file(const Path& path);

}  // namespace kiln::cache
