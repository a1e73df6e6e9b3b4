// The operations that anchor a kernel. Each adds a step that writes a temporary, and returns its value.
#pragma once

#include "runtime/lowering/array.hpp"

namespace kiln {

/// One of what an anchor gives. Its kernel computes it as `type`, and it counts as `dtype`.
struct Result {
  DType type;
  DType dtype;
  Dims shape;
};

/// The step has a store for each result. The scheduler drops those that nothing reads.
std::vector<Array> add_anchor(Program& program, Anchor anchor, std::span<const Result> results,
                              std::string_view text);

/// The same, for one result.
Array add_anchor(Program& program, Anchor anchor, const Result& result, std::string_view text);

/// With its operands stored and their batches broadcast, and the dtype of its result.
std::pair<Product, DType> typed_product(Program& program, const Array& left, const Array& right,
                                        Precision precision);

/// For what `typed_product` gave.
Array add_product(Program& program, const Product& product, DType dtype, const Dims& shape,
                  std::string_view text);

Array multiply_matrices(Program& program, const Array& left, const Array& right, Precision precision,
                        std::string_view text);

}  // namespace kiln
