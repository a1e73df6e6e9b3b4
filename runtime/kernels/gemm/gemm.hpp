// What the matrix product planners share.
#pragma once

#include "runtime/kernels/launch_builder.hpp"
#include "runtime/kernels/planners.hpp"

namespace kiln {

/// A product with its batch axes collapsed, indexed as in gemm/product.cuh.
struct ProductShape {
  Dims batches = {};
  Int m = 0;
  Int n, k;
  View a;
  View b;
  Formula epilogue;
  DType dtype;
  Precision precision;
  std::optional<Unit> unit = {};  ///< The tensor cores that suit the operands.

  /// With these, `batches` and `m` are their number and mean length, and serve only to choose a kernel.
  std::optional<Segments> segments = {};
  bool is_general = false;  ///< As in Problem.

  /// The second B of a product of pairs, which lies as the first does but for these. Half of a tile's extent
  /// along that operand then comes from each.
  struct Second {
    int buffer;
    Int shift;             ///< Of its offset.
    bool is_of_a = false;  ///< Where a kernel has swapped the operands.
  };
  std::optional<Second> second = {};

  /// If it is not 0, the first batch axis counts stretches of K that are this long, and only the output moves
  /// along it.
  Int stretch = 0;

  /// With this, the epilogue gives its terms, and its output takes a state for each strip of columns.
  const Fold* row_fold = nullptr;

  /// As in Product. With a decoding, `b` holds the codes. With scales, each part of an operand has its own.
  const Decoding* decoding = nullptr;
  std::vector<BlockScales> scales_of_a = {}, scales_of_b = {};

  bool is_scaled() const { return !scales_of_a.empty(); }

  /// Whether each K block of this length has one scale for each row and column, which a thread can index
  /// cheaply.
  bool can_scale_blocks_of(Int length) const;

  /// That one tile sums over, at most.
  Int depth() const { return stretch > 0 ? stretch : k; }

  int parts_of_a() const { return second && second->is_of_a ? 2 : 1; }
  int parts_of_b() const { return second && !second->is_of_a ? 2 : 1; }

  /// `operand`, which is `a` or `b` itself, followed by its second if it has one.
  std::vector<View> parts_of(const View& operand) const;

  /// Whether a tile's rows of `operand`, which is `a` or `b` itself, may start anywhere.
  bool starts_at_any_row(const View& operand) const { return segments && &operand == &a; }

  /// In one matrix or mean segment. Lengths vary, so a segment ends in a tile that is half full.
  double tiles_down(int tile_m) const {
    return segments ? std::max((static_cast<double>(m) / tile_m) + 0.5, 1.0)
                    : static_cast<double>(ceil_div(m * parts_of_a(), tile_m));
  }

  /// To expect, and for any lengths.
  Int tiles(int tile_m, int tile_n) const;
  Int most_tiles(int tile_m, int tile_n) const;

