// The whole C++ API.
#pragma once

#include "kiln/dtype.hpp"
#include "kiln/error.hpp"
#include "kiln/event.hpp"
#include "kiln/expr.hpp"
#include "kiln/memory.hpp"
#include "kiln/operation.hpp"
#include "kiln/outputs.hpp"
#include "kiln/resource.hpp"
#include "kiln/runtime.hpp"
#include "kiln/scalar.hpp"
#include "kiln/signature.hpp"
#include "kiln/stream.hpp"
#include "kiln/tensor.hpp"
#include "kiln/user_code.hpp"
