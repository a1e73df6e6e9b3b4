// Runs a program with every tensor, output and workspace poisoned and set among guard bytes.
#pragma once

#include <map>

#include "runtime/target/target.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/reference.hpp"
#include "tests/support/setup.hpp"

namespace kiln::test {

/// Where a tensor's elements lie: row-major unless there are strides, `offset` elements past an aligned
/// address.
struct Placement {
  Dims strides = {};
  Int offset = 0;
};

struct Input {
  std::string name;
  std::variant<HostArray, Scalar> value;
  Placement placement = {};
};

using Inputs = std::vector<Input>;

/// The outputs, and the arguments that were assigned to.
using Results = std::map<std::string, HostArray>;

/// Checks that nothing was written but the elements of the results.
Results run(const std::string& program, const Inputs& inputs, const Options& options = {});

/// The same for a program that must report a device fault, whose message holds each of `parts`.
Results run_to_fault(const std::string& program, const Inputs& inputs, const Options& options,
                     const std::vector<std::string>& parts);

/// As Options::candidate.
constexpr int kGeneral = 99;

/// That of the device on which kernels run.
Target device_target();

/// The number of the first step's best candidate whose reason has these words. There must be one.
int candidate_that(std::string_view says, const std::string& program, const Inputs& inputs);

/// Of the first kernel that the program launches on sm_90. It must have the constant.
Int constant_of(std::string_view name, const std::string& program, const Inputs& inputs);

/// Runs each of the planners' candidates.
void check_program(const std::string& program, const Inputs& inputs,
                   const std::function<void(const Results&)>& check);

/// The same, and compares the result `name` with `expected`.
void check_program(const std::string& program, const Inputs& inputs, const std::string& name,
                   const HostArray& expected, Tolerance tolerance = {});

/// A signature from the command line's notation, such as {"x=f16[2,3]", "s=0.5"}.
Signature signature_from(const std::string& program, const std::vector<std::string>& arguments);

/// The templates that a program launches on sm_90, and " +workspace" if it needs one.
std::string cut_of(const std::string& program, const std::vector<std::string>& arguments);

}  // namespace kiln::test
