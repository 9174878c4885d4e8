cmake_minimum_required(VERSION 3.18)
project(corestage LANGUAGES C)

if(NOT CMAKE_C_COMPILER_ID STREQUAL "GNU" OR CMAKE_C_COMPILER_VERSION VERSION_LESS 11)
  message(FATAL_ERROR "The kernels need GCC 11 or newer; set CC to one")
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
find_package(Threads REQUIRED)
set(CORESTAGE_OPTIMIZE -O3 CACHE STRING "With sanitizers, -O3 takes minutes to compile")
add_compile_options(${CORESTAGE_OPTIMIZE} -Wall -Wextra -fno-math-errno -ffp-contract=fast)
add_compile_options(-fno-semantic-interposition)
# Tuned for some CPUs, gcc fuses a sum in one size of tile and not in another, so rows would differ.
add_compile_options(--param=avoid-fma-max-bits=0)
include_directories(native)

add_library(corestage SHARED
  native/run.c native/formats/rounding.c native/formats/traits.c native/platform/cpu.c
  native/platform/pool.c native/ops/attention.c native/ops/convolution.c native/ops/kv_store.c native/ops/product.c
  native/ops/rowwise.c native/ops/gemm.c native/ops/flash_attention.c native/isa/portable.c)
target_link_libraries(corestage PRIVATE Threads::Threads m)

# Only each instruction set's own file may use it: platform/cpu.c chooses among them at run time.
function(add_kernels name)
  target_sources(corestage PRIVATE native/isa/${name}.c)
  set_source_files_properties(native/isa/${name}.c PROPERTIES COMPILE_OPTIONS "${ARGN}")
endfunction()

if(CORESTAGE_EMULATE_X86)
  target_compile_definitions(corestage PRIVATE CS_EMULATE)
  target_include_directories(corestage PRIVATE tests/native)
  foreach(name avxvnni avx512bw avx512 avx512bf16 amx)
    add_kernels(${name} -Wno-psabi)
  endforeach()
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_kernels(avx2 ${avx2})
  add_kernels(avxvnni ${avx2} -mavxvnni)
  add_kernels(avx512bw ${avx512})
  add_kernels(avx512 ${avx512} -mavx512vnni)
  add_kernels(avx512bf16 ${avx512} -mavx512vnni -mavx512bf16)
  add_kernels(amx ${avx512} -mavx512vnni -mavx512bf16 -mamx-tile -mamx-int8 -mamx-bf16)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_kernels(neon -march=armv8.2-a+dotprod)
  add_kernels(i8mm -march=armv8.2-a+dotprod+i8mm)
endif()

install(TARGETS corestage LIBRARY DESTINATION corestage_runtime)
install(FILES native/corestage.h DESTINATION corestage_runtime)

if(CORESTAGE_CHECKS)
  file(GLOB checks CONFIGURE_DEPENDS tests/native/*.c)
  add_executable(check_kernels ${checks})
  target_compile_options(check_kernels PRIVATE -Wno-missing-field-initializers)
  target_link_libraries(check_kernels PRIVATE corestage m)
endif()
