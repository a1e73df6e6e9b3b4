#pragma once

#include "runtime/plan/problem.hpp"

namespace kiln {

/// Builds a kernel's Config and its parameter words together. A planner calls the `add_` functions in
/// the order of the fields of the template's struct.
class LaunchBuilder {
 public:
  LaunchBuilder(const Problem& problem, std::string family, int threads, const char* reason = nullptr);

  /// `reason` is a literal, which `kiln inspect` shows beside the value.
  void define(std::string name, Int value, const char* reason = nullptr);
  void define_type(std::string name, std::string type);
  void define_type(std::string name, DType dtype);

  /// Without this call, indices are 64 bits wide.
  void define_index(bool is_32_bits);

  /// Left to itself, the compiler saves registers by making a thread's loads wait for each other. Formulas
  /// with much work get more than `count`, so that they do not spill.
  void allow_registers(int count) { registers_ = count; }

  void set_cluster(int blocks) { launch_.cluster = blocks; }

  void make_persistent() { launch_.is_persistent = true; }

  void set_blocks_per_sm(int blocks) { launch_.kernel.blocks_per_sm = blocks; }

  void add_integer(Int value);
  void add_divisor(Int value);
  void add_space(const Dims& shape, int width = 1);

  /// Its reports name `text`, or without that the step's anchor.
  void add_fault_reporter(const std::string& text = {});

  /// Its boxes are the scratch buffer.
  void add_post();

  /// A tensor of a type that the template spells out.
  void add_tensor(const View& view);

  /// For a view that `fits_tensor_map`.
  void add_tensor_map(const View& view, int box_rows, bool rounds_to_tf32 = false);

  /// Returns the type that accesses `view` in these chunks.
  std::string add_operand(const View& view, Chunking chunking);

  /// For a view that the template itself moves `bytes` at a time, where it could move `chunk_bytes`.
  void note_access(const View& view, int bytes, int chunk_bytes);

  void add_formula(std::string_view type_name, const Formula& formula, Chunking chunking);

  /// `add` adds each of the formula's views, and returns its type.
  void add_formula(std::string_view type_name, const Formula& formula,
                   const std::function<std::string(const View&)>& add);

  /// `traits` follow the family in the kernel's name.
  Launch finish(const std::vector<std::string_view>& traits, Int blocks, int shared_bytes = 0);

 private:
  std::string add_strided(const View& view, Chunking chunking);
  void add_scalar(const Node& scalar);

  const Problem& problem_;
  Launch launch_;
  int index_bits_ = 64;
  int registers_ = 0;
  int work_ = 0;
};

}  // namespace kiln
