// NVRTC's entry points.
#include <algorithm>
#include <cstring>

#include "tools/emulator/card.hpp"
#include "tools/emulator/exports.hpp"
#include "tools/emulator/object.hpp"

namespace kiln::cuda {

using emulator::give;

struct OpaqueProgram {
  std::string kernel;  ///< Kiln names a program after it.
  std::string source;
  std::vector<std::pair<std::string, std::string>> headers;
  std::string object;
  std::string log;
};

namespace {

constexpr Status kCompilationFailed = 6;

Status give_bytes(char* to, std::string_view bytes) {
  std::ranges::copy(bytes, to);
  return kSuccess;
}

}  // namespace

const char* kilnObjectFormat() { return emulator::object_format().c_str(); }

Status nvrtcVersion(int* major, int* minor) { return give(major, 12) | give(minor, 0); }
Status nvrtcGetNumSupportedArchs(int* count) { return give(count, emulator::kCards.size()); }
Status nvrtcGetSupportedArchs(int* archs) {
  std::ranges::transform(emulator::kCards, archs, &emulator::Card::arch);
  return kSuccess;
}

Status nvrtcCreateProgram(NvrtcProgram* program, const char* source, const char* name, int header_count,
                          const char* const* texts, const char* const* names) {
  *program = new OpaqueProgram{{name, std::strcspn(name, "@")}, source, {}, {}, {}};
  for (int i = 0; i < header_count; ++i) (*program)->headers.emplace_back(names[i], texts[i]);
  return kSuccess;
}

Status nvrtcDestroyProgram(NvrtcProgram* program) {
  delete *program;
  return give(program, nullptr);
}

Status nvrtcCompileProgram(NvrtcProgram program, int /*option_count*/, const char* const* /*options*/) {
  std::vector<Header> headers;
  headers.reserve(program->headers.size());
  for (const auto& [name, text] : program->headers) headers.push_back({name, text});
  try {
    program->object = emulator::build_object(program->kernel, program->source, headers, program->log);
    if (program->object.empty()) {
      program->log +=
          "This is the host's C++ compiler, run by Kiln's emulator, which lacks the rarer names of CUDA.";
    }
  } catch (const std::exception& error) {
    program->log =
        std::string(error.what()) + "\nThe emulator needs a temporary folder, and c++ or KILN_EMULATOR_CXX.";
  }
  return program->object.empty() ? kCompilationFailed : kSuccess;
}

Status nvrtcGetProgramLogSize(NvrtcProgram program, std::size_t* size) {
  return give(size, program->log.size() + 1);
}
Status nvrtcGetProgramLog(NvrtcProgram program, char* log) {
  return give_bytes(log, {program->log.c_str(), program->log.size() + 1});
}
Status nvrtcGetCUBINSize(NvrtcProgram program, std::size_t* size) {
  return give(size, program->object.size());
}
Status nvrtcGetCUBIN(NvrtcProgram program, char* object) { return give_bytes(object, program->object); }

// The host's compiler emits no PTX.
Status nvrtcGetPTXSize(NvrtcProgram /*program*/, std::size_t* size) { return give(size, 1); }
Status nvrtcGetPTX(NvrtcProgram /*program*/, char* ptx) { return give(ptx, '\0'); }

}  // namespace kiln::cuda
