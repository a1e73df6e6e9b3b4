#include "runtime/workload/notation.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/ir/functions.hpp"
#include "runtime/syntax/syntax.hpp"

namespace kiln {
namespace {

template <class Number>
std::optional<Number> read_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (end != text.data() + text.size() || error == std::errc::invalid_argument) return std::nullopt;
  if (error != std::errc()) fail(ErrorCode::argument, "{} is out of range", text);
  return number;
}

std::optional<Int> read_plain_integer(std::string_view text) {
  text = trimmed(text);
  const auto integer = read_number<Int>(text);
  // As in 4,096, which would pass for two numbers.
  if (integer && text.size() > 1 && text.starts_with('0')) {
    fail(ErrorCode::syntax, "'{}' starts with a zero; write a number without commas, as 4096", text);
  }
  return integer;
}

std::optional<Scalar> read_literal(std::string_view text) {
  if (text == "true" || text == "True") return true;
  if (text == "false" || text == "False") return false;
  if (const auto integer = read_number<Int>(text)) return *integer;
  if (const auto real = read_number<double>(text)) return *real;
  if (!text.ends_with('j')) return std::nullopt;
  text.remove_suffix(1);
  for (std::size_t split = 0; split < text.size(); ++split) {
    if (split > 0 && text[split] != '+' && text[split] != '-') continue;
    const auto real = split == 0 ? 0.0 : read_number<double>(text.substr(0, split));
    const auto imaginary = read_number<double>(text.substr(split));
    if (real && imaginary) return std::complex(*real, *imaginary);
  }
  return std::nullopt;
}

template <class T>
T look_up(std::string_view name, const Bindings& bindings, std::string_view wanted) {
  const auto found = bindings.find(name);
  if (found == bindings.end()) {
    std::vector<std::string_view> names;
    for (const auto& [known, value] : bindings) names.push_back(known);
    fail(ErrorCode::name, "'{}' is neither {} nor a 'for' variable{}", name, wanted, suggestion(name, names));
  }
  if (!std::holds_alternative<T>(found->second)) {
    fail(ErrorCode::dtype, "the variable '{}' is not {}", name, wanted);
  }
  return std::get<T>(found->second);
}

constexpr auto kArithmetic =
    std::to_array<std::string_view>({"add", "subtract", "multiply", "floor_divide", "remainder", "negative"});

// It is written as in a program, so that parser reads it.
Int read_arithmetic(std::string_view text, const Bindings& bindings) {
  const auto refuse = [&] { fail(ErrorCode::syntax, "cannot read '{}' as an integer", text); };
  if (split_at_commas(text).size() > 1) refuse();
  std::vector<Statement> statements;
  try {
    statements = parse(formatted("_ = f({})", text));
  } catch (const Error&) {
    refuse();
  }
  Expression& terms = statements.front().value;
  if (statements.size() != 1 || terms.back().form != Term::Form::call) refuse();
  terms.pop_back();

  Dims stack;
  for (const Term& term : terms) {
    if (term.form == Term::Form::number && term.number.dtype() == i64) {
      stack.push_back(term.number.integer());
    } else if (term.form == Term::Form::name) {
      stack.push_back(look_up<Int>(term.text, bindings, "a number"));
    } else if (term.form == Term::Form::operation && std::ranges::count(kArithmetic, term.text) > 0) {
      const HostNumber result =
          evaluate(find_function(term.text)->on_host,
                   {HostNumber::of(stack.end()[-term.arity]), HostNumber::of(stack.back()), {}});
      if (!result.is_i64()) fail(ErrorCode::argument, "'{}' overflows or divides by zero", text);
      stack.resize(stack.size() - term.arity);
      stack.push_back(static_cast<Int>(result.integer));
    } else {
      refuse();
    }
  }
  if (stack.size() != 1) refuse();
  return stack.front();
}

std::string write_real(double value) {
  const std::string digits = formatted("{}", value);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

}  // namespace

bool is_free_name(std::string_view name) {
  return is_valid_name(name) && !find_dtype(name) && !read_literal(name);
}

Int read_integer(std::string_view text, const Bindings& bindings) {
  text = trimmed(text);
  if (const auto integer = read_plain_integer(text)) return *integer;
  return bindings.contains(text) ? look_up<Int>(text, bindings, "a number") : read_arithmetic(text, bindings);
}

DType read_dtype(std::string_view text, const Bindings& bindings) {
  text = trimmed(text);
  return bindings.contains(text) ? look_up<DType>(text, bindings, "a dtype") : parse_dtype(text);
}

std::variant<TensorSpec, Scalar> read_argument(std::string_view text, const Bindings& bindings) {
  text = trimmed(text);
  const std::size_t bracket = text.find('[');
  if (bracket == std::string_view::npos) {
    if (find_dtype_as_typed(text.substr(0, text.find('('))) && !bindings.contains(text)) {
      fail(ErrorCode::syntax, "'{}' has no shape in brackets; write a tensor as f16[2,3]", text);
    }
    const auto literal = read_literal(text);
    return literal ? *literal : Scalar(read_integer(text, bindings));
  }
  if (!text.ends_with(']')) {
    fail(ErrorCode::syntax, "'{}' does not end in ']'; {}", text,
         text.ends_with(',') ? "remove the stray comma" : "write a tensor as f16[2,3]");
  }
  constexpr std::string_view kConstant = "const ";
  const std::size_t start = text.starts_with(kConstant) ? kConstant.size() : 0;
  TensorSpec spec = {.dtype = read_dtype(trimmed(text.substr(start, bracket - start)), bindings),
                     .shape = {},
                     .is_constant = start > 0};
  for (const std::string_view extent : split_at_commas(text.substr(bracket + 1, text.size() - bracket - 2))) {
    if (!extent.empty()) spec.shape.push_back(read_integer(extent, bindings));
  }
  return spec;
}

void Values::add(std::string_view text) {
  for (const std::string_view item : split_at_commas(text)) add_one(item);
  size_ = std::min(size_, kMostCombinations + 1);
}

void Values::add_one(std::string_view text) {
  if (const auto dtype = find_dtype_as_typed(text)) return runs_.push_back({size_++, *dtype});
  const std::size_t dots = text.find("..");
  const std::string_view rest = dots == std::string_view::npos ? text : text.substr(dots + 2);
  const std::size_t colon = rest.find(':');
  const auto first = read_plain_integer(text.substr(0, dots));
  const auto last = read_plain_integer(rest.substr(0, colon));
  const auto step = colon == std::string_view::npos ? 1 : read_plain_integer(rest.substr(colon + 1));
  if (!first || !last || !step || *step <= 0 || *first > *last) {
    fail(ErrorCode::syntax, "'{}' is not an integer, a dtype{}, or a rising range such as 1..64 or 8..64:8",
         text, suggestion(text, dtype_spellings()));
  }
  const std::uint64_t steps =
      (static_cast<std::uint64_t>(*last) - static_cast<std::uint64_t>(*first)) / *step;
  runs_.push_back({size_, *first, *step});
  size_ += static_cast<Int>(std::min<std::uint64_t>(steps, kMostCombinations)) + 1;
}

Binding Values::operator[](Int number) const {
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, number, {}, &Run::number));
  if (number == run.number) return run.first;
  // The product alone may overflow.
  return static_cast<Int>(std::get<Int>(run.first) +
                          (static_cast<std::uint64_t>(number - run.number) * run.step));
}

std::string write_scalar(const Scalar& scalar) {
  if (scalar.dtype() == boolean) return scalar.integer() != 0 ? "true" : "false";
  if (scalar.dtype() == i64) return std::to_string(scalar.integer());
  const std::complex<double> number = scalar.number();
  if (scalar.dtype() == f64) return write_real(number.real());
  return formatted("{}{}{}j", write_real(number.real()), std::signbit(number.imag()) ? "" : "+",
                   write_real(number.imag()));
}

}  // namespace kiln
