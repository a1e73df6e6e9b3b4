// Names and declarations are written into generated source, so each is checked to be no more than it seems.
#include "runtime/ir/user_code.hpp"

#include <set>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/spelling.hpp"
#include "runtime/syntax/syntax.hpp"

namespace kiln {
namespace {

constexpr int kMostOperands = 8;
constexpr std::size_t kLongestName = 128;
constexpr std::size_t kMostBytes = 4 << 20;

constexpr std::string_view kCppKeywords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t class "
    "compl const const_cast constexpr continue decltype default delete do double dynamic_cast else enum "
    "explicit export extern false float for friend goto if inline int long mutable namespace new noexcept "
    "not not_eq nullptr operator or or_eq private protected public register reinterpret_cast return short "
    "signed sizeof static static_assert static_cast struct switch template this thread_local throw true try "
    "typedef typeid typename union unsigned using virtual void volatile wchar_t while xor xor_eq";

void check_file_name(std::string_view name) {
  const auto is_plain = [](char c) { return !words_in({&c, 1}).empty() || c == '.' || c == '-' || c == '+'; };
  bool is_valid = name.size() <= 2 * kLongestName;
  for (std::size_t start = 0; start <= name.size();) {
    const std::string_view part = name.substr(start, name.find('/', start) - start);
    is_valid &= !part.empty() && part != "." && part != ".." && std::ranges::all_of(part, is_plain);
    start += part.size() + 1;
  }
  if (!is_valid) {
    fail(ErrorCode::name,
         "'{}' cannot name a file: it must be a relative path without '..', of letters, digits and _ . - +",
         name.substr(0, 4 * kLongestName));
  }
  if (name.starts_with("prelude/")) fail(ErrorCode::name, "'{}': the folder prelude/ is Kiln's", name);
}

void check_text(const SourceFile& file) {
  int number = 0;
  for (const std::string_view line : lines_of(file.text)) {
    ++number;
    // Workloads hold it as JSON.
    if (line.find('\0') != std::string_view::npos || !is_utf8(line)) {
      fail(ErrorCode::argument, "{}({}): the text is not UTF-8", file.name, number);
    }
  }
}

std::shared_ptr<UserCodeState> new_state(const std::string& name, SourceFile source,
                                         std::vector<SourceFile> files) {
  if (source.name.empty()) source.name = name + ".cu";
  std::ranges::sort(files, {}, &SourceFile::name);
  files.insert(files.begin(), std::move(source));
  std::set<std::string_view> names;
  std::size_t bytes = 0;
  for (const SourceFile& file : files) {
    check_file_name(file.name);
    if (!names.insert(file.name).second) fail(ErrorCode::name, "two files are named '{}'", file.name);
    bytes += file.text.size();
    if (bytes > kMostBytes) fail(ErrorCode::limit, "the files may have {} MiB in all", kMostBytes >> 20);
    check_text(file);
  }
  if (trimmed(files.front().text).empty()) fail(ErrorCode::argument, "the source has no text");
  return std::make_shared<UserCodeState>(UserCodeState{name, std::move(files)});
}

void set_digest(UserCodeState& state, std::string_view interface) {
  std::vector<std::string_view> parts = {state.name, interface};
  for (const SourceFile& file : state.files) parts.insert(parts.end(), {file.name, file.text});
  state.digest = kiln::digest(parts);
}

// From "const T* x".
KernelArgument read_argument(std::string_view text, const std::vector<std::string>& parameters) {
  std::vector<std::string_view> words = words_in(text);
  const bool is_const = !words.empty() && words.front() == "const";
  const bool is_pointer = text.find('*') != std::string_view::npos;
  if (is_const) words.erase(words.begin());
  std::string spelt(text);
  std::erase_if(spelt, [](const char& c) { return trimmed({&c, 1}).empty(); });
  if (words.size() != 2 ||
      spelt != formatted("{}{}{}{}", is_const ? "const" : "", words[0], is_pointer ? "*" : "", words[1])) {
    fail(ErrorCode::syntax, "'{}' is not an argument such as 'const T* x', 'f32* y' or 'i64 n'", text);
  }
  if (!find_dtype(words[0]) && std::ranges::count(parameters, words[0]) == 0) {
    const auto known = all_dtypes();
    std::vector<std::string_view> names(known.size());
    std::ranges::transform(known, names.begin(), [](DType dtype) { return name_of(dtype); });
    fail(ErrorCode::dtype, "in '{}', {} is neither among the parameters nor a dtype ({})", text, words[0],
         joined(names, ", "));
  }
  return {std::string(words[1]), std::string(words[0]), is_pointer, is_pointer && !is_const};
}

void check_keywords(const UserCodeState& kernel) {
  std::vector<std::string_view> names(kernel.parameters.begin(), kernel.parameters.end());
  for (const KernelArgument& argument : kernel.arguments) names.emplace_back(argument.name);
  if (std::max(kernel.arguments.size(), kernel.parameters.size()) > kMostKernelArguments) {
    fail(ErrorCode::limit, "it may have {0} arguments and {0} parameters at most", kMostKernelArguments);
  }
  for (const std::string_view name : names) {
    check_user_name(name, "an argument or a parameter");
    if (std::ranges::count(names, name) > 1) fail(ErrorCode::name, "'{}' is declared twice", name);
    if (std::ranges::count(kLaunchKeywords, name) > 0) {
      fail(ErrorCode::name, "'{}' is a keyword of every launch; choose another name", name);
    }
  }
}

}  // namespace

void check_user_name(std::string_view name, std::string_view what) {
  if (!is_valid_name(name) || name.starts_with('_') || name.size() > kLongestName) {
    fail(ErrorCode::name,
         "'{}' cannot name {}: it must start with a letter, have up to {} letters, digits and underscores, "
         "and be no keyword",
         name.substr(0, 2 * kLongestName), what, kLongestName);
  }
  static const auto& keywords = *new std::vector(words_in(kCppKeywords));
  // Definitions could take the names of the wide unsigned dtypes before those were dtypes.
  const bool is_dtype = find_dtype(name).value_or(u16) < u16;
  if (std::ranges::count(keywords, name) > 0 || is_dtype || name == "kiln") {
    fail(ErrorCode::name, "'{}' cannot name {}, since it has a meaning in C++ or in Kiln", name, what);
  }
}

UserCode::UserCode(UserFunction function) {
  check_user_name(function.name, "a function");
  state_ = about(function.name, [&] {
    if (function.arity < 1 || function.arity > kMostOperands) {
      fail(ErrorCode::limit, "its arity is {}, but must be from 1 to {}", function.arity, kMostOperands);
    }
    const auto state = new_state(function.name, std::move(function.source), std::move(function.headers));
    state->call = formatted("kiln_user::of_{}::kiln_call({{operands}})", state->name);
    state->function = {.name = state->name,
                       .arity = function.arity,
                       .code = state->call,
                       .lowest = function.takes_integers ? Kind::truth : Kind::real,
                       .highest = Kind::complex,
                       .typing = Typing::uniform,
                       .user_code = state.get()};
    set_digest(*state, formatted("function {} {}", function.arity, function.takes_integers));
    return state;
  });
}

UserCode::UserCode(UserKernel kernel) {
  check_user_name(kernel.name, "a kernel");
  state_ = about(kernel.name, [&] {
    const auto state = new_state(kernel.name, std::move(kernel.source), std::move(kernel.headers));
    state->declaration = kernel.arguments;
    state->parameters = std::move(kernel.parameters);
    if (!trimmed(kernel.arguments).empty()) {
      for (const std::string_view text : split_at_commas(kernel.arguments)) {
        state->arguments.push_back(read_argument(text, state->parameters));
      }
    }
    check_keywords(*state);
    set_digest(*state, formatted("kernel {}({})", joined(state->parameters, ","), state->declaration));
    return state;
  });
}

bool UserCode::operator==(const UserCode& other) const { return state_->digest == other.state_->digest; }

const UserCode* find_user_code(std::span<const UserCode> known, std::string_view name) {
  const auto found =
      std::ranges::find_if(known, [&](const UserCode& code) { return UserCodeState::of(code).name == name; });
  return found != known.end() ? &*found : nullptr;
}

void add_user_code(std::vector<UserCode>& known, const UserCode& code) {
  const std::string name = UserCodeState::of(code).name;
  std::erase_if(known, [&](const UserCode& other) { return UserCodeState::of(other).name == name; });
  known.push_back(code);
}

std::vector<UserCode> user_code_named_in(std::string_view program, std::span<const UserCode> known) {
  std::vector<UserCode> named;
  if (known.empty()) return named;
  for (const std::string_view word : words_in(program)) {
    const UserCode* code = find_user_code(known, word);
    if (code != nullptr && find_user_code(named, word) == nullptr) named.push_back(*code);
  }
  return named;
}

}  // namespace kiln
