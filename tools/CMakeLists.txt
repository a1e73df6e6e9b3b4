file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
kiln_unite(sources)
add_library(kiln_support STATIC ${sources})
target_link_libraries(kiln_support PUBLIC kiln_static kiln_internal)
target_precompile_headers(kiln_support REUSE_FROM kiln_precompiled)

file(GLOB sources CONFIGURE_DEPENDS emulator/*.cpp)
kiln_unite(sources)
add_library(kiln_emulator MODULE ${sources})
kiln_embed(kiln_emulator embedded_device_files "${CMAKE_CURRENT_SOURCE_DIR}/emulator/device" "*.cuh")
# Its fibers switch stacks by hand, and its entry points call each other, never a real driver's.
target_compile_options(kiln_emulator PRIVATE -fno-sanitize=all -O2)
target_link_options(kiln_emulator PRIVATE LINKER:-Bsymbolic LINKER:--exclude-libs,ALL)
target_link_libraries(kiln_emulator PRIVATE kiln_support)
target_precompile_headers(kiln_emulator PRIVATE ${usual_headers})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.cpp)
kiln_unite(sources)
add_executable(kiln_command ${sources})
kiln_embed(kiln_command embedded_page "${CMAKE_CURRENT_SOURCE_DIR}/cli/inspect" "*.html")
add_executable(kiln::command ALIAS kiln_command)
set_target_properties(kiln_command PROPERTIES OUTPUT_NAME kiln EXPORT_NAME command)
target_link_libraries(kiln_command PRIVATE kiln_support kiln_cli11)
target_precompile_headers(kiln_command PRIVATE ${usual_headers} <nlohmann/json.hpp>)

add_executable(kiln_demo demo/main.cpp demo/examples.cpp)
set_target_properties(kiln_demo PROPERTIES OUTPUT_NAME kiln-demo)
target_link_libraries(kiln_demo PRIVATE kiln_support)

# Their time goes to the libraries, and their own code compiles a quarter sooner like this.
target_compile_options(kiln_command PRIVATE $<$<CONFIG:Release>:-O1>)
target_compile_options(kiln_demo PRIVATE $<$<CONFIG:Release>:-O1>)

add_dependencies(kiln_command kiln_emulator)
add_dependencies(kiln_demo kiln_emulator)

add_executable(kiln_bench bench/host_costs.cpp bench/cache_costs.cpp)
set_target_properties(kiln_bench PROPERTIES OUTPUT_NAME kiln-host-costs)
target_link_libraries(kiln_bench PRIVATE kiln_support)

add_executable(kiln_fit_costs costs/fit.cpp)
set_target_properties(kiln_fit_costs PROPERTIES OUTPUT_NAME kiln-fit-costs)
target_link_libraries(kiln_fit_costs PRIVATE kiln_support kiln_cli11)
target_compile_options(kiln_fit_costs PRIVATE $<$<CONFIG:Release>:-O1>)
