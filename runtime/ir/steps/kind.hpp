// The contract of a kind of step. Each kind is a struct in a file of its own, and is listed in step.hpp.
#pragma once

#include <concepts>

#include "runtime/ir/node.hpp"

namespace kiln {

/// target = value, in which a `result` node stands for what the step's anchor gives.
struct Store {
  NodePtr value;
  View target;
  bool is_of_terms = false;  ///< It has the shape of a reduction's terms, and not that of its result.

  /// In a row program, a plain reducer. `value` then has the rows' shape, and the target is [parts, the axes
  /// of a row]. Each part gets the column totals of some of the rows.
  std::string column_reducer = {};
};

using Stores = std::vector<Store>;

/// Stretches of rows that lie back to back.
struct Segments {
  View bounds;  ///< Their lengths, or their offsets.
  bool are_offsets;
  Int count;
  Int rows;
  bool is_exact = false;  ///< Spare rows are a fault.
  /// With this, each segment starts in a room of its own, which holds this many rows.
  std::optional<Int> room = {};

  bool operator==(const Segments&) const = default;
};

/// Of fusion: before row programs are formed, and after.
enum class Round : std::uint8_t { before_rows, after_rows };

struct Traits {
  /// When the pointwise step that reads the result may become this step's epilogue, if ever: before row
  /// programs, which could take that step; or after, if this kind may itself be part of one.
  std::optional<Round> epilogue = {};
  /// Kiln cannot see inside it. It is never dropped, fused or tuned, and its work is unknown.
  bool is_opaque = false;
};

/// What does the arithmetic.
enum class Unit : std::uint8_t {
  single_cores,
  double_cores,
  tensor_double,
  tensor_tf32,
  tensor_half,
  tensor_fp8,
  tensor_int8,
  tensor_split
};

/// What a kind knows of its step's work, whichever kernels do it.
struct Effort {
  double operations;  ///< A function of one element counts as one, and a product's term as two.
  std::optional<Unit> tensor_unit = {};
  /// Of these views, it reads only the given share.
  std::vector<View> partly_read = {};
  double share_read = 1;
  /// Beside a result and the typical one: how far its kernels may differ, beyond what its dtypes explain.
  double tolerance = 0;
};

template <class Kind>
concept StepKind = requires(const Kind& kind, const Stores& stores) {
  { Kind::kTraits } -> std::same_as<const Traits&>;
  /// Of its operations, for `kiln inspect` and for a tuning's class.
  { kind.names() } -> std::same_as<std::vector<std::string>>;
  /// All that it reads, beside what its stores do. The scheduler deletes what no step reads.
  { kind.roots() } -> std::same_as<Roots>;
  /// Those whose lengths it must check.
  { kind.segments() } -> std::same_as<std::vector<Segments>>;
  { kind.effort(stores) } -> std::same_as<Effort>;
};

// What kinds share.

Roots roots_of(const Stores& stores);

/// With something else in place of each `result` node.
Stores with_results(Stores stores, const std::function<NodePtr(const Node&)>& replacement);

double elements_in(const Dims& shape);

/// The functions in `roots` at each of `terms` places, and those that only the stores add at each result.
double formula_operations(Roots roots, double terms, const Stores& stores);

}  // namespace kiln
