#include "runtime/ir/steps/decoding.hpp"

namespace kiln {

std::string Decoding::shared_variable(std::size_t number, std::size_t count) {
  std::string name = "shared";
  for (std::size_t i = 0; i < number; ++i) name += ".second";
  return number + 1 < count ? name + ".first" : name;
}

std::string Decoding::shared_pattern() const {
  std::string pattern;
  for (std::size_t i = 1; i < shared.front().size(); ++i) pattern += "pair_of({}, ";
  return pattern + "{}" + std::string(shared.front().size() - 1, ')');
}

Roots Decoding::roots() const {
  Roots all = with_tables({entry, weight});
  for (const Roots& values : shared) all.insert(all.end(), values.begin(), values.end());
  return all;
}

}  // namespace kiln
