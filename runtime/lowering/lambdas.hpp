// A lambda becomes a formula of single values. Its parameters are `variable` nodes, and the tensors that it
// reads are `element` nodes, so nothing is stored for each pair of a query and a key.
#pragma once

#include "runtime/lowering/object.hpp"

namespace kiln {

/// `name` is a literal. An integer lies within `bound` of 0.
Object variable(std::string_view name, DType dtype, Int bound = 0);

bool has_variables(const Object& object);

/// `base[index]`, where either has variables.
Object element_of(Program& program, const Object& base, const Object& index);

/// What `lambda`, the argument for the parameter `name`, makes of these variables.
Array apply_lambda(Program& program, std::string_view name, const Object& lambda,
                   const std::vector<Object>& variables);

/// A single value as a formula of `type`.
NodePtr as_formula(Program& program, const Array& value, DType type);

}  // namespace kiln
