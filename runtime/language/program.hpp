// A program after lowering: buffers, and steps that each become a kernel.
#pragma once

#include <set>
#include <variant>

#include "kiln/signature.hpp"
#include "runtime/language/node.hpp"

namespace kiln {

struct Buffer {
  enum class Role : std::uint8_t { scalar, argument, output, temporary };

  Role role;
  std::string name;
  DType dtype;
  Layout layout;
  int align = 16;
  Int workspace_offset = 0;  ///< In bytes, for a temporary.
};

/// The result has the axes of `shape` that are not reduced.
struct Reduction {
  std::string reducer;  ///< A class of prelude/block_reduce.cuh.
  DType accumulator;
  NodePtr source;
  Dims shape;
  std::vector<bool> reduced;
};

/// The result is [batch..., m, n].
struct Product {
  View a;  ///< [batch..., m, k]
  View b;  ///< [batch..., n, k]
  bool tf32;
};

/// The result is [segments, max_length, trailing...].
struct Pack {
  NodePtr source;
  Dims shape;  ///< [rows, trailing...]
  View lengths;
  NodePtr padding;
};

/// Without an anchor, a step is elementwise.
using Anchor = std::variant<std::monostate, Reduction, Product, Pack>;

/// output = formula, in which a `result` node stands for the anchor's value.
struct Step {
  Anchor anchor;
  NodePtr formula;
  View output;
  std::string text = {};  ///< The anchor as the program wrote it, for fault reports.
};

struct Program {
  /// The signature's parameters come first, in order.
  std::vector<Buffer> buffers;
  std::vector<int> outputs;
  std::vector<Step> steps;

  /// Pairs of arguments that may share memory, and those among them that start at one address.
  std::set<std::pair<int, int>> overlapping;
  std::set<std::pair<int, int>> aliased;

  /// The buffers that statements write in place.
  std::set<int> assigned;

  /// Integer arguments whose values became extents, axes or indices.
  std::set<int> frozen;
  Int workspace_bytes = 0;

  bool may_overlap(const View& x, const View& y) const;

  /// Whether a thread that writes `output` could change what another has yet to read from `input`.
  bool is_hazard(const View& input, const View& output) const;
};

/// The views that an anchor reads.
std::vector<View> views_of(const Anchor& anchor);

/// The views that a step reads.
std::vector<View> views_of(const Step& step);

/// Parses, infers dtypes and shapes, and cuts into steps.
Program lower(const Signature& signature);

/// Drops unused steps, makes pointwise steps the epilogues of their anchors, and lays out the workspace.
void schedule(Program& program);

}  // namespace kiln
