#include "cache/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "runtime/core/formatted.hpp"

namespace kiln::cache {

std::string digest(const std::vector<std::string_view>& parts) {
  std::string joined;
  for (const std::string_view part : parts) joined += formatted("{}:{}", part.size(), part);
  const XXH128_hash_t hash = XXH3_128bits(joined.data(), joined.size());
  return formatted("{:016x}{:016x}", hash.high64, hash.low64);
}

bool is_digest(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace kiln::cache
