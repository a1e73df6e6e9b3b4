# A project of its own, which uses Kiln as yours would:
#   cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=WHERE_KILN_IS_INSTALLED
#   cmake -S examples -B build-examples -DKILN_GIT_URL=URL
cmake_minimum_required(VERSION 3.22)
project(kiln_examples LANGUAGES C CXX)

if(KILN_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(kiln GIT_REPOSITORY "${KILN_GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(kiln)
else()
  find_package(kiln 0.1 REQUIRED)
endif()

add_executable(softmax softmax.cpp)
target_link_libraries(softmax PRIVATE kiln::kiln)

add_executable(row_sums row_sums.c)
target_link_libraries(row_sums PRIVATE kiln::kiln)

# This application calls CUDA itself, so it needs the toolkit. Kiln does not.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cuda_driver)
  add_executable(own_buffers own_buffers.cpp)
  target_link_libraries(own_buffers PRIVATE kiln::kiln CUDA::cuda_driver)
endif()
