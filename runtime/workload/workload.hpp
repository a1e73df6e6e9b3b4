// Signatures as JSON. docs/command-line.md describes the format.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "kiln/signature.hpp"

namespace kiln {

/// Arguments have an order, so objects keep theirs.
using Json = nlohmann::ordered_json;

using SignatureVisitor = std::function<void(const Signature&)>;

/// The "ops" of a workload file.
Json read_workload(std::string_view text);

/// Visits each signature that an op stands for. An error, the visitor's too, says which one it was.
void expand(const Json& op, const SignatureVisitor& visit);

/// An op that expands to this signature alone.
Json op_of(const Signature& signature);

}  // namespace kiln
