#pragma once

#include <set>

#include "runtime/language/node.hpp"

namespace kiln {

/// A graph of pointwise work as device code, apart from the views that feed it. Planners rearrange the
/// views' axes, which the code does not depend on.
struct Formula {
  Formula(const NodePtr& root, const Dims& shape);

  std::vector<View> inputs;
  std::vector<Node> scalars;
  std::vector<std::string> statements;
  std::vector<std::string_view> functions;  ///< Each once, in order of use.
  DType type;
  std::optional<DType> result_type;  ///< What an epilogue receives from its kernel.
  std::set<std::string_view> headers;  ///< Of templates/prelude, beyond what every kernel includes.

  /// The struct that prelude/epilogue.cuh describes. `input_types` spells the type of each input.
  std::string render(std::string_view name, const std::vector<std::string>& input_types) const;

 private:
  std::string name_leaf(const Node& node, const Dims& shape);
};

}  // namespace kiln
