// C++ expressions. They know nothing of dtypes or shapes: they only write themselves out as program text.
#include <charconv>
#include <map>
#include <memory_resource>

#include "base/fail.hpp"
#include "runtime/api/expr_node.hpp"
#include "runtime/core/layout.hpp"
#include "runtime/ir/user_code.hpp"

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

std::string pattern_of_call(std::string_view name, std::size_t operands) {
  std::string pattern(name);
  pattern += '(';
  for (std::size_t i = 0; i < operands; ++i) pattern += i == 0 ? "$" : ", $";
  pattern += ')';
  return pattern;
}

using Keyword = std::pair<std::string, OptionalExpr>;

Expr call_with_keywords(std::string_view name, std::vector<Expr> operands,
                        const std::vector<Keyword>& keywords) {
  std::string pattern = pattern_of_call(name, operands.size());
  pattern.pop_back();
  for (const auto& [keyword, value] : keywords) {
    if (!value) continue;
    pattern += formatted(", {}=$", keyword);
    operands.push_back(*value);
  }
  return ExprNode::make(pattern + ")", std::move(operands));
}

// The lengths come after `operands`, and `keywords` after them.
Expr call_on_segments(std::string_view name, std::vector<Expr> operands, const Lengths& lengths,
                      std::string_view keywords = {}, const std::vector<Expr>& values = {}) {
  std::string pattern = formatted("{}(", name);
  for (std::size_t i = 0; i < operands.size(); ++i) pattern += "$, ";
  const auto [keyword, bounds] = ExprNode::argument_for(lengths);
  pattern += formatted("{}=${})", keyword, keywords);
  operands.push_back(bounds);
  operands.insert(operands.end(), values.begin(), values.end());
  return ExprNode::make(std::move(pattern), std::move(operands));
}

std::string_view keyword_for(Precision precision) {
  if (precision == Precision::exact) return "";
  return precision == Precision::tf32 ? ", precision='tf32'" : ", precision='split'";
}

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

Expr detail::function_call(std::string_view name, std::vector<Expr> operands) {
  std::string pattern = pattern_of_call(name, operands.size());
  return ExprNode::make(std::move(pattern), std::move(operands));
}

Expr detail::reduction(std::string_view name, const Expr& x, const Dims& axes, bool keepdims) {
  return ExprNode::make(
      formatted("{}($, ({}), keepdims={})", name, joined(axes, ", "), keepdims ? "True" : "False"), {x});
}

Expr cast(const Expr& x, DType dtype) {
  return ExprNode::make(formatted("cast($, {})", name_of(dtype)), {x});
}

Expr where(const Expr& condition, const Expr& x, const Expr& y) {
  return detail::function_call("where", {condition, x, y});
}

Expr clip(const Expr& x, const OptionalExpr& min, const OptionalExpr& max) {
  return call_with_keywords("clip", {x}, {{"min", min}, {"max", max}});
}

Expr cumsum(const Expr& x, std::optional<std::int64_t> axis, bool reverse) {
  return ExprNode::make(
      formatted("cumsum($, {}, {})", axis ? std::to_string(*axis) : "None", reverse ? "True" : "False"), {x});
}

Expr softmax(const Expr& x, std::int64_t axis) {
  return ExprNode::make(formatted("softmax($, {})", axis), {x});
}

Expr log_softmax(const Expr& x, std::int64_t axis) {
  return ExprNode::make(formatted("log_softmax($, {})", axis), {x});
}

Expr rms_norm(const Expr& x, const OptionalExpr& weight, const OptionalExpr& eps) {
  return call_with_keywords("rms_norm", {x}, {{"weight", weight}, {"eps", eps}});
}

Expr layer_norm(const Expr& x, const OptionalExpr& weight, const OptionalExpr& bias,
                const OptionalExpr& eps) {
  return call_with_keywords("layer_norm", {x}, {{"weight", weight}, {"bias", bias}, {"eps", eps}});
}

Expr clamped_swiglu(const Expr& x, const OptionalExpr& limit, const OptionalExpr& alpha,
                    const OptionalExpr& offset) {
  return call_with_keywords("clamped_swiglu", {x}, {{"limit", limit}, {"alpha", alpha}, {"offset", offset}});
}

