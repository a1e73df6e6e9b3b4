#pragma once

#include "runtime/ir/functions.hpp"
#include "runtime/lowering/array.hpp"

namespace kiln {

/// Promotes and broadcasts the operands, and fuses with them for as long as one kernel can hold it all.
Array apply(Program& program, const Function& function, std::vector<Array> operands);
Array apply(Program& program, std::string_view name, std::vector<Array> operands);

}  // namespace kiln
