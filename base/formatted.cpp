#define FMT_HEADER_ONLY

#include "base/formatted.hpp"

#include <fmt/format.h>

namespace kiln {

std::string formatted_from(fmt::string_view format, fmt::format_args values) {
  return fmt::vformat(format, values);
}

}  // namespace kiln
