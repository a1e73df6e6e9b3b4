// Expected matrix products, and how near a kernel must come.
#pragma once

#include "tests/support/harness.hpp"

namespace kiln::test {

using EpilogueFormula = std::function<Number(Number, const Index&)>;

/// In f64, and then rounded to `dtype`, or else to the operands' own. `shape` is [batch..., m, n].
HostArray product_of(const HostArray& a, const HostArray& b, const Dims& shape,
                     const EpilogueFormula& finish = {}, std::optional<DType> dtype = {});

/// For normal operands of this dtype.
Tolerance tolerance_for(DType dtype, Int depth, std::string_view precision = "exact");

/// With rows, or else columns, that are `padding` elements longer than they need be.
Placement stored(const HostArray& matrix, bool is_transposed, Int padding = 0);

/// Checks each candidate for normal [m, k] by [k, n]. `kind` is a dtype, "tf32" or "split". Bit 1 of
/// `transposes` stores A by columns, and bit 0 stores B so.
void check_product(const std::string& kind, Int m, Int n, Int k, int transposes);

}  // namespace kiln::test
