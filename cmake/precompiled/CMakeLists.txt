file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(kiln_precompiled OBJECT "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
target_link_libraries(kiln_precompiled PRIVATE kiln_internal)
target_precompile_headers(kiln_precompiled PRIVATE ${usual_headers})
