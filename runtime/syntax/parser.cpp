#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.hpp"
#include "runtime/syntax/advice.hpp"
#include "runtime/syntax/lexer.hpp"

namespace kiln {
namespace {

using Form = Term::Form;
using Type = Token::Type;

struct Operator {
  std::string_view symbol;
  std::string_view function;
  int precedence;
};

constexpr int kComparison = 0;

// `**` binds tighter than a sign on its left and looser than one on its right, so unary() reads it.
constexpr auto kOperators = std::to_array<Operator>({
    {"<", "less", kComparison},
    {"<=", "less_equal", kComparison},
    {">", "greater", kComparison},
    {">=", "greater_equal", kComparison},
    {"==", "equal", kComparison},
    {"!=", "not_equal", kComparison},
    {"|", "bitwise_or", 1},
    {"^", "bitwise_xor", 2},
    {"&", "bitwise_and", 3},
    {"<<", "bitwise_left_shift", 4},
    {">>", "bitwise_right_shift", 4},
    {"+", "add", 5},
    {"-", "subtract", 5},
    {"*", "multiply", 6},
    {"/", "divide", 6},
    {"//", "floor_divide", 6},
    {"%", "remainder", 6},
    {"@", "matmul", 6},
    {"**", "pow", 7},
});

// The parser recurses once per bracket, sign or exponent, on a stack that belongs to the caller.
constexpr int kMaxNesting = 256;

const Operator* find_operator(std::string_view symbol) {
  const auto* found = std::ranges::find(kOperators, symbol, &Operator::symbol);
  return found == kOperators.end() ? nullptr : found;
}

class Parser {
 public:
  explicit Parser(std::string_view program) : program_(program), tokens_(tokenize(program)) {}

  std::vector<Statement> run() {
    std::vector<Statement> statements;
    while (peek().type != Type::end) {
      if (peek().type == Type::separator) {
        ++at_;
        continue;
      }
      statements.push_back(statement());
      if (!is_at_end_of_statement()) expected("the end of the statement");
    }
    if (statements.empty()) expected("a statement such as 'y = x + 1'");
    return statements;
  }

 private:
  const Token& peek() const { return tokens_[at_]; }
  std::size_t here() const { return peek().span.begin; }
  bool sees(std::string_view symbol) const { return peek().type == Type::symbol && peek().text == symbol; }

  bool is_at_end_of_statement() const { return peek().type == Type::separator || peek().type == Type::end; }

  bool accept(std::string_view symbol) {
    if (!sees(symbol)) return false;
    ++at_;
    return true;
  }

  [[noreturn]] void refuse(std::string_view message) const {
    fail_at(ErrorCode::syntax, program_, peek().span, message);
  }

  [[noreturn]] void expected(std::string_view what) const {
    for (const std::string_view word : {peek().text, at_ > 0 ? tokens_[at_ - 1].text : ""}) {
      const std::string advice = advice_on_token(word);
      if (!advice.empty()) refuse(formatted("a program has no '{}'{}", word, advice));
    }
    const bool at_end = peek().type == Type::end || peek().text == "\n";
    const std::string found = at_end ? "the end of the line" : formatted("'{}'", peek().text);
    refuse(formatted("expected {}, but found {}", what, found));
  }

  // The term spans from `begin` to the last token read.
  void emit(Form form, std::size_t begin, std::string_view text = {}, int arity = 0, Scalar number = 0) {
    terms_.push_back(
        {form, {begin, std::max(begin, tokens_[at_ - 1].span.end)}, std::string(text), arity, number});
  }

