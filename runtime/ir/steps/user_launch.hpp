#pragma once

#include <array>
#include <map>
#include <variant>

#include "runtime/ir/steps/kind.hpp"
#include "runtime/ir/user_code.hpp"

namespace kiln {

/// A kernel of the user's. The step has a store for each tensor that it may write, whose value is the old
/// one.
struct UserLaunch {
  static constexpr Traits kTraits = {.is_opaque = true};

  using Triple = std::array<Int, 3>;

  struct Argument {
    DType dtype = f32;
    std::variant<View, Scalar, int> value;  ///< The last is the number of a scalar argument.
  };

  const UserCodeState* kernel;
  std::map<std::string, DType> types = {};
  std::map<std::string, std::string> constants = {};  ///< As C++ spells them.
  std::vector<Argument> arguments = {};
  Triple grid = {};
  Triple block = {};
  Int shared_bytes = 0;

  std::vector<std::string> names() const { return {kernel->name}; }
  std::vector<Segments> segments() const { return {}; }
  Effort effort(const Stores& /*stores*/) const { return {0}; }

  Roots roots() const {
    Roots all;
    for (const Argument& argument : arguments) {
      if (const auto* view = std::get_if<View>(&argument.value)) all.push_back(load_node(*view));
    }
    return all;
  }
};

}  // namespace kiln
