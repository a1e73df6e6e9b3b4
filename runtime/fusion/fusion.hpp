// The ways in which steps become one kernel. Each leaves behind stores that nothing may read any more.
#pragma once

#include "runtime/fusion/schedule.hpp"

namespace kiln {

/// Moves a step up to an earlier one whose kernel it could share, past those that it does not depend on.
void bring_together(Program& program);

/// Makes a reduction over a few elements pointwise work, where that lets it join its readers or suits its
/// output. After row programs are formed, also where it can then join the other readers of its input.
void unroll_short_reductions(Program& program, Round round);

/// Merges neighbouring pointwise steps that have one shape and read the same memory.
void merge_pointwise(Program& program);

/// Merges reductions over the same rows with the neighbours that read those rows or their results.
void merge_rows(Program& program, const StepTest& is_worthwhile);

/// Merges `m = max(t)` with a `sum(exp(t - m))` that follows it. The step then has two stores.
void merge_online_softmax(Program& program);

/// These merge a reduction with the pointwise neighbours that have the shape of its terms and share their
/// memory.
void store_in_segment_reductions(Program& program);
void store_in_reductions(Program& program);

/// Has a row program total the columns of a matrix that it reads, for the reduction of those columns to
/// finish.
void total_columns_in_rows(Program& program, const StepTest& can_hold_rows);

/// Merges reductions over the same axes of one tensor, of which neither needs the other's result. Equal ones,
/// and equal products, are done once.
void merge_siblings(Program& program);

/// Puts a reduction of tiles before reductions that would read a matrix twice, once by rows and once by
/// columns, or whose inputs lie in different orders.
void reduce_tiles_first(Program& program);

/// Has the steps that write a temporary write the target of its one reader instead, if that only copies it.
/// A row program must still pass `can_hold_rows` there.
void skip_copies(Program& program, const StepTest& can_hold_rows);

/// Makes a product of few rows a sum of its operands' formulas, where that costs less than to store them.
void fuse_operands(Program& program);

/// Makes a pointwise step the epilogue of a product of pairs, if it reads two sets of one product's columns,
/// or two products that share their A.
void pair_products(Program& program);

/// Makes a pointwise step the epilogue of an anchor, if it alone reads one of its results.
void fuse_epilogues(Program& program, Round round);

/// Has a product read the codes of its weights, if its kernel can decode them.
void decode_in_products(Program& program);

/// Has a pointwise step compute a temporary that it alone reads, if that is larger than what it is made of.
void inline_expansions(Program& program);

/// Makes a reduction the epilogue of the product whose results only it reads.
void reduce_in_products(Program& program);

/// Makes a row program or a pointwise step the prologue of the products of few rows that alone read it.
void fuse_prologues(Program& program);

// These make formulas cheaper.

/// Computes in 32 bits the integers that are known to fit, such as positions.
void narrow_integers(Program& program);

/// Has a temporary's writer apply what all its readers would apply first: a cast to a narrower dtype, or a
/// function of a reduction's result that they would repeat.
void finish_temporaries(Program& program);

/// Computes a costly term of small inputs once, in a step of its own, if a large step would repeat it. A
/// row program must still pass `can_hold_rows`.
void hoist_broadcast_terms(Program& program, const StepTest& can_hold_rows);

// What these share.

/// The steps that read each buffer, and that of each store to it.
struct Uses {
  explicit Uses(const Program& program);

  /// Whether it is a temporary that one store fills, and that has no windows.
  bool is_written_once(const Program& program, int buffer) const;

  /// Of such a temporary, if it has just one.
  std::optional<std::size_t> only_reader(const Program& program, int buffer) const;

  std::map<int, std::set<std::size_t>> readers;
  std::map<int, std::vector<std::size_t>> writers;
};

/// In steps: how far work moves to its reader, and how far a step looks for another to share its kernel. The
/// limits keep the time to schedule in proportion to the program.
constexpr std::size_t kFarthestMove = 64;
constexpr Int kMostPassed = 8;

/// Whether work of step `from` that reads `inputs` would find them unchanged in step `to`, by that step's own
/// stores too.
bool can_move(const Program& program, const std::vector<View>& inputs, std::size_t from, std::size_t to);

/// The same, for the step's anchor.
inline bool can_move(const Program& program, std::size_t from, std::size_t to) {
  return can_move(program, views_of(program.steps[from].anchor), from, to);
}

/// The pointwise store that fills a temporary in row-major order, if step `reader` could compute its value
/// instead. Else null.
const Store* formula_of(const Program& program, const Uses& uses, int buffer, std::size_t reader);

/// The step as `decode_in_products` would leave it, if that would change it.
std::optional<Step> as_packed_product(const Program& program, const Uses& uses, std::size_t number);

/// Whether a kernel could decode the product's B, if it stood at step `number`.
bool can_decode_b(const Program& program, const Uses& uses, const Product& product, std::size_t number);

/// Whether one tensor is a large part of what each reads, and of a byte for each element of `shape`.
bool share_large_input(const Roots& x, const Roots& y, const Dims& shape);

/// Whether the step is a reduction whose inputs lie in different orders, and that tiles can serve.
bool needs_tiles(const Step& step);

/// Whether all that a step stores is its anchor's one result, as it is, in a temporary.
bool stores_bare_result(const Program& program, const Step& step);

/// Of the states of the folds in one reduction. A thread holds one for each row that it works on, and a block
/// exchanges them all through shared memory.
constexpr int kMostSiblingBytes = 32;

bool is_same_fold(const Fold& x, const Fold& y);
bool can_unroll(const Fold& fold);

/// For the stores of a row program over `shape`. One thread stores a row's own values, while the others may
/// have yet to read for their part of the row.
bool has_row_race(const Program& program, const Stores& stores, const Dims& shape);

/// What a card can issue while it moves a byte, as on an H100. Other cards have about as many.
constexpr double kInstructionsPerByte = 8;

/// Likewise while it starts a kernel.
constexpr double kInstructionsPerLaunch = 1e8;

/// Of the axes that have an extent, in memory.
Dims order_of(const View& view);

/// For the stores of a step that `can_take_shape`.
Stores reshaped(Stores stores, const Dims& shape);

/// Whether two steps may run in either order.
bool commute(const Program& program, const Step& x, const Step& y);

/// Whether the strides of all that a pointwise step reads and writes can express `shape`.
bool can_take_shape(const Step& pointwise, const Dims& shape);

/// Replaces a step by what `merged` makes of an earlier one and itself, if the earlier can pass those
/// between.
void merge_pairs(Program& program,
                 const std::function<std::optional<Step>(const Step&, const Step&)>& merged);

/// Puts the values of earlier stores over `shape` in place of the loads in `root` that read them back. False
/// if a load needs another thread's value.
bool forward(const Program& program, const std::vector<Store>& stores, const Dims& shape, NodePtr& root);

}  // namespace kiln
