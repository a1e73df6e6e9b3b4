find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
kiln_unite(sources)
nanobind_add_module(kiln_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(kiln_python PRIVATE kiln_static kiln_internal)
# The process may hold another Kiln, of another release.
target_link_options(kiln_python PRIVATE LINKER:--exclude-libs,ALL)

set(package "${PROJECT_BINARY_DIR}/python/kiln")
set_target_properties(kiln_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}")
add_dependencies(kiln_python kiln_command)
add_dependencies(kiln_bench kiln_python)

if(SKBUILD)
  install(TARGETS kiln_python LIBRARY DESTINATION kiln)
  install(TARGETS kiln_command kiln_emulator RUNTIME DESTINATION kiln/bin LIBRARY DESTINATION kiln/lib)
else()
  # Links lay the package out as a wheel does, so that it imports from the build tree.
  file(GLOB files CONFIGURE_DEPENDS kiln/*.py kiln/*.pyi kiln/py.typed)
  file(MAKE_DIRECTORY "${package}")
  foreach(file IN LISTS files ITEMS "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
    get_filename_component(name "${file}" NAME)
    file(CREATE_LINK "${file}" "${package}/${name}" SYMBOLIC)
  endforeach()
endif()
