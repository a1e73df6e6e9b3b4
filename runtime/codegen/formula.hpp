#pragma once

#include "runtime/ir/steps/program.hpp"

namespace kiln {

/// Tuned kernels lay out their threads to suit their first input. General ones take an input for each load,
/// since whether two read the same elements depends on the shapes, as in x * x.T.
enum class InputOrder : bool { largest_first, as_used };

/// Pointwise work as device code, apart from the views that it reads and writes. Planners rearrange the
/// views' axes, which the code does not depend on. prelude/tensor.cuh says how kernels call it.
class Formula {
 public:
  /// Which of the inputs that only a row program's stores need are loaded before its passes.
  enum class Holding : bool { unshared, all };

  /// These have `apply`; `store`; a `store` that takes an anchor's results; and what row_program.cuh calls.
  /// The totals of a row program's columns are its first outputs, the last of them first.
  static Formula of_value(const Roots& roots, const Dims& shape, InputOrder order,
                          std::string_view pattern = "{}");
  static Formula of_stores(const std::vector<Store>& stores, InputOrder order);
  static Formula of_epilogue(const std::vector<Store>& stores, InputOrder order);
  static Formula of_rows(const RowProgram& rows, const std::vector<Store>& stores,
                         Holding holding = Holding::unshared);

  /// This has a `store` that also gives a chunk of the fold's terms.
  static Formula of_terms(const Fold& fold, const std::vector<Store>& stores, const Dims& shape,
                          InputOrder order);

  /// This has an `apply` that takes an anchor's results, and gives the fold's term.
  static Formula of_results(const Fold& fold, const Dims& shape);

  /// This has an `apply(a, b)` on elements of its two views, which its kernel loads and widens by itself.
  static Formula of_pair(const NodePtr& term, const View& a);

  /// This has an `apply(variables, is_out_of_range)`. Its inputs are the tables of its elements.
  static Formula of_variables(const NodePtr& root);

  /// Like `of_stores`, but views that take turns along `axis` and leave no gap, as x[::2] and x[1::2] do,
  /// become one input or output: the first of them, whose chunks hold the elements of all.
  static Formula of_interleaved(const std::vector<Store>& stores, int axis);

  /// A view, as one of `count` that take turns. Most are the only one.
  struct Strand {
    View first;
    int count = 1;
    int phase = 0;

    /// The code for the place of its element `i` in a chunk.
    std::string element() const;
  };

  Strand output_strand(const View& target) const { return strand_among(written_, target); }

  /// `load` reads the first `held` of them, and the code reads the rest as it goes.
  std::vector<View> inputs;
  std::size_t held = 0;

  std::vector<View> outputs;
  std::vector<int> strand_counts;           ///< If it is interleaved: of each input, and then of each output.
  std::vector<const Node*> scalars;         ///< They belong to the program.
  std::vector<std::string_view> functions;  ///< Each once, in order of use.
  std::set<std::string_view> headers;       ///< Of templates/prelude, beyond what every kernel includes.
  int work = 0;                             ///< Its operations, weighted by the registers that they tie up.

  std::vector<const detail::UserCodeState*> user_code;  ///< Of each call of a user's function.

  std::vector<View> held_inputs() const { return {inputs.begin(), inputs.begin() + static_cast<Int>(held)}; }

  /// The first input, if `load` reads it from memory, and its elements.
  const View* leader() const { return held > 0 && inputs[0].buffer != kPositions ? inputs.data() : nullptr; }
  DType leading_dtype(DType otherwise) const { return leader() != nullptr ? leader()->dtype : otherwise; }
  int element_bytes() const { return size_of(leading_dtype(u8)); }

  /// For a kernel's name: the first few functions, and the dtype that is stored.
  std::vector<std::string_view> traits() const;

  /// These return a number, which an equal one that came earlier shares.
  std::size_t add_input(const View& view);
  std::size_t add_scalar(const Node& node);

  std::size_t add_output(const Strand& strand);

  /// `types` spells the type of each input, and then of each output.
  std::string render(std::string_view name, const std::vector<std::string>& types) const;

 private:
  Formula(Dims shape, std::vector<View> loaded);

  static Formula reading(const Roots& roots, const Dims& shape, std::size_t outputs, InputOrder order);
  static Formula storing(const std::vector<Store>& stores, InputOrder order, std::string_view head);
  Strand strand_among(const std::vector<View>& views, const View& view) const;
  std::string name_leaf(const Node& node);

  Dims shape_;
  std::vector<const Node*> loads_;    // That of each input, if they have one each.
  std::vector<View> read_, written_;  // If it is interleaved, along this axis.
  int axis_ = 0;
  std::vector<std::string> members_;
};

}  // namespace kiln
