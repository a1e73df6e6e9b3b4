// How a kernel reports what only it can see.
#pragma once

#include "prelude/hardware.cuh"

namespace kiln {

// The codes of runtime/dispatch/faults.cpp.
enum class Fault : u32 {
  negative_length = 1,
  lengths_exceed_rows,
  shared_workspace,
  index_out_of_range,
  spare_rows,
  too_many_keys,
  bad_page
};

// A word in mapped host memory, and the number by which the host knows this operation.
struct FaultReporter {
  u32* status;
  u64 site;

  KILN_DEVICE void report(Fault fault) const {
    store_global(status, bits_as<Word<4>>(u32(site) << 8 | u32(fault)));
  }
};

}  // namespace kiln
