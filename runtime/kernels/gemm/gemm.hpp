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
  Precision precision;

  /// With these, `batches` and `m` are their number and mean length, and serve only to choose a kernel.
  std::optional<Segments> segments = {};
  bool is_general = false;  ///< As in Problem.

  /// Whether a tile's rows of `operand`, which is `a` or `b` itself, may start anywhere.
  bool starts_at_any_row(const View& operand) const { return segments && &operand == &a; }

  /// In one matrix or mean segment. Lengths vary, so a segment ends in a tile that is half full.
  double tiles_down(int tile_m) const {
    return segments ? std::max((static_cast<double>(m) / tile_m) + 0.5, 1.0)
                    : static_cast<double>(ceil_div(m, tile_m));
  }

  /// To expect, and for any lengths.
  Int tiles(int tile_m, int tile_n) const;
  Int most_tiles(int tile_m, int tile_n) const;

  /// For a kernel's name.
  std::string_view element_name() const;
};

/// The tiles that a card works on at once cover about this many rows and columns.
constexpr Int kRasterRows = 2048;

/// With its last two axes exchanged.
View transposed(const View& view);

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

/// For too few tiles: a batch of products over parts of K, and their sum. Nothing, if K is too short.
Candidates plan_product_in_parts(const Problem& problem, const Product& product, Int wanted_parts);

/// The ways to run such a batch.
Candidates plan_parts(const Problem& problem, const Product& product);

/// Parts of K keep to one shape of tile, since they add to the kernels that a varying M needs.
enum class Tiles { any, one_shape };

/// Nothing, for operands that TMA cannot index and that are not worth copying.
Candidates plan_for_hopper(const Problem& problem, ProductShape shape, Tiles tiles);

}  // namespace kiln
