set(KILN_TEST_FILES "*" CACHE STRING "The C++ tests to build, each by its file's name less _test.cpp")
list(TRANSFORM KILN_TEST_FILES APPEND _test.cpp OUTPUT_VARIABLE patterns)
file(GLOB tests CONFIGURE_DEPENDS ${patterns})
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
kiln_unite(support)
# In the usual build the tests stay apart, so that an edit to one is quick to try.
set(sources ${tests})
if(CMAKE_BUILD_TYPE STREQUAL "Sanitized")
  kiln_unite(sources)
endif()
add_executable(kiln_tests ${sources} ${support} ../tools/demo/examples.cpp)
set_target_properties(kiln_tests PROPERTIES OUTPUT_NAME kiln-tests)
target_link_libraries(kiln_tests PRIVATE kiln_support Catch2::Catch2)
target_compile_options(kiln_tests PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(kiln_tests PRIVATE ${usual_headers} <random> support/catch.hpp)
set_source_files_properties(support/main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
target_compile_definitions(kiln_tests PRIVATE KILN_CATCH_MAJOR=$<IF:$<VERSION_GREATER_EQUAL:${Catch2_VERSION},3>,3,2>)
add_executable(kiln_life_cycle life_cycle/main.cpp)
set_target_properties(kiln_life_cycle PROPERTIES OUTPUT_NAME kiln-life-cycle)
target_link_libraries(kiln_life_cycle PRIVATE kiln_static kiln_internal)
add_executable(kiln_print_plans plans/print_plans.cpp)
set_target_properties(kiln_print_plans PROPERTIES OUTPUT_NAME kiln-print-plans)
target_link_libraries(kiln_print_plans PRIVATE kiln_static kiln_internal)
add_dependencies(kiln_tests kiln_command kiln_demo kiln_life_cycle)

function(kiln_add_test name filter environment)
  add_test(NAME ${name} COMMAND kiln_tests "-#" "${filter}")
  # Catch2 2 has no way to skip, so a file counts as skipped if a case says so and none checked anything.
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED.*assertions: - none -"
                                          FAIL_REGULAR_EXPRESSION "No test cases matched" ENVIRONMENT "${environment}")
endfunction()

# One CTest entry a file: -# tags each test case with its file's name. Without a GPU, a file named for Hopper
# runs on an emulated sm_90. So do the cases of other files that are tagged [hopper], in an entry of their own.
foreach(file IN LISTS tests)
  get_filename_component(stem "${file}" NAME_WE)
  string(REGEX REPLACE "_test$" "" name "${stem}")
  file(STRINGS "${file}" tagged REGEX "\"\\[hopper\\]\"")
  if(name MATCHES "hopper")
    kiln_add_test(${name} "[#${stem}]" KILN_EMULATOR_ARCH=sm_90)
  elseif(tagged)
    kiln_add_test(${name} "[#${stem}]~[hopper]" "")
    kiln_add_test(${name}-sm_90 "[#${stem}][hopper]" "KILN_EMULATOR_ARCH=sm_90;KILN_EMULATOR_SEED=1")
  else()
    kiln_add_test(${name} "[#${stem}]" "")
  endif()
  # Most of its cases have candidates of each kind.
  if(name STREQUAL "gemm")
    kiln_add_test(gemm-sm_90 "[#${stem}]" "KILN_EMULATOR_ARCH=sm_90;KILN_EMULATOR_SEED=2")
  endif()
endforeach()

# This alone reads NVIDIA's headers, and only when the tests run.
add_test(NAME abi COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/abi_check.sh" "${CMAKE_CXX_COMPILER}")
set_tests_properties(abi PROPERTIES SKIP_RETURN_CODE 77)

if(KILN_BUILD_PYTHON)
  add_library(kiln_faulty_disk MODULE faulty_disk/faulty_disk.cpp)
  target_link_libraries(kiln_faulty_disk PRIVATE kiln_internal ${CMAKE_DL_LIBS})

  function(kiln_add_python_test name file environment)
    add_test(NAME ${name} COMMAND "${Python_EXECUTABLE}" -B -m pytest "${file}")
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}"
                         ENVIRONMENT_MODIFICATION "PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python")
  endfunction()

  file(GLOB tests CONFIGURE_DEPENDS python/test_*.py)
  foreach(file IN LISTS tests)
    get_filename_component(stem "${file}" NAME_WE)
    string(REGEX REPLACE "^test_" "python-" name "${stem}")
    kiln_add_python_test(${name} "${file}" "")
  endforeach()
  foreach(name batch_invariance quantised)
    kiln_add_python_test(python-${name}-sm_90 "${CMAKE_CURRENT_SOURCE_DIR}/python/test_${name}.py"
                         "KILN_EMULATOR_ARCH=sm_90;KILN_EMULATOR_SEED=1")
  endforeach()
endif()

# The longest start first, so that no core waits for one at the end.
foreach(name gemm_hopper planning python-cmake_package python-wheel python-whole_programs)
  if(TEST ${name})
    set_tests_properties(${name} PROPERTIES COST 100)
  endif()
endforeach()
