// The functions of kiln/kiln.h that define a caller's own CUDA code.
#include <algorithm>

#include "runtime/c/arguments.hpp"
#include "runtime/c/handles.hpp"
#include "runtime/c/status.hpp"

using namespace kiln;
using namespace kiln::c;

namespace {

// The first is the source, and the others are its headers.
std::pair<SourceFile, std::vector<SourceFile>> files_of(const kiln_source_file* files, size_t count) {
  if (count == 0) fail(ErrorCode::argument, "a definition needs a source file, and 'file_count' is 0");
  const auto convert = [](const kiln_source_file& file) {
    return SourceFile{required(file.name, "a file's name"), required(file.text, "a file's text")};
  };
  const std::span all(required(files, "files"), count);
  std::vector<SourceFile> headers;
  std::ranges::transform(all.subspan(1), std::back_inserter(headers), convert);
  return {convert(all.front()), std::move(headers)};
}

}  // namespace

kiln_status* kiln_define_function(kiln_runtime* runtime, const char* name, int arity, int takes_integers,
                                  const kiln_source_file* files, size_t file_count) {
  return guarded([&] {
    const auto [source, headers] = files_of(files, file_count);
    required(runtime, "runtime")
        ->define(UserFunction{required(name, "name"), arity, source, headers, takes_integers != 0});
  });
}

kiln_status* kiln_define_kernel(kiln_runtime* runtime, const char* name, const char* arguments,
                                const char* const* parameters, const kiln_source_file* files,
                                size_t file_count) {
  return guarded([&] {
    const auto [source, headers] = files_of(files, file_count);
    required(runtime, "runtime")
        ->define(UserKernel{required(name, "name"), required(arguments, "arguments"), source, headers,
                            strings_of(parameters)});
  });
}
