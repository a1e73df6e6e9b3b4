// A program after lowering: buffers, and steps that each become a kernel.
#pragma once

#include <array>
#include <map>
#include <set>
#include <variant>

#include "kiln/signature.hpp"
#include "runtime/language/arithmetic.hpp"
#include "runtime/language/node.hpp"

namespace kiln {

/// Where a window starts: in `buffer`, as many strides on as the launch index `index` says.
struct Window {
  int buffer;
  int index;
  Int stride_bytes;

  bool operator==(const Window&) const = default;
};

struct Buffer {
  enum class Role : std::uint8_t { scalar, argument, output, temporary, window };

  Role role;
  std::string name;
  DType dtype;
  Layout layout;
  int align = 16;
  Int workspace_offset = 0;  ///< In bytes, for a temporary.
  std::optional<Window> window = {};
  std::vector<int> windows = {};  ///< The buffers that are windows into this one.
};

/// Many terms, and how they become one result.
struct Fold {
  std::string_view reducer;  ///< A template of prelude/reducers.cuh.
  std::string types;         ///< Its arguments.
  int state_bytes;
  Roots operands;  ///< The term, and its place if the reducer reports one.

  std::string type() const { return std::string(reducer) + "<" + types + ">"; }
};

/// The result has the axes of `shape` that are not reduced.
struct Reduction {
  Fold fold;
  Dims shape;
  std::vector<bool> reduced;
};

/// Folds over the same rows, each of which may use the results of those before it. A target has `shape`, or
/// else extent 1 along the reduced axes.
struct RowProgram {
  std::vector<Fold> folds;
  Dims shape;
  std::vector<bool> reduced;
};

/// The shape of what there is one of for each row: extent 1 along the reduced axes.
Dims shape_per_row(Dims shape, const std::vector<bool>& reduced);

/// Stretches of rows that lie back to back.
struct Segments {
  View bounds;  ///< Their lengths, or their offsets.
  bool are_offsets;
  Int count;
  Int rows;
  bool is_exact = false;  ///< Spare rows are a fault.
};

/// The result is [batch..., m, n]. The operands have one dtype, or are both fp8.
struct Product {
  View a;  ///< [batch..., m, k]
  View b;  ///< [batch..., n, k]
  Precision precision;

  /// With these, the one batch axis is theirs, and the result [m, n] has each row from its own segment.
  std::optional<Segments> segments = {};
};

/// The result is [segments, max_length, trailing...].
struct Pack {
  Segments segments;
  NodePtr source;
  Dims shape;  ///< [rows, trailing...]
  NodePtr padding;
};

/// The result is [rows, trailing...].
struct Unpack {
  Segments segments;
  NodePtr source;
  Dims shape;      ///< [segments, positions, trailing...]
  Int max_length;  ///< A lone position may stand for this many.
};

/// The result is [segments, trailing...].
struct SegmentReduction {
  Segments segments;
  Fold fold;
  Dims shape;  ///< [rows, trailing...]
};

/// A kernel of the user's. The step has a store for each tensor that it may write, whose value is the old
/// one.
struct UserLaunch {
  using Triple = std::array<Int, 3>;

  struct Argument {
    DType dtype = f32;
    std::variant<View, Scalar, int> value;  ///< The last is the number of a scalar argument.
  };

  const detail::UserCodeState* kernel;
  std::map<std::string, DType> types = {};
  std::map<std::string, std::string> constants = {};  ///< As C++ spells them.
  std::vector<Argument> arguments = {};
  Triple grid = {};
  Triple block = {};
  Int shared_bytes = 0;
};

/// Without an anchor, a step is elementwise.
using Anchor =
    std::variant<std::monostate, Reduction, RowProgram, Product, Pack, Unpack, SegmentReduction, UserLaunch>;

/// Those that an anchor works on, if any.
const Segments* segments_of(const Anchor& anchor);

/// target = value, in which a `result` node stands for what the anchor gives.
struct Store {
  NodePtr value;
  View target;
  bool is_of_rows = false;  ///< It has the shape of a SegmentReduction, and not that of its result.
};

struct Step {
  Anchor anchor;
  std::vector<Store> stores;
  std::string text = {};  ///< The anchor as the program wrote it, for fault reports.

  bool is_elementwise() const { return std::holds_alternative<std::monostate>(anchor); }

  /// That of every target, unless this is a row program or has stores of rows, which come last.
  const Dims& shape() const { return stores.front().target.layout.shape; }
};

using StepTest = std::function<bool(const Step&)>;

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

  /// Integer arguments whose values became extents or axes, so that other values need another plan.
  std::set<int> frozen;
  /// The indices that are worked out at launch, and the arguments that go into them.
  std::vector<LaunchIndex> indices;
  std::set<int> indexing;
  Arithmetic arithmetic;
  /// Whether a product and the sum after it may round once, as fast math allows.
  bool may_contract = false;
  Int workspace_bytes = 0;

  /// Integer arguments that a user's kernel takes as these dtypes, which must hold them.
  std::set<std::pair<int, DType>> narrowed;

  /// What steps and nodes point into.
  std::vector<UserCode> user_code;

  /// The buffer that a window lies in, or else `buffer` itself.
  int base_of(int buffer) const;

  /// The scalar arguments that the program cannot be lowered without the values of.
  std::set<int> needed_values() const;

  /// Whether a write to `y` could change an element of `x`, or of its index.
  bool may_overlap(const View& x, const View& y) const;

  /// Whether each index of `shape`, to which both broadcast, names the same bytes in both.
  bool are_same_elements(const View& x, const View& y, const Dims& shape) const;

  /// Whether a write to `target` could change anything that `step` reads or writes.
  bool touches(const Step& step, const View& target) const;

  /// Whether a thread that writes `output` could change what another has yet to read from `input`.
  bool is_hazard(const View& input, const View& output) const;
};

/// The graphs of a step's anchor and stores.
Roots roots_of(const Step& step);

/// With their indices.
std::size_t count_targets(const std::vector<Store>& stores);

/// Whether one kernel over `shape` can hold the step.
bool fits_one_kernel(const Step& step, const Dims& shape);

/// The views that an anchor reads, indices too.
std::vector<View> views_of(const Anchor& anchor);

/// The same for a step. The indices of its targets are among them.
std::vector<View> views_of(const Step& step);

/// Parses, infers dtypes and shapes, and gives each anchor and assignment a step.
Program lower(const Signature& signature);

/// Drops what is unused, fuses steps, and lays out the workspace. A row program must pass `can_hold_rows`.
void schedule(Program& program, const StepTest& can_hold_rows);

/// The same, but it fuses nothing.
void schedule_apart(Program& program);

}  // namespace kiln
