#pragma once

#include "runtime/kernels/candidate_builder.hpp"

namespace kiln {

/// What a message of `bytes` takes up in a mailbox: prelude/mailbox.cuh tags each 8 bytes with 8 more.
inline int slot_bytes(int bytes) { return 2 * static_cast<int>(round_up(bytes, 8)); }

/// Builds a kernel's Config and its parameter words together. A planner calls the `add_` functions in the
/// order of the template's fields, and names each by its path, such as "product.m". A test checks that the
/// two agree.
class LaunchBuilder {
 public:
  using Field = const std::string&;

  /// Adds a view of a formula as that field, and returns its type.
  using AddView = std::function<std::string(Field, const View&)>;

  /// `path` is the template's, such as "gemm/gemm_mma".
  LaunchBuilder(CandidateBuilder& candidate, std::string_view path, int threads);

  /// A launch that is finished on it meanwhile runs before this one.
  CandidateBuilder& candidate() const { return candidate_; }

  /// See Launch::choices. `name` is a literal.
  void note_choice(const char* name, Int value) { launch_.choices.emplace_back(name, value); }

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

  /// An SM changes its split of L1 and shared memory only when it is empty, and in a chain of dependent
  /// launches it may never be. With this, the blocks wait for an SM that has no more shared memory than
  /// `bytes`.
  void leave_l1_all_but(int bytes);

  void target_sm_90a() { launch_.kernel.needs_sm_90a = true; }

  void add_integer(Field field, Int value);
  /// For dividends of the index type, or of `bits`.
  void add_divisor(Field field, Int value, std::optional<int> bits = {});
  void add_space(Field field, const Dims& shape, int width = 1, std::optional<int> bits = {});

  /// For `batches` of matrices that are `tiles` down and across, of `tile` elements each, in groups of up to
  /// `most_rows` rows of tiles. Returns how many groups a matrix has.
  Int add_tile_scheduler(Field field, const Dims& batches, std::pair<Int, Int> tiles,
                         std::pair<Int, Int> tile, Int most_rows);

  /// Its reports name `text`, or without that the step's anchor.
  void add_fault_reporter(Field field, const std::string& text = {});

  /// Takes scratch for `slots` messages of `bytes` each, and returns it.
  View add_mailbox(Field field, Int slots, int bytes);

  /// A tensor of a type that the template spells out.
  void add_tensor(Field field, const View& view);

  /// For a view that `fits_tensor_map`.
  void add_tensor_map(const View& view, int box_rows, bool rounds_to_tf32 = false);

  /// Returns the type that accesses `view` in these chunks.
  std::string add_operand(Field field, const View& view, Chunking chunking);

  /// For a view that the template itself moves `bytes` at a time, where it could move `chunk_bytes`.
  void note_access(const View& view, int bytes, int chunk_bytes);

  /// Formulas that are given one name must have the same code.
  void add_formula(Field field, std::string_view type_name, const Formula& formula, Chunking chunking);
  void add_formula(Field field, std::string_view type_name, const Formula& formula, const AddView& add);

  /// A formula of single values, whose inputs are the tables of prelude/table.cuh.
  void add_formula(Field field, std::string_view type_name, const NodePtr& of_variables);

  /// Adds the launch to the candidate. `traits` follow the template in the kernel's name.
  void finish(const std::vector<std::string_view>& traits, Int blocks, int shared_bytes = 0);

 private:
  Parameters& begin(Field field);
  std::string add_strided(Field field, const View& view, Chunking chunking);
  void add_scalar(Field field, const Node& scalar);

  CandidateBuilder& candidate_;
  const Problem& problem_;
  Launch launch_;
  int index_bits_ = 64;
  int registers_ = 0;
  int work_ = 0;
};

}  // namespace kiln
