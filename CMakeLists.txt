cmake_minimum_required(VERSION 3.18)
project(corestage LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
find_package(Threads REQUIRED)
set(CORESTAGE_OPTIMIZE -O3 CACHE STRING "With sanitizers, -O3 takes minutes to compile")
add_compile_options(${CORESTAGE_OPTIMIZE} -Wall -Wextra -fno-math-errno -ffp-contract=fast)

# Only each instruction set's own file may use it: dispatch.c chooses among them at run time.
set(kernels native/portable.c)
if(CORESTAGE_EMULATE_AVX512)
  list(APPEND kernels native/avx512bw.c native/avx512.c)
  add_compile_definitions(CS_EMULATE)
  add_compile_options(-Wno-psabi)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  list(APPEND kernels native/avx2.c native/avx512bw.c native/avx512.c)
  set_source_files_properties(native/avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set(wide -mavx512f -mavx512bw -mavx512vl -mfma)
  set_source_files_properties(native/avx512bw.c PROPERTIES COMPILE_OPTIONS "${wide}")
  set_source_files_properties(native/avx512.c PROPERTIES COMPILE_OPTIONS "${wide};-mavx512vnni")
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  list(APPEND kernels native/neon.c)
  set_source_files_properties(native/neon.c PROPERTIES COMPILE_OPTIONS "-march=armv8.2-a+dotprod")
endif()

add_library(corestage SHARED
  ${kernels} native/convolve.c native/decoder.c native/dispatch.c native/pool.c native/product.c
  native/transformer.c)
target_link_libraries(corestage PRIVATE Threads::Threads m)
install(TARGETS corestage LIBRARY DESTINATION corestage_runtime)

if(CORESTAGE_CHECKS)
  add_executable(check_kernels tests/native/check_kernels.c)
  target_include_directories(check_kernels PRIVATE native)
  target_link_libraries(check_kernels PRIVATE corestage m)
endif()
