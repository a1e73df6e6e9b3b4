#include "cache/folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "base/formatted.hpp"
#include "base/hash.hpp"

namespace kiln::cache {
namespace {

constexpr std::string_view kMarkSuffix = ".prewarmed";
constexpr std::string_view kLeaseInfix = ".lease";
constexpr std::int64_t kLargestEntry = 64 << 20;

std::optional<Id> id_before(std::string_view suffix, std::string_view name) {
  return name.ends_with(suffix) ? Id::from_name(name.substr(0, name.size() - suffix.size())) : std::nullopt;
}

std::string_view suffix_of(const Id& id) { return id.is_tuning() ? ".tuning" : ".cubin"; }

std::optional<Id> entry_named(std::string_view name) {
  const auto id = Id::from_name(name.substr(0, name.rfind('.')));
  return id ? id_before(suffix_of(*id), name) : std::nullopt;
}

bool is_lease(std::string_view name) {
  const std::size_t number = kDigestSize + kLeaseInfix.size();
  return name.size() > number && is_digest(name.substr(0, kDigestSize)) &&
         name.substr(kDigestSize).starts_with(kLeaseInfix) &&
         name.find_first_not_of("0123456789", number) == std::string_view::npos;
}

// One file that cannot be examined must not hide the others. It passes for empty and ancient.
std::optional<Status> status_or_blank(const Path& path) {
  try {
    return status_of(path);
  } catch (const std::system_error&) {
    return Status();
  }
}

// Missing parents are private to the user.
void make_folder(const Path& path, mode_t mode) {
  if (path.has_parent_path() && !status_of(path.parent_path())) make_folder(path.parent_path(), S_IRWXU);
  if (mkdir(path.c_str(), mode) != 0 && errno != EEXIST) {
    throw std::system_error(errno, std::generic_category(), path);
  }
}

void create_empty_file(const Path& path, mode_t mode) {
  const File file(path, O_WRONLY | O_CREAT | O_EXCL, mode);
  if (file.error() && file.error() != std::errc::file_exists) throw std::system_error(file.error(), path);
}

// The folder may be cleared or removed at any moment, and NFS may deny a rename that it has carried out.
template <class Write>
void write_in(const Folder& folder, Write write) {
  try {
    write(folder.create());
  } catch (const std::system_error& error) {
    if (!is_absence(error.code())) throw;
    write(folder.create());
  }
}

}  // namespace

std::int64_t Survey::entry_bytes() const {
  std::int64_t bytes = 0;
  for (const Stored& entry : entries) bytes += entry.bytes;
  return bytes;
}

Folder::Folder(Path root)
    : root_(std::move(root)), entries_(root_ / formatted("entries-v{}.kiln", kFormatVersion)) {}

Path Folder::entry_path(const Id& id) const { return entries_ / id.name().append(suffix_of(id)); }
Path Folder::mark_path(const Id& id) const { return entries_ / id.name().append(kMarkSuffix); }

Path Folder::lease_path(const std::string& key, int generation) const {
  return entries_ / formatted("{}{}{}", key, kLeaseInfix, generation);
}

bool Folder::is_cache() const {
  return status_of(entries_) ||
         File(index_path(), O_RDONLY | O_NONBLOCK).read(kIndexOpening.size()) == kIndexOpening;
}

bool Folder::has_other_format() const {
  return std::ranges::any_of(list_folder(root_), [&](const std::string& name) {
    return name.starts_with("entries-v") && name.ends_with(".kiln") && name != entries_.filename();
  });
}

// An NFS client remembers that a name was missing until it next opens the folder.
void Folder::refresh() const { const File opened(entries_, O_RDONLY | O_DIRECTORY); }

// What lies within is as open as the folder was when Kiln first wrote to it, but never for all to write.
mode_t Folder::create() const {
  constexpr mode_t kMostOpenFolder = 0775;
  constexpr mode_t kMostOpenFile = 0664;
  if (const auto entries = status_of(entries_)) return entries->mode & kMostOpenFile;
  if (status_of(index_path()).value_or(Status()).bytes > 0 && !is_cache()) {
    throw std::system_error(EEXIST, std::generic_category(), index_path().native() + " is not Kiln's");
  }
  const auto root = status_of(root_);
  const mode_t mode = root ? root->mode : S_IRWXU;
  make_folder(entries_, mode & kMostOpenFolder);
  return mode & kMostOpenFile;
}

FileTime Folder::now() const {
  FileTime time;
  write_in(*this, [&](mode_t mode) {
    const Path probe = draft_of(entries_ / "clock");
    File file(probe, O_WRONLY | O_CREAT | O_EXCL, mode);
    time = file.status().modified;
    file.close();
    std::ignore = remove_file(probe);
    if (file.error()) throw std::system_error(file.error(), entries_);
  });
  return time;
}

Survey Folder::survey() const {
  Survey survey;
  if (!is_cache()) return survey;
  const auto add_temporary = [&](const Path& path) {
    if (const auto status = status_or_blank(path)) survey.temporaries.push_back({path, *status});
  };
  std::vector<Id> marked;
  for (const std::string& name : list_folder(entries_)) {
    if (auto id = entry_named(name)) {
      const auto status = status_or_blank(entries_ / name);
      if (status) survey.entries.push_back({std::move(*id), status->bytes, status->modified});
    } else if (auto mark = id_before(kMarkSuffix, name)) {
      marked.push_back(std::move(*mark));
    } else if (is_draft(name) || is_lease(name)) {
      add_temporary(entries_ / name);
    }
  }
  for (const std::string& name : list_folder(root_)) {
    if (is_draft(name)) add_temporary(root_ / name);
  }
  std::ranges::sort(survey.entries, {}, &Survey::Stored::id);
  for (const Id& id : marked) {
    const auto entry = std::ranges::lower_bound(survey.entries, id, {}, &Survey::Stored::id);
    if (entry != survey.entries.end() && entry->id == id) {
      entry->is_prewarmed = true;
    } else {
      add_temporary(mark_path(id));
    }
  }
  return survey;
}

std::vector<Id> Folder::ids() const {
  std::vector<Id> ids;
  for (const std::string& name : list_folder(entries_)) {
    if (auto id = entry_named(name)) ids.push_back(std::move(*id));
  }
  return ids;
}

Reading Folder::read(const Id& id, Touch touch) const {
  const Contents file = read_regular_file(entry_path(id), kLargestEntry, touch);
  if (is_absence(file.error) || file.error == std::errc::not_a_directory) return {};
  if (file.error) return {.error = file.error};
  if (!file.is_plausible) return {.damage = "is too large, or not a regular file"};
  if (auto entry = decode(id, file.bytes)) return {std::move(entry), std::ssize(file.bytes)};
  return {.damage = file.bytes.empty() ? "is empty" : "does not match its checksum"};
}

std::int64_t Folder::write(const Entry& entry) const {
  const std::string bytes = encode(entry);
  write_in(*this, [&](mode_t mode) { replace_file(entry_path(entry.id), bytes, mode); });
  return std::ssize(bytes);
}

void Folder::remove(const Id& id) const {
  for (const Path& path : {entry_path(id), mark_path(id)}) {
    if (const std::error_code error = remove_file(path)) throw std::system_error(error, path);
  }
}

void Folder::write_index(std::string_view text) const {
  write_in(*this, [&](mode_t mode) { replace_file(index_path(), text, mode); });
}

void Folder::mark_prewarmed(const Id& id) const {
  write_in(*this, [&](mode_t mode) { create_empty_file(mark_path(id), mode); });
}

}  // namespace kiln::cache
