// Checks what a C caller passes, and turns it into the C++ API's types.
#pragma once

#include "base/fail.hpp"
#include "kiln/kiln.h"
#include "kiln/runtime.hpp"

namespace kiln::c {

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorCode::argument, "'{}' is a null pointer", name);
  return pointer;
}

Resource resource_of(const kiln_resource* resource, std::string_view name);
Settings settings_of(const kiln_settings* settings);
Options options_of(const kiln_options* options);
Stream stream_of(const kiln_options* options);

/// Fills in the fields that both the caller and this release know, and zeroes any others.
void write_counters(const Counters& counters, kiln_counters* to);

/// A scalar or a tensor.
Value value_of(const DLTensor& value);

}  // namespace kiln::c
