// A program after lowering: buffers, and steps that each become a kernel.
#pragma once

#include <map>
#include <set>

#include "kiln/signature.hpp"
#include "runtime/ir/arithmetic.hpp"
#include "runtime/ir/steps/step.hpp"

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
  bool is_constant = false;
  Int workspace_offset = 0;  ///< In bytes, for a temporary.
  std::optional<Window> window = {};
  std::vector<int> windows = {};  ///< The buffers that are windows into this one.
};

/// A large real operand that a smaller or equal one of a wider dtype has promoted. `kiln inspect` names
/// those.
struct Promotion {
  View narrow, wide;  ///< The largest that each operand reads.
  DType from, to;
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

  /// Integer arguments whose values became extents or axes, so that other values need another plan.
  std::set<int> frozen;
  /// The indices that are worked out at launch, and the arguments that go into them.
  std::vector<LaunchIndex> indices;
  std::set<int> indexing;
  Arithmetic arithmetic;
  /// Whether a product and the sum after it may round once, as fast math allows.
  bool may_contract = false;
  /// Whether each sum that rounds must take its terms in an order that no batch size or layout changes.
  bool is_batch_invariant = false;
  /// Whether lowering must choose the same steps whatever the tensors' sizes, as general kernels need.
  bool is_for_any_size = false;
  /// Whether it has chosen a step that suits only some sizes.
  bool depends_on_size = false;
  Int workspace_bytes = 0;

  /// Integer arguments that a user's kernel takes as these dtypes, which must hold them.
  std::set<std::pair<int, DType>> narrowed;

  std::vector<Promotion> promotions;

  /// The temporaries that hold computed values for anchors, so that a value which several read is stored
  /// once.
  std::map<std::pair<NodePtr, DType>, View> stored;

  /// What steps and nodes point into.
  std::vector<UserCode> user_code;

  /// The buffer that a window lies in, or else `buffer` itself.
  int base_of(int buffer) const;

  /// Whether a kernel may read it, and its index, before it waits for its predecessor.
  bool is_constant(const View& view) const;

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

}  // namespace kiln
