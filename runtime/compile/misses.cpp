#include "runtime/compile/misses.hpp"

#include "base/fail.hpp"
#include "runtime/core/layout.hpp"
#include "runtime/ir/user_code.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/workload/sweep.hpp"

namespace kiln {
namespace {

// In the order of how seldom each is a miss's cause.
enum class Aspect : std::uint8_t { shape, strides, alignment, overlaps, options, user_code, arch, dtype };

struct Difference {
  Aspect aspect;
  std::string text;
};

using Differences = std::vector<Difference>;

struct Call {
  Signature signature;
  int arch;
};

const Signature::Parameter* find_parameter(const Signature& signature, const std::string& name) {
  const auto found = std::ranges::find(signature.parameters, name, &Signature::Parameter::name);
  return found != signature.parameters.end() ? &*found : nullptr;
}

std::string type_text(const Signature::Parameter* parameter) {
  if (parameter == nullptr) return "no argument";
  const auto* tensor = std::get_if<TensorSpec>(&parameter->type);
  if (tensor != nullptr) return std::string(name_of(tensor->dtype));
  return formatted("a scalar {}", name_of(std::get<Scalar>(parameter->type).dtype()));
}

std::string constancy_text(const TensorSpec& tensor) {
  return tensor.is_constant ? "constant" : "not constant";
}

std::string strides_text(const TensorSpec& tensor) {
  return tensor.strides.empty() ? "contiguous" : "strided by " + to_string(tensor.strides);
}

std::string overlaps_text(const Signature& signature) {
  std::set<std::string> pairs;
  for (const auto& [first, second, same_address] : signature.overlaps) {
    pairs.insert(formatted("{} {} {}", std::min(first, second), same_address ? "starting at" : "overlapping",
                           std::max(first, second)));
  }
  return pairs.empty() ? "no overlap" : joined(pairs, " and ");
}

Differences compare(const Call& ours, const Call& cached) {
  Differences differences;
  const auto note = [&](Aspect aspect, const std::string& subject, const auto& value,
                        const auto& cached_value, std::string_view unit = {}) {
    if (value == cached_value) return;
    differences.push_back({aspect, formatted("{} {}{}; cached for {}", subject, value, unit, cached_value)});
  };
  note(Aspect::arch, "the GPU is", target_for(ours.arch).name(), target_for(cached.arch).name());
  for (const Signature::Parameter& parameter : ours.signature.parameters) {
    const std::string& name = parameter.name;
    const Signature::Parameter* other = find_parameter(cached.signature, name);
    note(Aspect::dtype, name + " is", type_text(&parameter), type_text(other));
    if (other == nullptr || other->type.index() != parameter.type.index()) continue;
    if (const auto* scalar = std::get_if<Scalar>(&parameter.type)) {
      if (scalar->dtype() != std::get<Scalar>(other->type).dtype()) continue;
      note(Aspect::shape, name + " is", scalar->integer(), std::get<Scalar>(other->type).integer());
      continue;
    }
    const auto& x = std::get<TensorSpec>(parameter.type);
    const auto& y = std::get<TensorSpec>(other->type);
    note(Aspect::shape, name + " has shape", to_string(x.shape), to_string(y.shape));
    note(Aspect::strides, name + " is", strides_text(x), strides_text(y));
    note(Aspect::alignment, name + " is aligned to", x.align, y.align, x.align > 1 ? " bytes" : " byte");
    note(Aspect::options, name + " is", constancy_text(x), constancy_text(y));
  }
  for (const Signature::Parameter& other : cached.signature.parameters) {
    if (find_parameter(ours.signature, other.name) != nullptr) continue;
    note(Aspect::dtype, other.name + " is", type_text(nullptr), type_text(&other));
  }
  note(Aspect::overlaps, "the call has", overlaps_text(ours.signature), overlaps_text(cached.signature));
  for (const UserCode& code : ours.signature.user_code) {
    if (std::ranges::count(cached.signature.user_code, code) > 0) continue;
    differences.push_back(
        {Aspect::user_code, formatted("{} was cached with another source, header or declaration",
                                      UserCodeState::of(code).name)});
  }
  const Options& options = ours.signature.options;
  note(Aspect::options, "candidate is", options.candidate, cached.signature.options.candidate);
  for (const auto& [name, member] : kSwitches) {
    if (member == &Options::dependent_launch && !target_for(ours.arch).features.has_dependent_launch) {
      continue;
    }
    note(Aspect::options, formatted("{} is", name), options.*member, cached.signature.options.*member);
  }
  return differences;
}

int distance(const Differences& differences) {
  int sum = 0;
  for (const Difference& difference : differences) sum += 1 << static_cast<int>(difference.aspect);
  return sum;
}

// `call`, but like `model` in one respect. Shapes and dtypes stay: changed alone, they seldom make sense.
Call adopting(Aspect aspect, Call call, const Call& model) {
  if (aspect == Aspect::arch) call.arch = model.arch;
  if (aspect == Aspect::options) call.signature.options = model.signature.options;
  if (aspect == Aspect::user_code) call.signature.user_code = model.signature.user_code;
  if (aspect == Aspect::overlaps) call.signature.overlaps = model.signature.overlaps;
  for (auto& [name, type] : call.signature.parameters) {
    const Signature::Parameter* other = find_parameter(model.signature, name);
    auto* tensor = std::get_if<TensorSpec>(&type);
    const auto* like = other != nullptr ? std::get_if<TensorSpec>(&other->type) : nullptr;
    if (tensor == nullptr || like == nullptr) continue;
    if (aspect == Aspect::alignment) tensor->align = like->align;
    if (aspect == Aspect::options) tensor->is_constant = like->is_constant;
    if (aspect == Aspect::strides) tensor->strides = like->strides;
  }
  return call;
}

bool is_cached(const Call& call, KernelCache& cache) {
  try {
    return std::ranges::all_of(plan(call.signature, target_for(call.arch)).kernels(),
                               [&](const Kernel* kernel) { return cache.has(render(*kernel), call.arch); });
  } catch (const Error&) {
    return false;
  }
}

// As most workloads have it: aligned, contiguous, apart, and with the usual options.
Call tidied(const Call& call) {
  Call tidy = {{call.signature.program, call.signature.parameters, {}, {}, call.signature.user_code},
               call.arch};
  for (auto& [name, type] : tidy.signature.parameters) {
    if (auto* tensor = std::get_if<TensorSpec>(&type)) *tensor = {tensor->dtype, tensor->shape};
  }
  return tidy;
}

std::vector<Call> cached_calls(const Call& call, KernelCache& cache) {
  std::set<std::pair<std::string, std::string>> distinct;
  for (const auto& [id, entry] : cache.list_for(call.signature.program)) {
    distinct.emplace(entry.call, entry.arch);
  }
  std::vector<Call> calls;
  for (const auto& [op, arch] : distinct) {
    try {
      calls.push_back({Sweep({op})[0], parse_target(arch).arch});
    } catch (const Error&) {
      continue;  // Another release may have written it.
    }
  }
  // An entry names only the first program that needed it.
  if (Call tidy = tidied(call); is_cached(tidy, cache)) calls.push_back(std::move(tidy));
  return calls;
}

}  // namespace

std::string explain_miss(const Signature& call, int arch, KernelCache& cache) {
  const Call ours = {call, arch};
  const std::vector<Call> calls = cached_calls(ours, cache);
  if (calls.empty()) return "the cache has no kernel that was built for this program";
  const Call& nearest =
      *std::ranges::min_element(calls, {}, [&](const Call& c) { return distance(compare(ours, c)); });
  Differences differences = compare(ours, nearest);
  if (differences.empty()) {
    return "this very call was cached, but by another release of Kiln or NVRTC, or a part has gone since";
  }
  // Most differences are beside the point. One that would have sufficed alone is the cause.
  for (const Aspect aspect : {Aspect::arch, Aspect::user_code, Aspect::options, Aspect::overlaps,
                              Aspect::alignment, Aspect::strides}) {
    if (std::ranges::count(differences, aspect, &Difference::aspect) == 0) continue;
    if (!is_cached(adopting(aspect, ours, nearest), cache)) continue;
    std::erase_if(differences, [&](const Difference& difference) { return difference.aspect != aspect; });
    break;
  }
  std::ranges::stable_sort(differences, std::greater(), &Difference::aspect);
  std::vector<std::string_view> texts;
  for (const Difference& difference : differences) texts.push_back(difference.text);
  return joined(texts, ", and ");
}

}  // namespace kiln
