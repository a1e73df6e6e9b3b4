#include "runtime/workload/sizes.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "runtime/syntax/syntax.hpp"
#include "runtime/workload/notation.hpp"

namespace kiln {
namespace {

using Use = SizeRange::Use;

Int count_of(const SizeRange& range) { return ((range.last - range.first) / range.step) + 1; }

const Use& leader_of(const SizeRange& range) {
  const auto leader = std::ranges::find(range.uses, false, &Use::is_stride);
  if (leader == range.uses.end()) {
    fail(ErrorCode::argument, "no extent and no integer argument has this size");
  }
  return *leader;
}

// These bounds keep `scale * size + offset` within 64 bits.
void check_numbers(const SizeRange& range) {
  constexpr Int kLargest = Int{1} << 31;
  const auto is_small = [](Int number) { return number > -kLargest && number < kLargest; };
  if (!is_valid_name(range.name) || !is_free_name(range.name)) {
    fail(ErrorCode::name, "its name must be a word that is no dtype and no number");
  }
  if (range.first < 0 || range.last < range.first || range.step < 1) {
    fail(ErrorCode::argument, "{} is no range of sizes, which count up from 0 or more", values_text(range));
  }
  const auto has_small_numbers = [&](const Use& use) { return is_small(use.scale) && is_small(use.offset); };
  if (!is_small(range.last) || !std::ranges::all_of(range.uses, has_small_numbers)) {
    fail(ErrorCode::limit, "sizes, scales and offsets must lie below 2^31");
  }
  if (leader_of(range).scale == 0) fail(ErrorCode::argument, "its first use cannot have a scale of 0");
}

void check_use(const Use& use, const Signature::Parameter& parameter) {
  const auto* spec = std::get_if<TensorSpec>(&parameter.type);
  if (spec == nullptr) {
    if (std::get<Scalar>(parameter.type).dtype() == i64 && !use.is_stride && use.axis == 0) return;
    fail(ErrorCode::dtype, "'{}' is a scalar, so it must be an integer, and has no axis", use.argument);
  }
  if (use.axis < 0 || use.axis >= std::ssize(use.is_stride ? spec->strides : spec->shape)) {
    fail(ErrorCode::shape, "'{}' has no {} for the axis {}", use.argument,
         use.is_stride ? "stride" : "extent", use.axis);
  }
}

}  // namespace

std::string values_text(const SizeRange& range) {
  return formatted("{}..{}", range.first, range.last) + (range.step != 1 ? formatted(":{}", range.step) : "");
}

Sizes::Sizes(Signature signature, SizeRanges ranges)
    : signature_(std::move(signature)), ranges_(std::move(ranges)) {
  for (int i = 0; const auto& parameter : signature_.parameters) parameters_.emplace(parameter.name, i++);
  std::set<std::string_view> names;
  std::set<std::tuple<int, int, bool>> places;
  for (const SizeRange& range : ranges_) {
    const auto check = [&] {
      check_numbers(range);
      if (!names.insert(range.name).second) fail(ErrorCode::name, "another range has the same name");
      for (const Use& use : range.uses) {
        check_use(use, signature_.parameters[parameter_of(use)]);
        if (places.emplace(parameter_of(use), use.axis, use.is_stride).second) continue;
        fail(ErrorCode::argument, "the axis {} of '{}' already has a size", use.axis, use.argument);
      }
    };
    within([&] { return formatted("the range '{}'", range.name); }, check);
    count_ *= count_of(range);
    if (count_ > kMostSizes) {
      fail(ErrorCode::limit, "an operation may have 2^20 combinations of sizes at most; give a range a step");
    }
  }
}

int Sizes::parameter_of(const Use& use) const {
  const auto found = parameters_.find(use.argument);
  if (found == parameters_.end()) fail(ErrorCode::name, "there is no argument '{}'", use.argument);
  return found->second;
}

Dims Sizes::sizes_of(Int number) const {
  Dims sizes(ranges_.size());
  for (std::size_t i = ranges_.size(); i-- > 0; number /= count_of(ranges_[i])) {
    sizes[i] = ranges_[i].first + (number % count_of(ranges_[i]) * ranges_[i].step);
  }
  return sizes;
}

Signature Sizes::operator[](Int number) const {
  Signature signature = signature_;
  for (std::size_t i = 0; const Int size : sizes_of(number)) {
    for (const Use& use : ranges_[i++].uses) {
      const Int value = (use.scale * size) + use.offset;
      auto& type = signature.parameters[parameter_of(use)].type;
      if (auto* spec = std::get_if<TensorSpec>(&type)) {
        (use.is_stride ? spec->strides : spec->shape)[use.axis] = value;
      } else {
        type = Scalar(value);
      }
    }
  }
  return signature;
}

std::string Sizes::text_of(Int number) const {
  std::vector<std::string> parts;
  for (const Int size : sizes_of(number)) {
    parts.push_back(formatted("{}={}", ranges_[parts.size()].name, size));
  }
  return joined(parts, ", ");
}

Int Sizes::number_of(const ValueAt& arguments) const {
  Int number = 0;
  for (const SizeRange& range : ranges_) {
    const Use& use = leader_of(range);
    const int parameter = parameter_of(use);
    const auto* spec = std::get_if<TensorSpec>(&signature_.parameters[parameter].type);
    const auto* tensor = std::get_if<Tensor>(&arguments(parameter));
    const auto* scalar = std::get_if<Scalar>(&arguments(parameter));
    number *= count_of(range);
    // The check against the first size's plan then says what is wrong with it.
    if (spec != nullptr ? tensor == nullptr || tensor->shape().size() != spec->shape.size()
                        : scalar == nullptr || scalar->dtype() != i64) {
      continue;
    }
    const Int given = spec != nullptr ? tensor->shape()[use.axis] : scalar->integer();
    const __int128_t beyond_first = __int128_t{given} - use.offset - (use.scale * range.first);
    const __int128_t pitch = __int128_t{use.scale} * range.step;
    if (beyond_first % pitch != 0 || beyond_first / pitch < 0 || beyond_first / pitch >= count_of(range)) {
      fail(ErrorCode::shape, "'{}' {} {}, which fits no size of the prepared range {} = {}", use.argument,
           spec != nullptr ? formatted("has in axis {} the extent", use.axis) : "is", given, range.name,
           values_text(range));
    }
    number += static_cast<Int>(beyond_first / pitch);
  }
  return number;
}

}  // namespace kiln
