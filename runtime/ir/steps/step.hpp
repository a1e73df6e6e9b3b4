// A step is what becomes one kernel: an anchor, which is an operation of some kind, and the stores of its
// results.
#pragma once

#include "runtime/ir/steps/attention.hpp"
#include "runtime/ir/steps/draw.hpp"
#include "runtime/ir/steps/histogram.hpp"
#include "runtime/ir/steps/pack.hpp"
#include "runtime/ir/steps/pointwise.hpp"
#include "runtime/ir/steps/product.hpp"
#include "runtime/ir/steps/product_with_prologue.hpp"
#include "runtime/ir/steps/reduced_product.hpp"
#include "runtime/ir/steps/reduction.hpp"
#include "runtime/ir/steps/row_program.hpp"
#include "runtime/ir/steps/scan.hpp"
#include "runtime/ir/steps/search.hpp"
#include "runtime/ir/steps/segment_reduction.hpp"
#include "runtime/ir/steps/sort.hpp"
#include "runtime/ir/steps/tile_reduction.hpp"
#include "runtime/ir/steps/unpack.hpp"
#include "runtime/ir/steps/user_launch.hpp"

namespace kiln {

template <StepKind... Kinds>
using OneOf = std::variant<Kinds...>;

using Anchor =
    OneOf<Pointwise, Reduction, RowProgram, TileReduction, Scan, Sort, Search, Histogram, Draw, Product,
          ProductWithPrologue, ReducedProduct, Attention, Pack, Unpack, SegmentReduction, UserLaunch>;

struct Step {
  Anchor anchor;
  Stores stores;
  std::string text = {};  ///< The anchor as the program wrote it, for fault reports.

  bool is_pointwise() const { return std::holds_alternative<Pointwise>(anchor); }

  /// That of every target, unless the anchor has results of several shapes.
  const Dims& shape() const { return stores.front().target.layout.shape; }

  /// What the anchor's kind says.
  Traits traits() const;
  std::vector<std::string> names() const;
  std::vector<Segments> segments() const;
  Effort effort() const;
};

/// The graphs of a step's anchor and stores.
Roots roots_of(const Step& step);

/// Those of them that may be replaced by any graph of the same value: its stores', and its folds' operands.
std::vector<NodePtr*> formulas_of(Step& step);

/// That of a reduction's terms, of a row program's rows, or else of the step's targets.
const Dims& shape_of_work(const Step& step);

/// With their indices.
std::size_t count_targets(const Stores& stores);

/// Whether one kernel over `shape` can hold the step.
bool fits_one_kernel(const Step& step, const Dims& shape);

/// The views that an anchor reads, indices too.
std::vector<View> views_of(const Anchor& anchor);

/// The same for a step. The indices of its targets are among them.
std::vector<View> views_of(const Step& step);

}  // namespace kiln
