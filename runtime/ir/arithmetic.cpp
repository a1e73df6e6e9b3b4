#include "runtime/ir/arithmetic.hpp"

#include "base/fail.hpp"
#include "runtime/core/layout.hpp"

namespace kiln {

HostScalar Arithmetic::call(HostFunction function, const std::vector<const HostScalar*>& operands) {
  const std::array three = {operands.front(), operands[operands.size() / 2], operands.back()};
  HostScalar result = {.value = kiln::evaluate(function, {three[0]->value, three[1]->value, three[2]->value}),
                       .is_computed = true};
  for (const HostScalar* operand : operands) {
    result.arguments.insert(operand->arguments.begin(), operand->arguments.end());
    result.has_extent |= operand->has_extent;
  }
  if (!result.arguments.empty()) {
    result.term = add({function, {term_of(*three[0]), term_of(*three[1]), term_of(*three[2])}});
  }
  return result;
}

int Arithmetic::term_of(const HostScalar& scalar) {
  if (scalar.term) return *scalar.term;
  return add(scalar.arguments.empty() ? Term{.constant = scalar.value}
                                      : Term{.argument = *scalar.arguments.begin()});
}

int Arithmetic::add(const Term& term) {
  const auto [place, is_new] = places_.try_emplace(
      {std::bit_cast<std::uintptr_t>(term.function), term.operands, term.argument, term.constant},
      terms_.size());
  if (is_new) terms_.push_back(term);
  return place->second;
}

std::vector<HostNumber> Arithmetic::evaluate(const IntegerAt& arguments) const {
  std::vector<HostNumber> values;
  values.reserve(terms_.size());
  for (const auto& [function, operands, argument, constant] : terms_) {
    if (function != nullptr) {
      values.push_back(
          kiln::evaluate(function, {values[operands[0]], values[operands[1]], values[operands[2]]}));
    } else {
      values.push_back(argument ? HostNumber::of(arguments(*argument)) : constant);
    }
  }
  return values;
}

LaunchIndex::Pick LaunchIndex::pick(const HostNumber& start_value, const HostNumber& stop_value) const {
  if (!start_value.is_i64() || !stop_value.is_i64()) return {};
  const auto from_start = [&](const HostNumber& bound) {
    return static_cast<Int>(bound.integer + (bound.integer < 0 ? extent : 0));
  };
  const Int first = from_start(start_value);
  if (!stop) return first >= 0 && first < extent ? Pick{first, 1} : Pick{};
  const Int begin = std::clamp<Int>(first, 0, extent);
  return {begin, ceil_div(std::clamp(from_start(stop_value), begin, extent) - begin, step)};
}

Int LaunchIndex::checked_first(const std::vector<HostNumber>& terms) const {
  const Pick picked = pick(terms);
  if (picked.count == planned.count && phase_of(picked) >= phase_of(planned)) return picked.first;
  const Int first = terms[start].checked_integer(text);
  if (!stop) {
    fail(ErrorCode::shape, "{} is {}, which is out of range for an axis of extent {}", text, first, extent);
  }
  terms[*stop].checked_integer(text);
  if (picked.count != planned.count) {
    fail(ErrorCode::shape, "{} picks {} elements, but was prepared for {}", text, picked.count,
         planned.count);
  }
  fail(ErrorCode::shape, "{} starts at {}, but was prepared for a multiple of {}; prepare it at an odd start",
       text, picked.first, phase_of(planned));
}

}  // namespace kiln
