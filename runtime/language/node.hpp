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
};

NodePtr make_node(Node node);
NodePtr load_node(const View& view);

/// `node` itself, if it already has that type.
NodePtr convert_node(const NodePtr& node, DType type);

/// Each node beneath `root` once, operands first.
std::vector<const Node*> nodes_of(const NodePtr& root);

std::vector<View> views_of(const NodePtr& root);

/// A copy of the graph with each load replaced.
NodePtr replace_loads(const NodePtr& root, const std::function<NodePtr(const View&)>& replacement);

/// Whether one kernel over `shape` can hold the graph: parameters stop at 4 KB, and loads need registers.
bool fits_one_kernel(const NodePtr& root, const Dims& shape);

}  // namespace kiln
