// C++ expressions. They know nothing of dtypes or shapes: they only write themselves out as program text.
#include <charconv>
#include <map>
#include <memory_resource>

#include "base/fail.hpp"
#include "runtime/api/expr_node.hpp"
#include "runtime/lowering/declare.hpp"

namespace kiln {

using detail::ExprNode;

namespace {

// Writing and destroying an expression recurse, on a stack that belongs to the caller.
constexpr int kMaxDepth = 1024;

// It runs at every call, so it takes care to allocate little.
class ProgramWriter {
 public:
  explicit ProgramWriter(bool insists_on_builtins) : insists_on_builtins_(insists_on_builtins) {}

  std::pair<std::string, Arguments> write(const Expr& value, const Tensor* target) {
    constexpr std::size_t kUsualArguments = 6;
    constexpr std::size_t kUsualLength = 128;
    arguments_.reserve(kUsualArguments);
    program_.reserve(kUsualLength);
    if (target != nullptr) arguments_.push_back({"y", *target});
    const std::string& name = name_of(ExprNode::of(value));
    program_.append("y = ").append(name);
    return {std::move(program_), std::move(arguments_)};
  }

 private:
  static std::string numbered(char letter, std::size_t number) {
    std::array<char, 24> name = {letter};
    return {name.data(), std::to_chars(&name[1], &name.back(), number).ptr};
  }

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
    if (arguments_.size() == kMostArguments) {
      fail(ErrorCode::limit,
           "an expression holds more than {} tensors and numbers; evaluate a part of it first",
           kMostArguments);
    }
    arguments_.push_back({numbered(tensor != nullptr ? 'x' : 's', arguments_.size()), value});
    return arguments_.back().name;
  }

  // Naming every part keeps the text in proportion to the graph, and runs a shared reduction once.
  const std::string& name_of(const ExprNode& node) {
    if (const auto known = names_.find(&node); known != names_.end()) return known->second;
    if (node.leaf) return names_[&node] = name_of_leaf(*node.leaf);
    for (const Expr& operand : node.operands) name_of(ExprNode::of(operand));
    if (node.form != ExprNode::Form::statement) return names_[&node] = in_place(node);
    std::string name = numbered('_', names_.size());
    program_.append(name).append(" = ");
    append(program_, node);
    program_.push_back('\n');
    return names_[&node] = std::move(name);
  }

  // A part that is used twice is written twice.
  std::string in_place(const ExprNode& node) {
    constexpr std::size_t kLongestLambda = 1 << 16;
    std::string text;
    append(text, node);
    if (text.size() > kLongestLambda) {
      fail(ErrorCode::limit, "a score or a mask takes more than {} characters to write out", kLongestLambda);
    }
    return text;
  }

  void append(std::string& text, const ExprNode& node) {
    std::string_view rest = node.pattern;
    const bool is_call = rest.ends_with(')');
    if (insists_on_builtins_ && is_call && !node.calls_user) text += '_';
    for (const Expr& operand : node.operands) {
      const std::size_t place = rest.find('$');
      text.append(rest.substr(0, place)).append(name_of(ExprNode::of(operand)));
      rest.remove_prefix(place + 1);
    }
    text.append(rest);
  }

  bool insists_on_builtins_;
  std::string program_;
  Arguments arguments_;
  std::array<std::byte, 2048> room_;
  std::pmr::monotonic_buffer_resource arena_{room_.data(), room_.size()};
  std::pmr::map<const ExprNode*, std::string> names_{&arena_};
};

}  // namespace

Expr ExprNode::make(std::string pattern, std::vector<Expr> operands, bool calls_user) {
  int depth = 0;
  Form form = Form::statement;
  for (const Expr& operand : operands) {
    depth = std::max(depth, of(operand).depth + 1);
    if (of(operand).form == Form::in_lambda) form = Form::in_lambda;
  }
  if (depth > kMaxDepth) {
    fail(ErrorCode::limit, "an expression is more than {} deep; evaluate a part of it first", kMaxDepth);
  }
  return Expr(std::make_shared<const ExprNode>(
      ExprNode{std::nullopt, std::move(pattern), std::move(operands), depth, calls_user, form}));
}

Expr ExprNode::in_place(Form form, std::string pattern, std::vector<Expr> operands) {
  ExprNode node = of(make(std::move(pattern), std::move(operands)));
  node.form = form;
  return Expr(std::make_shared<const ExprNode>(std::move(node)));
}

std::pair<std::string, Arguments> ExprNode::write_program(const Expr& value, const Tensor* target,
                                                          bool insists_on_builtins) {
  ProgramWriter writer(insists_on_builtins);
  return writer.write(value, target);
}

Expr::Expr(const Tensor& tensor) : node_(std::make_shared<const ExprNode>(ExprNode{tensor, {}, {}})) {}
Expr::Expr(Scalar scalar) : node_(std::make_shared<const ExprNode>(ExprNode{scalar, {}, {}})) {}

}  // namespace kiln
