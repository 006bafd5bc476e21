if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(default_targets baseline avx2 avx512)
else()
  set(default_targets baseline)
endif()
set(TDLAB_TARGETS "${default_targets}" CACHE STRING "Instruction sets to compile the kernels for")
set(flags_avx2 -mavx2 -mfma -mbmi -mbmi2)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl -mavx512bw)

# GCC otherwise parks spare integers in vector registers, where addresses queue behind arithmetic,
# and copies scalars with an instruction that takes a cycle. Together they cost a tenth on dense rules.
include(CheckCXXCompilerFlag)
set(tuning -mtune-ctrl=^inter_unit_moves_to_vec,^inter_unit_moves_from_vec
           -mprefer-vector-width=256 -mmove-max=512 -mstore-max=512)
list(JOIN tuning " " tuning_text)
check_cxx_compiler_flag("${tuning_text}" TDLAB_CAN_TUNE)
if(TDLAB_CAN_TUNE)
  # Nor may it park them in the mask registers.
  list(APPEND flags_avx512 ${tuning} -ffixed-k0 -ffixed-k3 -ffixed-k4 -ffixed-k5 -ffixed-k6 -ffixed-k7)
  list(APPEND flags_avx2 ${tuning})
endif()

# Passes that cost build time, and gain the kernels nothing.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(quicker_build -fno-tree-vrp -fno-gcse -fno-schedule-insns2)
endif()

# Each file in rules/ defines kernel_<its name>.
file(GLOB rules CONFIGURE_DEPENDS rules/*.cpp)
list(TRANSFORM rules REPLACE ".*/(.*)\\.cpp" "X(\\1)" OUTPUT_VARIABLE rule_list)
list(JOIN rule_list " " rule_list)
file(CONFIGURE OUTPUT rule_list.hpp CONTENT "#define TDLAB_RULES(X) ${rule_list}\n")
set(includes . ../python/tdlab/include ${CMAKE_CURRENT_BINARY_DIR})

find_package(Threads REQUIRED)
file(GLOB core CONFIGURE_DEPENDS core/*.cpp)
add_library(tdlab_core STATIC ${core})
target_include_directories(tdlab_core PUBLIC ${includes})
target_compile_definitions(tdlab_core PUBLIC TDLAB_TARGET=baseline)
target_link_libraries(tdlab_core PUBLIC Threads::Threads)

foreach(isa IN LISTS TDLAB_TARGETS)
  add_library(kernels_${isa} OBJECT kernels/target.cpp ${rules})
  target_include_directories(kernels_${isa} PRIVATE ${includes})
  target_compile_definitions(kernels_${isa} PRIVATE TDLAB_TARGET=${isa})
  # With contraction on, two instantiations of one rule could round differently. The kernels are
  # vectorised by hand, and the auto-vectoriser only turns their lookups into slow gathers.
  target_compile_options(kernels_${isa} PRIVATE ${flags_${isa}} -ffp-contract=off -fno-math-errno
                         -fno-exceptions -fno-tree-vectorize -fno-tree-slp-vectorize ${quicker_build})
  target_sources(tdlab_core PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
  target_compile_definitions(tdlab_core PRIVATE TDLAB_HAS_${isa})
endforeach()

if(TDLAB_TESTS)
  file(GLOB tests CONFIGURE_DEPENDS tests/*.cpp)
  add_executable(core_tests ${tests})
  target_link_libraries(core_tests PRIVATE tdlab_core)
endif()
