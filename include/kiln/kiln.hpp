// The whole C++ API.
//
// Source that uses it keeps compiling with later releases. They may append enumerators, and fields to its
// structs, so do not take those apart by structured bindings. Nothing in `detail` is promised.
#pragma once

#include "kiln/dtype.hpp"
#include "kiln/error.hpp"
#include "kiln/event.hpp"
#include "kiln/expr.hpp"
#include "kiln/graph.hpp"
#include "kiln/memory.hpp"
#include "kiln/operation.hpp"
#include "kiln/outputs.hpp"
#include "kiln/resource.hpp"
#include "kiln/runtime.hpp"
#include "kiln/scalar.hpp"
#include "kiln/signature.hpp"
#include "kiln/size_range.hpp"
#include "kiln/stream.hpp"
#include "kiln/tensor.hpp"
#include "kiln/user_code.hpp"
