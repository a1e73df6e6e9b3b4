#include "runtime/workload/canonical.hpp"

#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "base/spelling.hpp"
#include "runtime/core/layout.hpp"
#include "runtime/ir/user_code.hpp"

namespace kiln {
namespace {

Scalar one_of_kind(const Scalar& scalar) {
  if (scalar.dtype() == boolean) return true;
  if (scalar.dtype() == i64) return 1;
  return scalar.dtype() == f64 ? Scalar(1.0) : Scalar(std::complex(1.0, 0.0));
}

std::vector<std::string_view> sorted_words_in(const std::string& program) {
  std::vector<std::string_view> words = words_in(program);
  std::ranges::sort(words);
  return words;
}

}  // namespace

Signature canonical_signature(const Signature& signature, const std::set<int>& needed_values) {
  // Those of comments too: to take an argument for used does no harm.
  const std::vector<std::string_view> words = sorted_words_in(signature.program);
  const auto is_used = [&](std::string_view name) { return std::ranges::binary_search(words, name); };
  Signature canonical = {signature.program,
                         {},
                         {},
                         signature.options,
                         user_code_named_in(signature.program, signature.user_code)};
  for (int i = 0; i < std::ssize(signature.parameters); ++i) {
    if (!is_used(signature.parameters[i].name)) continue;
    auto& type = canonical.parameters.emplace_back(signature.parameters[i]).type;
    if (auto* spec = std::get_if<TensorSpec>(&type)) {
      spec->align = std::min(spec->align, TensorSpec().align);
      if (spec->strides == contiguous_layout(spec->shape).strides) spec->strides.clear();
    } else if (!needed_values.contains(i)) {
      type = one_of_kind(std::get<Scalar>(type));
    }
  }
  for (const Overlap& overlap : signature.overlaps) {
    if (is_used(overlap.first) && is_used(overlap.second)) canonical.overlaps.push_back(overlap);
  }
  return canonical;
}

Signature canonical_sweep(const Signature& signature, const SizeRanges& ranges) {
  std::set<int> all;
  std::map<std::string_view, const Signature::Parameter*> given;
  for (const auto& parameter : signature.parameters) {
    all.insert(static_cast<int>(all.size()));
    given.emplace(parameter.name, &parameter);
  }
  std::set<std::string_view> varying;
  for (const SizeRange& range : ranges) {
    for (const SizeRange::Use& use : range.uses) varying.insert(use.argument);
  }
  Signature canonical = canonical_signature(signature, all);
  for (auto& [name, type] : canonical.parameters) {
    if (auto* spec = std::get_if<TensorSpec>(&type); spec != nullptr && varying.contains(name)) {
      spec->strides = std::get<TensorSpec>(given.at(name)->type).strides;
    }
  }
  return canonical;
}

void check_arguments_are_used(const Signature& signature) {
  std::vector<std::string_view> words = sorted_words_in(signature.program);
  for (const auto& [name, type] : signature.parameters) {
    if (std::ranges::binary_search(words, std::string_view(name))) continue;
    for (const Signature::Parameter& other : signature.parameters) std::erase(words, other.name);
    fail(ErrorCode::name, "the program does not use the argument '{}'{}", name, suggestion(name, words));
  }
}

}  // namespace kiln
