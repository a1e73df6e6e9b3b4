// Pointwise work that has not been given a kernel yet: a graph whose leaves are views and scalars.
#pragma once

#include <functional>
#include <memory>

#include "kiln/scalar.hpp"
#include "runtime/core/layout.hpp"

namespace kiln {

struct Function;

/// Elements of one of the program's buffers.
struct View {
  int buffer = 0;
  DType dtype = f32;
  Layout layout;

  bool operator==(const View&) const = default;
};

/// The elements of a view that has this buffer lie nowhere: each one's value is its offset.
constexpr int kPositions = -2;

/// A view that broadcasts to `from`, over a shape that differs from that only by axes of extent 1.
View reshaped(View view, const Dims& from, const Dims& to);

struct Node;
using NodePtr = std::shared_ptr<const Node>;

/// The views beneath a node broadcast against each other, as they did in the program.
struct Node {
  enum class Form : std::uint8_t {
    load,
    scalar,    ///< Passed at launch: the argument `parameter`, or else the integer `number`.
    constant,  ///< Written into the source.
    result,    ///< What the kernel's reduction, product or pack gives.
    convert,
    call,
  };

  Form form;
  DType type;  ///< What holds the value on the device, which for a half may be f32.
  std::vector<NodePtr> operands = {};
  View view = {};
  Scalar number = 0;
  std::optional<int> parameter = {};
  const Function* function = nullptr;
  int fold = 0;  ///< Of a row program, whose result this is.
};

NodePtr make_node(Node node);
NodePtr load_node(const View& view);

/// `node` itself, if it already has that type.
NodePtr convert_node(const NodePtr& node, DType type);

using Roots = std::vector<NodePtr>;

/// Each node beneath the roots once, operands first.
std::vector<const Node*> nodes_of(const Roots& roots);
inline std::vector<const Node*> nodes_of(const NodePtr& root) { return nodes_of(Roots{root}); }

std::vector<View> views_of(const Roots& roots);
inline std::vector<View> views_of(const NodePtr& root) { return views_of(Roots{root}); }

/// A copy of the graph with each load replaced. Its other leaves are shared.
NodePtr replace_loads(const NodePtr& root, const std::function<NodePtr(const View&)>& replacement);

/// Whether one kernel over `shape` can hold the graph: parameters stop at 4 KB, and loads need registers.
bool fits_one_kernel(const Roots& roots, const Dims& shape, std::size_t outputs);
inline bool fits_one_kernel(const NodePtr& root, const Dims& shape) {
  return fits_one_kernel({root}, shape, 1);
}

}  // namespace kiln
