#include "cache/entry.hpp"

#include <charconv>

#include "base/formatted.hpp"
#include "base/hash.hpp"

namespace kiln::cache {
namespace {

// The id is under the checksum too, so that no entry passes for another.
std::string footer_start(const Id& id) { return formatted("kiln-cache {} {} ", kFormatVersion, id.name()); }

// Takes the last line off `text`, with the line break before it.
std::string_view take_last_line(std::string_view& text) {
  const std::size_t line_break = text.rfind('\n');
  if (line_break == std::string_view::npos) return {};
  const std::string_view line = text.substr(line_break + 1);
  text = text.substr(0, line_break);
  return line;
}

}  // namespace

std::string Id::name() const { return key + "-" + std::to_string(variant); }

std::optional<Id> Id::from_name(std::string_view name) {
  if (name.size() <= kDigestSize) return std::nullopt;
  Id id = {std::string(name.substr(0, kDigestSize))};
  std::from_chars(name.data() + kDigestSize + 1, name.data() + name.size(), id.variant);
  if (!is_digest(id.key) || id.name() != name) return std::nullopt;
  return id;
}

// The object comes first, so that NVIDIA's tools can read the file as it is.
std::string encode(const Entry& entry) {
  const std::string bytes = formatted("{}{}\n{}\n{}{} ", entry.object, entry.source, entry.description,
                                      footer_start(entry.id), entry.object.size());
  return bytes + checksum(bytes) + "\n";
}

std::optional<Entry> decode(const Id& id, std::string_view bytes) {
  if (bytes.size() <= kDigestSize) return std::nullopt;
  std::string_view body = bytes.substr(0, bytes.size() - kDigestSize - 1);
  if (bytes.substr(body.size()) != checksum(body) + "\n") return std::nullopt;

  const std::string_view footer = take_last_line(body);
  const std::string_view description = take_last_line(body);
  const std::string start = footer_start(id);
  if (!footer.starts_with(start) || !description.starts_with("{\"")) return std::nullopt;
  std::size_t object_bytes = 0;
  std::from_chars(footer.data() + start.size(), footer.data() + footer.size(), object_bytes);
  if (object_bytes == 0 || object_bytes > body.size()) return std::nullopt;
  return Entry{id, std::string(body.substr(0, object_bytes)), std::string(body.substr(object_bytes)),
               std::string(description)};
}

}  // namespace kiln::cache
