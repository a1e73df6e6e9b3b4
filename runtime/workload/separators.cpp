#include "runtime/workload/separators.hpp"

#include <bit>

#include "runtime/workload/fields.hpp"

namespace kiln {
namespace {

constexpr std::string_view kDigits = "0123456789";

// The first text of the form "16,384". Neighbours such as "64,128" are the usual way to list sizes.
std::string_view grouped_number_in(std::string_view text) {
  const auto is_power_of_two = [](std::string_view digits) {
    return std::has_single_bit(std::stoul(std::string(digits)));
  };
  for (std::size_t comma = text.find(','); comma != std::string_view::npos;
       comma = text.find(',', comma + 1)) {
    std::string_view before = text.substr(0, comma);
    before.remove_prefix(before.find_last_not_of(kDigits) + 1);
    std::string_view after = text.substr(comma + 1);
    after = after.substr(0, after.find_first_not_of(kDigits));
    // A group that starts with a zero is an error, and a word such as "f16" is a dtype.
    const std::size_t start = comma - before.size();
    const bool is_word = start > 0 && std::isalpha(static_cast<unsigned char>(text[start - 1])) != 0;
    if (is_word || before.empty() || before.size() > 3 || after.size() != 3 || after.starts_with('0')) {
      continue;
    }
    if (!is_power_of_two(before) || !is_power_of_two(after)) return text.substr(start, before.size() + 4);
  }
  return {};
}

}  // namespace

std::vector<std::string> separator_warnings(const Workload& workload) {
  std::vector<std::string> warnings;
  for (const Op& op : workload) {
    // A recording has a great many ops and no variables.
    if (op.json.find(R"("for":)") == std::string::npos) continue;
    const Json fields = Json::parse(op.json);
    if (!fields.contains("for")) continue;
    for (const auto& variable : fields["for"].items()) {
      for (const Json& item : variable.value()) {
        const std::string_view number =
            item.is_string() ? grouped_number_in(item.get_ref<const std::string&>()) : "";
        if (number.empty()) continue;
        warnings.push_back(formatted(
            "{}: in {}={}, '{}' is read as two numbers. For one number, leave out the comma; for two, "
            "put a space after it.",
            op.place, variable.key(), item.get<std::string>(), number));
      }
    }
  }
  return warnings;
}

}  // namespace kiln
