#include "runtime/workload/definition.hpp"

#include "cache/files.hpp"
#include "runtime/ir/user_code.hpp"
#include "runtime/workload/workload.hpp"

namespace kiln {
namespace {

std::string string_in(const Json& object, const char* field) {
  require(object.contains(field) && object[field].is_string(), formatted("'{}'", field), "a string");
  return object[field];
}

Json list_in(const Json& object, const char* field) {
  Json list = object.value(field, Json::array());
  require(list.is_array(), formatted("'{}'", field), "a list");
  return list;
}

SourceFile read_source_file(const Json& given, const cache::Path& folder) {
  require(given.is_string() || given.is_object(), "a file", R"(a path, or an object with "name" and "text")");
  const Json file = given.is_string() ? Json{{"path", given}} : given;
  check_fields(file, "a file", {"name", "path", "text"});
  require(file.contains("path") != file.contains("text"), "a file", R"(given by "path" or by "text")");
  if (file.contains("text")) {
    return {file.contains("name") ? string_in(file, "name") : "", string_in(file, "text")};
  }

  const cache::Path path = string_in(file, "path");
  if (folder.empty()) {
    fail(ErrorCode::argument, R"(only a workload that is a file can name the path '{}'; give its "text")",
         path.native());
  }
  cache::Contents contents = cache::read_regular_file(folder / path, kMostWorkloadBytes);
  if (contents.error || !contents.is_plausible) {
    fail(ErrorCode::io, "cannot read {}: {}", (folder / path).native(),
         contents.error ? contents.error.message() : "it is too large, or not a regular file");
  }
  return {file.contains("name") ? string_in(file, "name") : path.filename().native(),
          std::move(contents.bytes)};
}

}  // namespace

UserCode read_definition(const Json& definition, const cache::Path& folder) {
  const bool is_kernel = definition.contains("arguments");
  if (is_kernel) {
    check_fields(definition, "a kernel", {"define", "arguments", "parameters", "source", "headers", "id"});
  } else {
    check_fields(definition, R"(a function (a kernel has "arguments"))",
                 {"define", "arity", "takes_integers", "source", "headers", "id"});
  }
  const std::string name = string_in(definition, "define");
  const SourceFile source = read_source_file(definition.value("source", Json()), folder);
  std::vector<SourceFile> headers;
  for (const Json& header : list_in(definition, "headers")) {
    headers.push_back(read_source_file(header, folder));
  }
  if (is_kernel) {
    const Json parameters = list_in(definition, "parameters");
    for (const Json& parameter : parameters) require(parameter.is_string(), "a parameter", "a name");
    return UserKernel{name, string_in(definition, "arguments"), source, headers, parameters};
  }
  const Json takes_integers = definition.value("takes_integers", Json(false));
  require(takes_integers.is_boolean(), "'takes_integers'", "true or false");
  return UserFunction{name, read_small_integer(definition.value("arity", Json(1)), "'arity'"), source,
                      headers, takes_integers};
}

Json definition_of(const UserCode& code) {
  const UserCodeState& state = UserCodeState::of(code);
  Json definition = {{"define", state.name}};
  if (state.function) {
    definition["arity"] = state.function->arity;
    definition["takes_integers"] = state.function->lowest < Kind::real;
  } else {
    definition["arguments"] = state.declaration;
    definition["parameters"] = state.parameters;
  }
  for (const SourceFile& file : state.files) {
    Json& place = &file == state.files.data() ? definition["source"] : definition["headers"].emplace_back();
    place = {{"name", file.name}, {"text", file.text}};
  }
  definition["id"] = state.digest;
  return definition;
}

}  // namespace kiln
