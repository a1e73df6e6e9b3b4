// Pointwise work that has not been given a kernel yet: a graph whose leaves are views and scalars.
#pragma once

#include <memory>

#include "kiln/scalar.hpp"
#include "runtime/ir/view.hpp"

namespace kiln {

struct Function;

struct Node;
using NodePtr = std::shared_ptr<const Node>;

/// The views beneath a node broadcast against each other, as they did in the program.
struct Node {
  enum class Form : std::uint8_t {
    load,
    scalar,    ///< Passed at launch: the argument `parameter`, the real value of `term`, or else `number`.
    constant,  ///< Written into the source.
    result,    ///< What the kernel's anchor gives.
    reporter,  ///< Passed at launch, for a function that reports faults in `text`.
    variable,  ///< What a kernel gives a formula as `text`. An integer of attention lies within `number` of
               ///< 0.
    element,   ///< In such a formula: that of `view`, a table, at its operands. The view does not broadcast.
    convert,
    call,
  };

  Form form;
  DType type;  ///< What holds the value on the device, which for a half may be f32.
  std::vector<NodePtr> operands = {};
  View view = {};
  Scalar number = 0;
  std::optional<int> parameter = {};
  std::optional<int> term = {};  ///< Of the program's Arithmetic.
  const Function* function = nullptr;
  int result = 0;         ///< Which of its anchor's results this is.
  std::string text = {};  ///< For a result that is a struct, the member that it stands for, as ".first".

  /// Whether it is a call of the built-in function of this name.
  bool calls(std::string_view name) const;
  bool is_passed() const { return form == Form::scalar || form == Form::reporter; }
};

NodePtr make_node(Node node);
NodePtr load_node(const View& view);
NodePtr call_node(const Function& function, DType type, std::vector<NodePtr> operands);
NodePtr result_node(DType type);
NodePtr reporter_node(std::string_view text);

/// An integer that is passed at launch.
NodePtr scalar_node(Int value);

/// `node` itself, if it already has that type.
NodePtr convert_node(const NodePtr& node, DType type);

using Roots = std::vector<NodePtr>;

/// It keeps its nodes alive, since a kind of step may make its roots on demand.
struct Nodes : std::vector<const Node*> {
  Roots roots;
};

/// Each node beneath the roots once, operands first.
Nodes nodes_of(Roots roots);
inline Nodes nodes_of(const NodePtr& root) { return nodes_of(Roots{root}); }

/// Without the indices of those that have a lookup.
std::vector<View> views_of(const Roots& roots);
inline std::vector<View> views_of(const NodePtr& root) { return views_of(Roots{root}); }

/// Followed by a load of each table that they take elements of.
Roots with_tables(Roots roots);

/// A copy of the graph with each load replaced. Its other leaves are shared.
NodePtr replace_loads(const NodePtr& root, const std::function<NodePtr(const View&)>& replacement);

/// The same for any leaves. `replacement` gives null for those that stay.
NodePtr replace_leaves(const NodePtr& root, const std::function<NodePtr(const Node&)>& replacement);

/// The same for any nodes. `replacement` is given each node, and a copy of it whose operands are replaced.
NodePtr replace_nodes(const NodePtr& root,
                      const std::function<NodePtr(const Node& original, const NodePtr& copy)>& replacement);

/// The graph over `shape`, at one index along `axis`, which it then lacks.
NodePtr selected(const NodePtr& root, const Dims& shape, int axis, Int index);

/// Whether two graphs compute the same from the same views.
bool are_equal(const NodePtr& x, const NodePtr& y);

/// Roughly, of the code for one element of this node alone.
int instructions_of(const Node& node);

/// Roughly, for each element. Work on scalars alone is done once for all that a thread takes, and does not
/// count.
int instructions_in(const Roots& roots);

/// Whether one kernel over `shape` can hold the graph: parameters stop at 4 KB, and loads need registers.
bool fits_one_kernel(const Roots& roots, const Dims& shape, std::size_t outputs);
inline bool fits_one_kernel(const NodePtr& root, const Dims& shape) {
  return fits_one_kernel({root}, shape, 1);
}

}  // namespace kiln
