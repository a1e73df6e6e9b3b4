// C++ expressions. They know nothing of dtypes or shapes: they only write themselves out as program text.
#include <fmt/ranges.h>

#include <unordered_map>

#include "runtime/core/fail.hpp"
#include "runtime/language/expr_node.hpp"

namespace kiln {

using detail::ExprNode;

namespace {

// Writing and destroying an expression recurse, on a stack that belongs to the caller.
constexpr int kMaxDepth = 1024;

class ProgramWriter {
 public:
  std::pair<std::string, Arguments> write(const Expr& value, const Tensor* target) {
    if (target != nullptr) arguments_.push_back({"y", *target});
    const std::string text = text_of(ExprNode::of(value));
    return {program_ + "y = " + text, std::move(arguments_)};
  }

 private:
  std::string name_of_leaf(const Value& value) {
    const auto* tensor = std::get_if<Tensor>(&value);
    for (const Argument& argument : arguments_) {
      const auto* known = std::get_if<Tensor>(&argument.value);
      if (tensor != nullptr && known != nullptr && tensor->data() == known->data() &&
          tensor->dtype() == known->dtype() && tensor->shape() == known->shape() &&
          tensor->strides() == known->strides()) {
        return argument.name;
      }
    }
    arguments_.push_back({(tensor != nullptr ? "x" : "s") + std::to_string(arguments_.size()), value});
    return arguments_.back().name;
  }

  std::string text_of(const ExprNode& node) {
    if (const auto known = texts_.find(&node); known != texts_.end()) return known->second;
    if (node.leaf) return texts_[&node] = name_of_leaf(*node.leaf);
    std::string text;
    auto operand = node.operands.begin();
    for (const char c : node.pattern) {
      if (c == '$') {
        text += text_of(ExprNode::of(*operand++));
      } else {
        text += c;
      }
    }
    // Naming long parts keeps the text in proportion to the graph, however much of it is shared. A
    // reduction or a product is named at once, so that using it twice does not run it twice.
    constexpr std::size_t kLongestInline = 60;
    if (text.size() > kLongestInline || !text.starts_with('(')) {
      const std::string name = "_" + std::to_string(texts_.size());
      program_ += name + " = " + text + "\n";
      text = name;
    }
    return texts_[&node] = text;
  }

  std::string program_;
  Arguments arguments_;
  std::unordered_map<const ExprNode*, std::string> texts_;
};

Expr reduction(std::string_view name, const Expr& x, const Dims& axes, bool keepdims) {
  return ExprNode::make(
      fmt::format("{}($, ({}), keepdims={})", name, fmt::join(axes, ", "), keepdims ? "True" : "False"), {x});
}

}  // namespace

Expr ExprNode::make(std::string pattern, std::vector<Expr> operands) {
  int depth = 0;
  for (const Expr& operand : operands) depth = std::max(depth, of(operand).depth + 1);
  if (depth > kMaxDepth) {
    fail(ErrorCode::limit, "an expression is more than {} deep; evaluate a part of it first", kMaxDepth);
  }
  return Expr(std::make_shared<const ExprNode>(
      ExprNode{std::nullopt, std::move(pattern), std::move(operands), depth}));
}

std::pair<std::string, Arguments> ExprNode::write_program(const Expr& value, const Tensor* target) {
  return ProgramWriter().write(value, target);
}

Expr::Expr(const Tensor& tensor) : node_(std::make_shared<const ExprNode>(ExprNode{tensor, {}, {}})) {}
Expr::Expr(Scalar scalar) : node_(std::make_shared<const ExprNode>(ExprNode{scalar, {}, {}})) {}

Expr operator+(const Expr& x, const Expr& y) { return ExprNode::make("($ + $)", {x, y}); }
Expr operator-(const Expr& x, const Expr& y) { return ExprNode::make("($ - $)", {x, y}); }
Expr operator*(const Expr& x, const Expr& y) { return ExprNode::make("($ * $)", {x, y}); }
Expr operator/(const Expr& x, const Expr& y) { return ExprNode::make("($ / $)", {x, y}); }
Expr operator-(const Expr& x) { return ExprNode::make("(-$)", {x}); }

Expr maximum(const Expr& x, const Expr& y) { return ExprNode::make("maximum($, $)", {x, y}); }
Expr minimum(const Expr& x, const Expr& y) { return ExprNode::make("minimum($, $)", {x, y}); }
Expr exp(const Expr& x) { return ExprNode::make("exp($)", {x}); }
Expr log(const Expr& x) { return ExprNode::make("log($)", {x}); }
Expr sqrt(const Expr& x) { return ExprNode::make("sqrt($)", {x}); }
Expr tanh(const Expr& x) { return ExprNode::make("tanh($)", {x}); }
Expr relu(const Expr& x) { return ExprNode::make("relu($)", {x}); }
Expr gelu(const Expr& x) { return ExprNode::make("gelu($)", {x}); }
Expr silu(const Expr& x) { return ExprNode::make("silu($)", {x}); }
Expr cast(const Expr& x, DType dtype) {
  return ExprNode::make(fmt::format("cast($, {})", name_of(dtype)), {x});
}

Expr sum(const Expr& x) { return ExprNode::make("sum($)", {x}); }
Expr mean(const Expr& x) { return ExprNode::make("mean($)", {x}); }
Expr max(const Expr& x) { return ExprNode::make("max($)", {x}); }
Expr min(const Expr& x) { return ExprNode::make("min($)", {x}); }
Expr sum(const Expr& x, const Dims& axes, bool keepdims) { return reduction("sum", x, axes, keepdims); }
Expr mean(const Expr& x, const Dims& axes, bool keepdims) { return reduction("mean", x, axes, keepdims); }
Expr max(const Expr& x, const Dims& axes, bool keepdims) { return reduction("max", x, axes, keepdims); }
Expr min(const Expr& x, const Dims& axes, bool keepdims) { return reduction("min", x, axes, keepdims); }

Expr matmul(const Expr& a, const Expr& b, Precision precision) {
  return ExprNode::make(precision == Precision::tf32 ? "matmul($, $, precision='tf32')" : "matmul($, $)",
                        {a, b});
}

Expr pack_segments(const Expr& x, const Expr& lengths, std::int64_t max_length) {
  return ExprNode::make("pack_segments($, $, $)", {x, lengths, max_length});
}

Expr pack_segments(const Expr& x, const Expr& lengths, std::int64_t max_length, const Expr& pad) {
  return ExprNode::make("pack_segments($, $, $, $)", {x, lengths, max_length, pad});
}

}  // namespace kiln
