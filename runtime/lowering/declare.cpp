#include "runtime/lowering/declare.hpp"

#include "base/fail.hpp"
#include "runtime/syntax/syntax.hpp"

namespace kiln {
namespace {

Buffer buffer_for(const Signature::Parameter& parameter) {
  const auto* spec = std::get_if<TensorSpec>(&parameter.type);
  if (spec == nullptr) {
    return {Buffer::Role::scalar, parameter.name, std::get<Scalar>(parameter.type).dtype(), {}};
  }
  if (spec->align < size_of(spec->dtype) || !std::has_single_bit(static_cast<unsigned>(spec->align))) {
    fail(ErrorCode::argument, "its alignment is {}, but must be a power of two and at least {}", spec->align,
         size_of(spec->dtype));
  }
  return {
      Buffer::Role::argument,    parameter.name,   spec->dtype, checked_layout(spec->shape, spec->strides),
      std::min(spec->align, 16), spec->is_constant};
}

int find_tensor(const Program& program, const std::map<std::string_view, int>& places,
                const std::string& name) {
  const auto found = places.find(name);
  if (found == places.end() || program.buffers[found->second].role != Buffer::Role::argument) {
    fail(ErrorCode::name, "an overlap names '{}', which is not a tensor argument", name);
  }
  return found->second;
}

}  // namespace

void check_constants(const Program& program) {
  const auto check = [&](int written, int read) {
    if (!program.assigned.contains(written) || !program.buffers[read].is_constant) return;
    fail(ErrorCode::argument, "'{}' is declared constant, but the program writes to {}",
         program.buffers[read].name,
         written == read ? "it" : "'" + program.buffers[written].name + "', which overlaps it");
  };
  for (const int written : program.assigned) check(written, written);
  for (const auto& [first, second] : program.overlapping) {
    check(first, second);
    check(second, first);
  }
}

Program declare_parameters(const Signature& signature) {
  if (signature.options.candidate < 0) fail(ErrorCode::argument, "the option 'candidate' cannot be negative");
  if (signature.parameters.size() > kMostArguments) {
    fail(ErrorCode::limit, "the program has {} arguments, and the limit is {}", signature.parameters.size(),
         kMostArguments);
  }
  if (signature.options.batch_invariant && signature.options.fast_math) {
    fail(ErrorCode::argument,
         "the options 'batch_invariant' and 'fast_math' exclude each other: with fast math, the compiler "
         "decides in each kernel what to round");
  }
  Program program;
  program.may_contract = signature.options.fast_math;
  program.is_batch_invariant = signature.options.batch_invariant;
  std::map<std::string_view, int> places;
  for (const Signature::Parameter& parameter : signature.parameters) {
    if (!is_valid_name(parameter.name)) {
      fail(ErrorCode::name, "'{}' is not a valid argument name", parameter.name);
    }
    if (!places.emplace(parameter.name, places.size()).second) {
      fail(ErrorCode::name, "argument '{}' is given twice", parameter.name);
    }
    within([&] { return "argument '" + parameter.name + "'"; },
           [&] { program.buffers.push_back(buffer_for(parameter)); });
  }
  for (const Overlap& overlap : signature.overlaps) {
    const int first = find_tensor(program, places, overlap.first);
    const int second = find_tensor(program, places, overlap.second);
    if (first == second) fail(ErrorCode::argument, "an overlap names '{}' twice", overlap.first);
    program.overlapping.insert(std::minmax(first, second));
    if (overlap.same_address) program.aliased.insert(std::minmax(first, second));
  }
  return program;
}

}  // namespace kiln
