// With --json, a command prints one object when it ends, so that an error at any point can be part of it.
#pragma once

#include <string>

#include "runtime/workload/fields.hpp"

namespace kiln::cli {

/// The command's results.
void report_json(Json json);

/// A line on stderr, and in the object's "error". It is for what makes the command fail, and not for a
/// warning.
void report_error(const std::string& message);

/// Errors then give an object even if there are no results.
void expect_json();

/// Prints the object, if there is one, and flushes stdout. Returns whether all of the output was written.
bool finish_output();

}  // namespace kiln::cli
