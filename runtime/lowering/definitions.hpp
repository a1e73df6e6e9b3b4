// Composite functions, which are written in the language itself.
#pragma once

#include "runtime/lowering/object.hpp"

namespace kiln {

struct Definition {
  std::string_view name;
  std::vector<std::string_view> parameters;
  std::string text;                 ///< The defaults, as assignments, and then the body.
  std::vector<Statement> defaults;  ///< Of the last parameters.
  std::vector<Statement> body;

  std::size_t required() const { return parameters.size() - defaults.size(); }
};

const std::vector<Definition>& all_definitions();
const Definition* find_definition(std::string_view name);

/// `arguments` go by parameter, and one without text was left out.
Object expand(Program& program, const Definition& definition, std::vector<Object> arguments);

}  // namespace kiln