  Statement statement() {
    const std::size_t begin = here();
    Statement statement;
    if (is_valid_name(peek().text) && tokens_[at_ + 1].text == "(") {
      const std::size_t start = at_;
      atom();
      if (is_at_end_of_statement()) return {.targets = {}, .value = std::exchange(terms_, {})};
      at_ = start;
    }
    targets(statement);

    const std::string_view symbol = peek().text;
    const Operator* update =
        symbol.ends_with('=') ? find_operator(symbol.substr(0, symbol.size() - 1)) : nullptr;
    statement.is_update = update != nullptr && update->precedence != kComparison && !statement.unpacks;
    if (!statement.is_update && !sees("=")) expected("'='");
    ++at_;
    if (statement.is_update) terms_ = statement.targets[0];
    values();
    if (statement.is_update) emit(Form::operation, begin, update->function, 2);
    if (sees("=")) refuse("assignments do not chain; write a statement for each");
    statement.value = std::exchange(terms_, {});
    return statement;
  }

  // One, or a tuple of them with or without brackets.
  void targets(Statement& statement) {
    statement.unpacks = sees("[");
    const std::string_view closer = accept("(") ? ")" : accept("[") ? "]" : "";
    do {
      if (!is_valid_name(peek().text) || tokens_[at_ + 1].text == "(") expected("a name to assign to");
      postfix();
      statement.targets.push_back(std::exchange(terms_, {}));
      statement.unpacks |= sees(",");
    } while (accept(",") && !sees(closer.empty() ? "=" : closer));
    if (!closer.empty() && !accept(closer)) expected(formatted("',' or '{}'", closer));
  }

  // One value, or a tuple without brackets.
  void values() {
    const std::size_t begin = here();
    int count = 0;
    const bool is_starred = sees("*");
    do {
      item();
      ++count;
    } while (accept(",") && !is_at_end_of_statement());
    if (count > 1 || is_starred || tokens_[at_ - 1].text == ",") emit(Form::tuple, begin, {}, count);
  }

  void expression(int lowest_precedence = 0) {
    const std::size_t begin = here();
    unary();
    bool has_compared = false;
    while (const Operator* found = find_operator(peek().text)) {
      if (found->precedence < lowest_precedence) break;
      if (found->precedence == kComparison && std::exchange(has_compared, true)) {
        refuse("comparisons do not chain; write (a < b) & (b < c), with the brackets");
      }
      ++at_;
      expression(found->precedence + 1);
      emit(Form::operation, begin, found->function, 2);
    }
  }

  void unary() {
    if (nesting_++ > kMaxNesting) {
      fail_at(ErrorCode::limit, program_, peek().span, formatted("nested more than {} deep", kMaxNesting));
    }
    const std::size_t begin = here();
    if (accept("-")) {
      unary();
      emit(Form::operation, begin, "negative", 1);
    } else if (accept("~")) {
      unary();
      emit(Form::operation, begin, "bitwise_invert", 1);
    } else if (accept("+")) {
      unary();
    } else {
      postfix();
      if (accept("**")) {
        unary();
        emit(Form::operation, begin, "pow", 2);
      }
    }
    --nesting_;
  }

  void postfix() {
    const std::size_t begin = here();
    atom();
    while (sees("[") || sees(".")) {
      if (accept("[")) {
        if (sees("]")) expected("an index");
        tuple_or_single(here(), "]", &Parser::index);
        emit(Form::subscript, begin, {}, 2);
      } else {
        ++at_;
        if (peek().type != Type::name) expected("'T' or 'shape'");
        if (tokens_[at_ + 1].text == "(") {
          refuse_method(program_.substr(begin, tokens_[at_ - 1].span.begin - begin));
        }
        emit(Form::attribute, begin, tokens_[at_++].text, 1);
      }
    }
  }

  [[noreturn]] void refuse_method(std::string_view owner) const {
    // As torch in torch.nn.functional.gelu(x).
    if (const std::string_view first = owner.substr(0, owner.find('.')); is_module(first)) owner = first;
    refuse(formatted("a program has no {}{}", is_module(owner) ? "modules" : "methods",
                     advice_on_method(owner, peek().text)));
  }

