# Each dependency but DLPack comes from the system if it is there, and otherwise from a pinned release.
# All but Catch2 are used as headers alone, so a program that links Kiln needs none of them.
include(FetchContent)

function(kiln_header_dependency name header repository tag include_folder)
  find_path(KILN_${name}_INCLUDE_DIR ${header} HINTS ENV CPATH)
  set(folder "${KILN_${name}_INCLUDE_DIR}")
  if(NOT folder)
    message(STATUS "${header} is not installed; fetching ${name} ${tag}")
    # A SOURCE_SUBDIR that does not exist keeps the dependency's own build out of ours.
    FetchContent_Declare(kiln_${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR none)
    FetchContent_MakeAvailable(kiln_${name})
    FetchContent_GetProperties(kiln_${name} SOURCE_DIR source)
    set(folder "${source}/${include_folder}")
  endif()
  add_library(kiln_${name} INTERFACE)
  target_include_directories(kiln_${name} SYSTEM INTERFACE "${folder}")
endfunction()

kiln_header_dependency(fmt fmt/format.h https://github.com/fmtlib/fmt 9.1.0 include)
kiln_header_dependency(json nlohmann/json.hpp https://github.com/nlohmann/json v3.11.2 single_include)
kiln_header_dependency(xxhash xxhash.h https://github.com/Cyan4973/xxHash v0.8.1 .)
if(KILN_BUILD_TOOLS)
  kiln_header_dependency(cli11 CLI/CLI.hpp https://github.com/CLIUtils/CLI11 v2.1.2 include)
endif()

# Distributions still ship DLPack 0.6, so Kiln has an unchanged copy of release 1.3.
set(KILN_dlpack_FOLDER "${PROJECT_SOURCE_DIR}/third_party/dlpack/include")
add_library(kiln_dlpack INTERFACE)
target_include_directories(kiln_dlpack SYSTEM INTERFACE "${KILN_dlpack_FOLDER}")

if(KILN_BUILD_TESTS)
  find_package(Catch2 QUIET)
  if(NOT Catch2_FOUND)
    FetchContent_Declare(Catch2 GIT_REPOSITORY https://github.com/catchorg/Catch2 GIT_TAG v2.13.10 GIT_SHALLOW ON)
    FetchContent_MakeAvailable(Catch2)
  endif()
endif()
