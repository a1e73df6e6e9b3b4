#include "runtime/syntax/lexer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/syntax/advice.hpp"

namespace kiln {
namespace {

// Longer symbols come before their prefixes.
constexpr auto kSymbols = std::to_array<std::string_view>(
    {"...", "&&", "||", "//=", "**=", "<<=", ">>=", "//", "**", "<<", ">>", "+=", "-=", "*=", "/=",
     "%=",  "@=", "&=", "|=",  "^=",  "==",  "!=",  "<=", ">=", "+",  "-",  "*",  "/",  "%",  "@",
     "&",   "|",  "^",  "~",   "<",   ">",   "=",   "(",  ")",  "[",  "]",  ",",  ":",  "."});

constexpr auto kKeywords = std::to_array<std::string_view>({"None", "True", "False", "and", "or", "not"});

constexpr std::size_t kMostBytes = 256 << 10;

// <cctype> would follow the embedding program's locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_name_part(char c) { return is_letter(c) || is_digit(c); }

class Lexer {
 public:
  explicit Lexer(std::string_view program) : program_(program) {}

  std::vector<Token> run() {
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    if (program_.starts_with(kByteOrderMark)) at_ = kByteOrderMark.size();
    while (at_ < program_.size()) {
      begin_ = at_;
      read_token();
    }
    begin_ = at_;
    add(Token::Type::end);
    return std::move(tokens_);
  }

 private:
  char peek(std::size_t ahead = 0) const {
    return at_ + ahead < program_.size() ? program_[at_ + ahead] : '\0';
  }
  std::string_view text() const { return program_.substr(begin_, at_ - begin_); }
  void add(Token::Type type, Scalar number = 0) { tokens_.push_back({type, {begin_, at_}, text(), number}); }

  [[noreturn]] void refuse(std::string_view message) const {
    fail_at(ErrorCode::syntax, program_, {begin_, at_}, message);
  }

  void read_token() {
    const char first = peek();
    const bool ends_line = first == '\n' || (first == '\r' && peek(1) != '\n');
    if (first == ' ' || first == '\t' || (ends_line ? open_brackets_ > 0 : first == '\r')) {
      ++at_;
    } else if (first == '#') {
      at_ = std::min(program_.find_first_of("\r\n", at_), program_.size());
    } else if (first == '\\') {
      at_ += peek(1) == '\r' ? 2 : 1;
      if (peek() != '\n') refuse("a backslash must be the last character of its line");
      ++at_;
    } else if (ends_line || first == ';') {
      ++at_;
      add(Token::Type::separator);
    } else if (is_letter(first)) {
      while (is_name_part(peek())) ++at_;
      add(Token::Type::name);
    } else if (is_digit(first) || (first == '.' && is_digit(peek(1)))) {
      read_number();
    } else if (first == '"' || first == '\'') {
      at_ = std::min(program_.find_first_of(std::string{first, '\n'}, at_ + 1), program_.size());
      if (peek() != first) refuse("this string is not closed");
      ++at_;
      add(Token::Type::string);
    } else {
      read_symbol();
    }
  }

  void read_number() {
    const char letter = static_cast<char>(peek(1) | ' ');
    const int base = peek() != '0' ? 10 : letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    while (is_name_part(peek()) || peek() == '.') {
      const bool is_exponent = base == 10 && (peek() == 'e' || peek() == 'E');
      at_ += is_exponent && (peek(1) == '+' || peek(1) == '-') ? 2 : 1;
    }
    std::string digits = without_underscores(base);
    if (base != 10 || std::ranges::all_of(digits, is_digit)) {
      add(Token::Type::number, convert<std::int64_t>(digits.substr(base != 10 ? 2 : 0), "i64", base));
    } else if (digits.ends_with('j') || digits.ends_with('J')) {
      digits.pop_back();
      add(Token::Type::number, std::complex(0.0, convert<double>(digits, "f64")));
    } else {
      add(Token::Type::number, convert<double>(digits, "f64"));
    }
  }

  // One that does not stand between digits stays, and spoils the number.
  std::string without_underscores(int base) const {
    const auto is_place = [&](char c) { return base == 10 ? is_digit(c) : is_name_part(c) && c != '_'; };
    const std::string_view all = text();
    std::string digits;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (all[i] != '_' || i + 1 == all.size() || !is_place(all[i - 1]) || !is_place(all[i + 1])) {
        digits += all[i];
      }
    }
    return digits;
  }

  template <class Value, class... Base>
  Value convert(std::string_view digits, std::string_view dtype, Base... base) const {
    Value number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
    if (digits.empty() || end != digits.data() + digits.size()) {
      refuse(formatted("'{}' is not a number", text()));
    }
    if (error != std::errc()) refuse(formatted("{} is beyond the range of {}", text(), dtype));
    return number;
  }

  [[noreturn]] void refuse_character() {
    const auto byte = static_cast<unsigned char>(peek());
    at_ = std::min(at_ + std::max(std::countl_one(byte), 1), program_.size());
    if (byte <= ' ' || byte == 0x7f || !is_utf8(text())) refuse(formatted("unexpected byte {:#04x}", byte));
    refuse(formatted("unexpected '{}'{}{}", text(), byte > 0x7f ? ", which is not ASCII" : "",
                     advice_on_token(text())));
  }

  void read_symbol() {
    const auto* symbol =
        std::ranges::find_if(kSymbols, [&](auto s) { return program_.substr(at_).starts_with(s); });
    if (symbol == kSymbols.end()) refuse_character();
    at_ += symbol->size();
    if (*symbol == "(" || *symbol == "[") ++open_brackets_;
    if (*symbol == ")" || *symbol == "]") --open_brackets_;
    add(Token::Type::symbol);
  }

  std::string_view program_;
  std::size_t begin_ = 0;
  std::size_t at_ = 0;
  int open_brackets_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view program) {
  if (program.size() > kMostBytes) {
    fail(ErrorCode::limit, "the program has {} bytes, and the limit is 256 KiB; run it in parts",
         program.size());
  }
  return Lexer(program).run();
}

bool is_valid_name(std::string_view name) {
  return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, is_name_part) &&
         std::ranges::find(kKeywords, name) == kKeywords.end();
}

void fail_at(ErrorCode code, std::string_view program, Span span, std::string_view message) {
  constexpr std::size_t kContext = 80;
  const std::string_view before = program.substr(0, span.begin);
  const std::size_t line_begin = before.rfind('\n') + 1;  // npos + 1 is 0.
  const std::size_t shown_begin = span.begin - std::min(span.begin - line_begin, kContext);
  const std::size_t shown_end =
      std::min({program.find('\n', span.begin), program.size(), span.begin + kContext});
  std::string shown(program.substr(shown_begin, shown_end - shown_begin));
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, ' ');
  const std::size_t marked = std::max<std::size_t>(std::min(span.end, shown_end) - span.begin, 1);
  fail(code, "line {}, column {}: {}\n  {}\n  {}{}", std::ranges::count(before, '\n') + 1,
       span.begin - line_begin + 1, message, shown, std::string(span.begin - shown_begin, ' '),
       std::string(marked, '^'));
}

}  // namespace kiln
