// For batch invariance, a product keeps only the candidates that add up all of K in order, on one kind of
// unit. The tile then changes no bit. These are the further rules that this takes.
#pragma once

#include "runtime/kernels/gemm/gemm.hpp"

namespace kiln {

/// Those of the step. For batch invariance, they first make each zero among the results positive.
Stores stores_of_product(const Problem& problem);

/// Whether a kernel may compute the product as its transpose. That changes the order in which the parts of
/// complex numbers, or the pieces of split ones, are added.
bool may_swap_operands(const Program& program, const ProductShape& shape);

/// Whether no other kernel may stand in for Hopper's. mma.sync gives their bits only for halves and integers.
bool needs_wgmma(const Problem& problem, const ProductShape& shape);
Candidates plan_on_wgmma_alone(const Problem& problem, const Product& product, const ProductShape& shape);

/// Refuses scales so far apart that the ordinary cores would take over from the tensor cores.
void check_scales(const Problem& problem, const Product& product);

}  // namespace kiln