  /// For a kernel's name.
  std::string_view element_name() const;
};

/// The tiles that a card works on at once cover about this many rows and columns.
constexpr Int kRasterRows = 2048;

/// As gemm/strip.cuh has it.
constexpr int kStripWidth = 64;

/// A product that is only a piece of a candidate gets the best of the ways to run it, and no other.
enum class Offer : bool { all, best };

using ShapePlanner = std::function<Candidates(const Problem&, const ProductShape&)>;

/// By their estimates.
Candidates ranked(Candidates candidates);

/// `epilogue` has the product's axes.
ProductShape collapsed_shape(const Problem& problem, const Product& product, Formula epilogue,
                             const Fold* row_fold = nullptr);

/// Whether neighbours in memory are neighbours along K.
bool is_k_major(const View& operand);

/// With its contiguous axis last.
inline View as_rows(const View& operand) { return is_k_major(operand) ? operand : transposed(operand); }

/// Whether the operand's contiguous runs consist of whole, aligned chunks of `bytes`.
/// `operand` is one of the shape's own.
bool has_whole_chunks(const Program& program, const ProductShape& shape, const View& operand, int bytes);

/// Adds the constants of a `Product`, and its fields up to the epilogue. Its scheduler takes `cluster_size`
/// tiles as one.
void begin_product(LaunchBuilder& builder, const ProductShape& shape, int tile_m, int tile_n,
                   int cluster_size = 1);

/// For a kernel that scales its sums, and whose warps take `columns` each. False if each column needs its
/// own.
bool shares_column_scales(const ProductShape& shape, int columns);
void define_column_scales(LaunchBuilder& builder, const ProductShape& shape, int columns);

void define_reading_ahead(LaunchBuilder& builder, bool reads_ahead);

/// Adds the formula of a shape that has a `row_fold`.
void add_reducing_epilogue(LaunchBuilder& builder, const ProductShape& shape);

/// Adds a whole `StridedProduct`.
void add_strided_product(LaunchBuilder& builder, const ProductShape& shape, int tile_m, int tile_n);

/// Adds a `GroupedTileScheduler`, and before it the launch that lists its tiles.
void add_grouped_tile_scheduler(LaunchBuilder& builder, const ProductShape& shape, int height, int width);

Candidates plan_gemm_mma(const Problem& problem, const ProductShape& shape);
Candidates plan_gemm_fma(const Problem& problem, const ProductShape& shape);

Candidate plan_gemm_fold(const Problem& problem, const ProductShape& shape, const Fold& fold,
                         const Formula& term);

/// A sum over the products of the elements reads an operand again for each of the other's rows. But it takes
/// any strides at the speed of memory, and shares out a long K over the whole card. Nothing, unless the
/// product is thin.
Candidates plan_product_as_sum(const Problem& problem, const Product& product);

/// Nothing, unless A has few rows, and B is declared constant, is codes, or is too narrow for the other
/// kernels when batch invariance forbids them to split K.
Candidates plan_product_of_few_rows(const Problem& problem, const Product& product);

/// For too few tiles: a batch of products over stretches of K, and their sum. Nothing, if K is too short.
Candidates plan_product_in_stretches(const Problem& problem, const Product& product);

/// For a last wave of tiles that would leave most SMs idle: the whole waves, and then the rest as a product
/// of its own, whose tiles are smaller or share out K. `planner` gives the best way to run each. Nothing, if
/// no cut helps.
Candidates plan_with_tail(const Problem& problem, const ProductShape& shape, const ShapePlanner& planner);

/// A real product of twice the columns and twice the K. Nothing, unless the product is complex and large.
Candidates plan_complex_product(const Problem& problem, const Product& product);

/// Adds the launches of a product that stores its results in `target`, and returns its reason.
std::string add_product(CandidateBuilder& candidate, const Product& product, const View& target);

/// Adds the launches of a reduction that makes the step's own stores.
CandidateBuilder::Estimate add_reduction(CandidateBuilder& candidate, const Reduction& reduction);

/// For a product that has a decoding: its weights in the scratch buffer, and then a plain product.
Candidate plan_decoded_first(const Problem& problem, const Product& product);

/// The kernels that decode as they multiply. Nothing, if they cannot read the codes.
Candidates plan_packed(const Problem& problem, ProductShape shape, Offer offer);

/// For a product of pairs: its two products one after the other, and then its epilogue.
Candidate plan_pair_apart(const Problem& problem, const Product& product);

/// On the fastest units that can take it, best first.
Candidates plan_piece(const Problem& problem, const ProductShape& shape);

/// Whether there is a K block to fetch, and each has one set of scales. Hopper's kernels need both.
bool can_fill_stages(const ProductShape& shape);

/// Nothing, for operands that TMA cannot index and that are not worth copying.
Candidates plan_for_hopper(const Problem& problem, ProductShape shape, Offer offer);

/// Whether Hopper's tensor cores can multiply such operands, and the target has them.
inline bool suits_hopper(const Target& target, std::optional<Unit> unit) {
  return target.features.has_wgmma && unit >= Unit::tensor_tf32;
}

}  // namespace kiln
