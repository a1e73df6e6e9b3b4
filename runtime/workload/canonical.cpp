#include "runtime/workload/canonical.hpp"

#include <algorithm>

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

}  // namespace

Signature canonical_signature(const Signature& signature, const std::set<int>& needed_values) {
  // Those of comments too: to take an argument for used does no harm.
  const std::vector<std::string_view> words = words_in(signature.program);
  const auto is_used = [&](const std::string& name) { return std::ranges::count(words, name) > 0; };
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

void check_arguments_are_used(const Signature& signature) {
  std::vector<std::string_view> words = words_in(signature.program);
  for (const auto& [name, type] : signature.parameters) {
    if (std::ranges::count(words, name) > 0) continue;
    for (const Signature::Parameter& other : signature.parameters) std::erase(words, other.name);
    fail(ErrorCode::name, "the program does not use the argument '{}'{}", name, suggestion(name, words));
  }
}

}  // namespace kiln
