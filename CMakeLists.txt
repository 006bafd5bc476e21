cmake_minimum_required(VERSION 3.20)
project(tdlab LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# The kernels say where to unroll; -O3 only makes the build slower.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

option(TDLAB_TESTS "Build the C++ tests" OFF)
option(TDLAB_WERROR "Treat warnings as errors" OFF)

add_compile_options(-Wall -Wextra $<$<BOOL:${TDLAB_WERROR}>:-Werror>)
add_subdirectory(cpp)

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  # NO_EXTRAS turns LTO off, which could move AVX-512 code onto the baseline path.
  file(GLOB bindings CONFIGURE_DEPENDS src/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${bindings})
  # Each file would spend most of its time on pybind11's headers.
  set_target_properties(_core PROPERTIES UNITY_BUILD ON)
  target_link_libraries(_core PRIVATE tdlab_core)
  install(TARGETS _core DESTINATION tdlab)
endif()
