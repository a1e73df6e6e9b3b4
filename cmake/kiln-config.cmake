include("${CMAKE_CURRENT_LIST_DIR}/kiln-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/kiln-embed-bundle.cmake")

# A project in C alone cannot link the static library, which needs the C++ runtime.
if(NOT TARGET kiln::kiln)
  if(BUILD_SHARED_LIBS OR NOT CMAKE_CXX_COMPILER_LOADED)
    add_library(kiln::kiln ALIAS kiln::shared)
  else()
    add_library(kiln::kiln ALIAS kiln::static)
  endif()
endif()
