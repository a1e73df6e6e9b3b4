// What Kiln has made of an application's function or kernel.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "kiln/user_code.hpp"
#include "runtime/ir/functions.hpp"

namespace kiln {

constexpr std::size_t kMostKernelArguments = 64;

/// One of the things that a user's kernel takes.
struct KernelArgument {
  std::string name;
  std::string type;  ///< Of the value or of the elements: a dtype's name, or a parameter's.
  bool is_pointer = false;
  bool is_written = false;
};

/// The keywords of a launch that are not the kernel's own.
constexpr std::array<std::string_view, 3> kLaunchKeywords = {"grid", "block", "shared_bytes"};

struct detail::UserCodeState {
  std::string name;
  std::vector<SourceFile> files;  ///< The source, and then the headers.
  std::string digest = {};        ///< Of all that was given.

  /// A function has this, whose views are of the state's own strings.
  std::optional<Function> function = {};
  std::string call = {};

  /// A kernel has these.
  std::string declaration = {};
  std::vector<KernelArgument> arguments = {};
  std::vector<std::string> parameters = {};

  static const UserCodeState& of(const UserCode& code) { return *code.state_; }
};

using detail::UserCodeState;

/// Throws unless it is safe in generated source. `what` is the thing named, such as "a function".
void check_user_name(std::string_view name, std::string_view what);

/// Null if none has the name.
const UserCode* find_user_code(std::span<const UserCode> known, std::string_view name);

/// Adds `code`, in place of any of its name.
void add_user_code(std::vector<UserCode>& known, const UserCode& code);

/// Those whose names `program` has among its words.
std::vector<UserCode> user_code_named_in(std::string_view program, std::span<const UserCode> known);

}  // namespace kiln
