cmake_minimum_required(VERSION 3.22)
set(parent_has_cxx "${CMAKE_CXX_COMPILER_LOADED}")
project(kiln VERSION 0.2.0 LANGUAGES CXX)

option(KILN_BUILD_TOOLS "Build the kiln command, the emulator, the demo and the benchmark" ${PROJECT_IS_TOP_LEVEL})
include(CMakeDependentOption)
cmake_dependent_option(KILN_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL} KILN_BUILD_TOOLS OFF)
option(KILN_BUILD_PYTHON "Build the Python package, which needs the tools and nanobind" OFF)
option(KILN_INSTALL "Give cmake --install the libraries, headers and package files" ${PROJECT_IS_TOP_LEVEL})
option(KILN_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
option(KILN_UNITY_BUILD "Compile the files of each folder as one" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "" FORCE)
endif()
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(cmake/dependencies.cmake)
include(cmake/kiln-embed-bundle.cmake)
include(cmake/unity.cmake)

# What every target of this project builds with, and its users do not.
add_library(kiln_internal INTERFACE)
target_include_directories(kiln_internal INTERFACE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")
target_compile_options(kiln_internal INTERFACE -Wall -Wextra -Wpedantic -Wshadow -Wno-overlength-strings
                       $<$<BOOL:${KILN_WARNINGS_AS_ERRORS}>:-Werror>)
# GCC 12 sees an overlap in `"text" + std::string` (its bug 105651), and GCC 13 sees a dangling reference in
# any call that takes a temporary and returns a reference.
target_compile_options(kiln_internal INTERFACE $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-dangling-reference>)
# DLPack comes first, since the folder of any other may hold an older one.
target_link_libraries(kiln_internal INTERFACE kiln_dlpack kiln_fmt kiln_json kiln_xxhash)

# These would take a third of each file's time to compile. The library has them precompiled in a folder whose
# path is the same whether or not Kiln is a subproject, so that ccache serves both.
set(usual_headers <algorithm> <cmath> <complex> <filesystem> <functional> <future> <map> <numeric> <set> <span>
                  <variant> <fmt/core.h>)
add_subdirectory(cmake/precompiled "${CMAKE_BINARY_DIR}/kiln-precompiled")

# Gives `target` a C++ function that returns the files under `base` that match `pattern`.
function(kiln_embed target function base pattern)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS "${base}/${pattern}")
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DFILES=${files}" "-DBASE=${base}" "-DFUNCTION=${function}" "-DOUTPUT=${output}"
            -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
    DEPENDS ${files} "${PROJECT_SOURCE_DIR}/cmake/embed.cmake"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS base/*.cpp cache/*.cpp runtime/*.cpp)
kiln_unite(sources)
add_library(kiln_objects OBJECT ${sources})
kiln_embed(kiln_objects embedded_templates "${PROJECT_SOURCE_DIR}/templates" "*.cuh")
target_link_libraries(kiln_objects PRIVATE kiln_internal)
target_precompile_headers(kiln_objects REUSE_FROM kiln_precompiled)
target_compile_definitions(kiln_objects PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# GCC 13 fears that the trailing axes are none, though `collapse` always leaves one.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  set_source_files_properties(runtime/kernels/segments/reduce_segments.cpp PROPERTIES COMPILE_OPTIONS -Wno-array-bounds)
endif()

# Both libraries hold the same objects.
foreach(kind static shared)
  string(TOUPPER ${kind} type)
  add_library(kiln_${kind} ${type} $<TARGET_OBJECTS:kiln_objects>)
  add_library(kiln::${kind} ALIAS kiln_${kind})
  set_target_properties(kiln_${kind} PROPERTIES OUTPUT_NAME kiln EXPORT_NAME ${kind})
  target_compile_features(kiln_${kind} INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
  target_include_directories(kiln_${kind} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                             $<INSTALL_INTERFACE:include>)
  target_link_libraries(kiln_${kind} INTERFACE $<BUILD_INTERFACE:kiln_dlpack> PRIVATE -pthread ${CMAKE_DL_LIBS})
endforeach()
set_target_properties(kiln_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                                             LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/exports.map")
target_link_options(kiln_shared PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
# A project in C alone cannot link the static library, which needs the C++ runtime.
if(BUILD_SHARED_LIBS OR NOT (parent_has_cxx OR PROJECT_IS_TOP_LEVEL))
  add_library(kiln::kiln ALIAS kiln_shared)
else()
  add_library(kiln::kiln ALIAS kiln_static)
endif()

if(KILN_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(KILN_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(KILN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples/llama)
  add_subdirectory(tests)
endif()
if(KILN_INSTALL)
  include(cmake/install.cmake)
endif()
