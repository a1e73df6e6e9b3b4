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
SizeRanges ranges_of(const kiln_options* options);
void declare_constants(Signature& signature, const kiln_options* options);

/// Of a list that is null, or ends with a null pointer.
std::vector<std::string> strings_of(const char* const* list);

/// These fill in the fields that both the caller and this release know, and zero any others.
void write_counters(const Counters& counters, kiln_counters* to);
void write_usage(const MemoryUsage& usage, kiln_memory_usage* to);

/// A scalar or a tensor.
Value value_of(const DLTensor& value);

}  // namespace kiln::c
