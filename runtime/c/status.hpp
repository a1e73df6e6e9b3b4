#pragma once

#include "kiln/kiln.h"

namespace kiln::c {

/// Called while an exception is being handled.
kiln_status* status_of_exception() noexcept;

/// Runs `work`, and returns what it throws.
template <class Work>
kiln_status* guarded(Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return status_of_exception();
  }
}

}  // namespace kiln::c
