#pragma once

#include "runtime/ir/functions.hpp"
#include "runtime/lowering/array.hpp"

namespace kiln {

/// The value of a real or an integer that no argument and no extent goes into, and else NaN.
double literal_of(const Array& x);

/// Promotes and broadcasts the operands, and fuses with them for as long as one kernel can hold it all.
Array apply(Program& program, const Function& function, std::vector<Array> operands);
Array apply(Program& program, std::string_view name, std::vector<Array> operands);

}  // namespace kiln
