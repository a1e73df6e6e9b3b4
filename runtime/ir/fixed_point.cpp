#include "runtime/ir/fixed_point.hpp"

#include "runtime/ir/functions.hpp"

namespace kiln {
namespace {

constexpr std::string_view kFixedPoint = "functions/fixed_point.cuh";
constexpr Function kLimb = {"limb", 2, "limb_of({operands})", Kind::real, Kind::real, kFixedPoint};
constexpr Function kAddend = {"addend", 2, "addend_of({operands})", Kind::real, Kind::real, kFixedPoint};
constexpr Function kValue = {"value",       4,          "value_of_limb({operands})", Kind::integer,
                             Kind::integer, kFixedPoint};

// A half needs fewer limbs than the f32 that it is widened to.
NodePtr unwidened(const NodePtr& term) {
  const bool is_half = term->form == Node::Form::convert &&
                       (term->operands[0]->type == f16 || term->operands[0]->type == bf16);
  return is_half ? term->operands[0] : term;
}

}  // namespace

FixedPoint::FixedPoint(const NodePtr& term, Int terms)
    : term_(unwidened(term)),
      precision_(term_->type == f16 ? 11 : (8 * size_of(term_->type)) - 8),
      exponents_(term_->type == f16 ? 30 : 254),
      span_bits_(5) {
  const auto addend_bits = [&] { return precision_ + std::min(1 << span_bits_, exponents_) - 1; };
  while (addend_bits() + bits_below(terms) > 63) --span_bits_;
}

Int FixedPoint::limbs() const { return 1 + ceil_div(exponents_, 1 << span_bits_); }
NodePtr FixedPoint::limb() const { return call_node(kLimb, u32, {term_, span_bits()}); }
NodePtr FixedPoint::addend() const { return call_node(kAddend, i64, {term_, span_bits()}); }

NodePtr FixedPoint::value_of(const NodePtr& total, const NodePtr& number) const {
  const int lowest_exponent = 2 - (exponents_ / 2) - precision_;
  return call_node(kValue, f64, {total, number, span_bits(), scalar_node(lowest_exponent)});
}

NodePtr FixedPoint::span_bits() const { return convert_node(scalar_node(span_bits_), u32); }

}  // namespace kiln
