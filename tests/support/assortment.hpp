#pragma once

#include "kiln/signature.hpp"

namespace kiln::test {

/// Every template, and each kind of dtype.
std::vector<Signature> assortment();

}  // namespace kiln::test
