#pragma once

#include "runtime/plan/formula.hpp"
#include "runtime/plan/plan.hpp"

namespace kiln {

/// Builds a kernel's Config and its parameter words together. A planner calls the `add_` functions in
/// the order of the fields of the template's struct.
class LaunchBuilder {
 public:
  LaunchBuilder(const Program& program, std::string family, int threads);

  void define(std::string name, Int value);
  void define_type(std::string name, std::string type);
  void define_type(std::string name, DType dtype);

  /// Without this call, indices are 64 bits wide.
  void define_index(bool is_32_bits);

  void add_integer(Int value);
  void add_divisor(Int value);
  void add_space(const Dims& shape, int width = 1);
  void add_fault_reporter();

  /// A tensor of a type that the template spells out.
  void add_tensor(const View& view);

  /// These are accessed in chunks of `width` along their last axis.
  void add_tensor(std::string type_name, const View& view, int width);
  void add_formula(std::string_view type_name, const Formula& formula, int width);
  void add_epilogue(const Formula& finish, const View& output, int width);

  /// `traits` follow the family in the kernel's name.
  Launch finish(const std::vector<std::string_view>& traits, Int blocks, int shared_bytes = 0);

 private:
  std::string tensor_type(const View& view, int width) const;

  const Program& program_;
  Launch launch_;
  int index_bits_ = 64;
};

}  // namespace kiln