Expr matmul(const Expr& a, const Expr& b, Precision precision) {
  return ExprNode::make(formatted("matmul($, ${})", keyword_for(precision)), {a, b});
}

Expr matmul(const Expr& a, const Expr& b, DType dtype) {
  return ExprNode::make(formatted("matmul($, $, dtype={})", name_of(dtype)), {a, b});
}

Expr call(std::string_view name, std::vector<Expr> operands) {
  check_user_name(name, "a function");
  std::string pattern = pattern_of_call(name, operands.size());
  return ExprNode::make(std::move(pattern), std::move(operands), true);
}

Expr take(const Expr& x, const Expr& index, std::int64_t axis) {
  checked_axis(axis, kMaxRank);
  std::string whole_axes;
  for (Int i = 0; i < (axis < 0 ? -1 - axis : axis); ++i) whole_axes += ":, ";
  return ExprNode::make(formatted(fmt::runtime(axis < 0 ? "$[..., $, {}]" : "$[{}$]"), whole_axes),
                        {x, index});
}

Expr pack_segments(const Expr& x, const Lengths& lengths, std::int64_t max_length, const OptionalExpr& pad,
                   bool exact) {
  std::vector<Expr> values = {max_length};
  if (pad) values.push_back(*pad);
  return call_on_segments("pack_segments", {x}, lengths,
                          formatted(", max_length=${}{}", pad ? ", pad=$" : "", exact ? ", exact=True" : ""),
                          values);
}

Expr unpack_segments(const Expr& p, const Lengths& lengths, std::int64_t rows) {
  return call_on_segments("unpack_segments", {p}, lengths, ", rows=$", {rows});
}

Expr segment_mask(const Lengths& lengths, std::int64_t max_length) {
  return call_on_segments("segment_mask", {}, lengths, ", max_length=$", {max_length});
}

Expr segment_repeat(const Expr& v, const Lengths& lengths, std::int64_t rows) {
  return call_on_segments("segment_repeat", {v}, lengths, ", rows=$", {rows});
}

Expr segment_sum(const Expr& x, const Lengths& lengths) {
  return call_on_segments("segment_sum", {x}, lengths);
}
Expr segment_mean(const Expr& x, const Lengths& lengths) {
  return call_on_segments("segment_mean", {x}, lengths);
}
Expr segment_max(const Expr& x, const Lengths& lengths) {
  return call_on_segments("segment_max", {x}, lengths);
}

Expr segment_matmul(const Expr& x, const Expr& w, const Lengths& lengths, Precision precision) {
  return call_on_segments("segment_matmul", {x, w}, lengths, keyword_for(precision));
}

Expr attention(const Expr& q, const Expr& k, const Expr& v, const AttentionOptions& options) {
  const auto parameter = [](const char* name) {
    return ExprNode::in_place(ExprNode::Form::in_lambda, name, {});
  };
  const auto argument = [](const char* pattern, std::vector<Expr> operands) {
    return ExprNode::in_place(ExprNode::Form::argument, pattern, std::move(operands));
  };
  std::vector<Keyword> keywords = {
      {"scale", options.scale}, {"sinks", options.sinks}, {"pages", options.pages}};
  if (options.causal) keywords.emplace_back("causal", argument("True", {}));
  if (options.window) keywords.emplace_back("window", *options.window);
  const Expr b = parameter("b");
  const Expr h = parameter("h");
  const Expr i = parameter("i");
  const Expr j = parameter("j");
  if (options.score) {
    const Expr score = options.score(parameter("s"), b, h, i, j);
    keywords.emplace_back("score", argument("lambda s, b, h, i, j: $", {score}));
  }
  if (options.mask) {
    keywords.emplace_back("mask", argument("lambda b, h, i, j: $", {options.mask(b, h, i, j)}));
  }
  if (options.lengths) keywords.emplace_back(ExprNode::argument_for(*options.lengths));
  if (options.query_lengths) {
    const auto [keyword, bounds] = ExprNode::argument_for(*options.query_lengths);
    keywords.emplace_back(formatted("query_{}", keyword), bounds);
  }
  return call_with_keywords("attention", {q, k, v}, keywords);
}

Expr dequantize_mx(const Expr& q, const Expr& s, std::int64_t axis) {
  return ExprNode::make(formatted("dequantize_mx($, $, {})", axis), {q, s});
}

}  // namespace kiln
