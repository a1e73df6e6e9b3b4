# cmake -S examples/llama -B build-llama -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=WHERE_KILN_IS_INSTALLED
cmake_minimum_required(VERSION 3.22)
project(kiln_llama LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(kiln 0.2 REQUIRED)
  find_package(nlohmann_json 3.11 REQUIRED)
  set(json nlohmann_json::nlohmann_json)
  file(GLOB models models/*)
else()
  # Kiln's own tests and benchmark build it with no kernels, and have it compile them.
  set(json kiln_json)
  set(models "")
  add_compile_options($<$<CONFIG:Release>:-O1>)
endif()
set(LLAMA_MODELS "${models}" CACHE STRING "Folders with a config.json, whose kernels are embedded")
set(LLAMA_ARCHS sm_90 CACHE STRING "The architectures of those kernels")

add_library(llama_model OBJECT config.cpp model.cpp)
target_link_libraries(llama_model PUBLIC kiln::kiln ${json})

add_executable(llama-workload workload.cpp)
target_link_libraries(llama-workload PRIVATE llama_model)

add_executable(llama main.cpp checkpoint.cpp)
target_link_libraries(llama PRIVATE llama_model)

if(LLAMA_MODELS)
  add_custom_command(
    OUTPUT workload.json
    COMMAND llama-workload calls.json ${LLAMA_MODELS}
    COMMAND kiln::command condense calls.json --output workload.json
    DEPENDS llama-workload
    VERBATIM)
  kiln_embed_bundle(llama NAME llama_kernels WORKLOADS "${CMAKE_CURRENT_BINARY_DIR}/workload.json" ARCHS ${LLAMA_ARCHS})
  target_compile_definitions(llama PRIVATE LLAMA_HAS_KERNELS)
endif()