  void atom() {
    const Token& token = peek();
    const std::size_t begin = here();
    if (accept("(")) {
      tuple_or_single(begin, ")", &Parser::item);
    } else if (accept("[")) {
      const int count = list("]", &Parser::item);
      emit(Form::list, begin, {}, count);
    } else if (accept("...")) {
      emit(Form::ellipsis, begin);
    } else if (token.type == Type::number) {
      ++at_;
      emit(Form::number, begin, {}, 0, token.number);
    } else if (token.type == Type::string) {
      ++at_;
      emit(Form::string, begin, token.text.substr(1, token.text.size() - 2));
    } else if (sees_lambda() && tokens_[at_ + 1].text != ":") {
      refuse("a lambda can only be the score or the mask of attention");
    } else if (token.type == Type::name) {
      ++at_;
      name_or_call(token);
    } else {
      expected("a value");
    }
  }

  void name_or_call(const Token& name) {
    if (name.text == "None") {
      emit(Form::none, name.span.begin);
    } else if (name.text == "True" || name.text == "False") {
      emit(Form::number, name.span.begin, {}, 0, name.text == "True");
    } else if (!is_valid_name(name.text)) {
      --at_;
      expected("a value");
    } else if (accept("(")) {
      const int count = list(")", &Parser::argument);
      emit(Form::call, name.span.begin, name.text, count);
    } else {
      emit(Form::name, name.span.begin, name.text);
    }
  }

  int list(std::string_view closer, void (Parser::*element)()) {
    int count = 0;
    while (!accept(closer)) {
      (this->*element)();
      ++count;
      if (!accept(",") && !sees(closer)) expected(formatted("',' or '{}'", closer));
    }
    return count;
  }

  void tuple_or_single(std::size_t begin, std::string_view closer, void (Parser::*element)()) {
    const int count = list(closer, element);
    if (count != 1 || tokens_[at_ - 2].text == "," || terms_.back().form == Form::starred) {
      emit(Form::tuple, begin, {}, count);
    }
  }

  void item() {
    const std::size_t begin = here();
    const bool is_starred = accept("*");
    expression();
    if (is_starred) emit(Form::starred, begin, {}, 1);
  }

  void argument() {
    const Token& first = peek();
    const bool is_keyword = first.type == Type::name && tokens_[at_ + 1].text == "=";
    if (!is_keyword) return sees_lambda() ? lambda() : item();
    at_ += 2;
    sees_lambda() ? lambda() : expression();
    emit(Form::keyword, first.span.begin, first.text, 1);
  }

  // An argument of the program may be named lambda too.
  bool sees_lambda() const {
    return peek().text == "lambda" && (is_valid_name(tokens_[at_ + 1].text) || tokens_[at_ + 1].text == ":");
  }

  void lambda() {
    const std::size_t begin = here();
    if (std::exchange(is_in_lambda_, true)) refuse("a lambda cannot hold another");
    std::vector<std::string> parameters;
    for (++at_; !accept(":");) {
      if (!is_valid_name(peek().text)) expected("the name of a parameter");
      if (std::ranges::count(parameters, peek().text) > 0) refuse("two parameters have this name");
      parameters.emplace_back(tokens_[at_++].text);
      if (!accept(",") && !sees(":")) expected("',' or ':'");
    }
    Expression outer = std::exchange(terms_, {});
    expression();
    Expression body = std::exchange(terms_, std::move(outer));
    emit(Form::lambda, begin);
    terms_.back().parameters = std::move(parameters);
    terms_.back().body = std::move(body);
    is_in_lambda_ = false;
  }

  void index() {
    const std::size_t begin = here();
    if (sees(":")) {
      emit(Form::none, begin);
    } else {
      expression();
    }
    if (!sees(":")) return;
    for (int bound = 0; bound < 2; ++bound) {
      if (accept(":") && !sees(":") && !sees(",") && !sees("]")) {
        expression();
      } else {
        emit(Form::none, here());
      }
    }
    emit(Form::slice, begin, {}, 3);
  }

  std::string_view program_;
  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int nesting_ = 0;
  bool is_in_lambda_ = false;
  Expression terms_;
};

}  // namespace

std::vector<Statement> parse(std::string_view program) { return Parser(program).run(); }

}  // namespace kiln
