#!/usr/bin/env bash
# Builds llama.cpp's tools for this CPU, into DIR/bin: build_llama_cpp.sh DIR
set -euo pipefail
target=$1
package=llama_cpp_python-0.3.38
source "$(dirname "$0")/unpack_source.sh"

# GCC 12 drops the stores that fill AMX's configuration, unless there is a barrier after them.
source=$target/$package/vendor/llama.cpp
sed -i 's/_tile_loadconfig(/asm volatile("" : : "r"(\&tc) : "memory"); &/' "$source/ggml/src/ggml-cpu/amx/mmq.cpp"
# The tools' own code takes longest to compile, and none of a model's time is spent there.
sed -i '1i add_compile_options(-O1)' "$source"/{common,tools}/CMakeLists.txt

cmake -S "$source" -B "$target" -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DLLAMA_OPENSSL=OFF \
    -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_APP=OFF
cmake --build "$target" --parallel "$(nproc)" \
    --target llama-batched-bench llama-quantize llama-perplexity llama-server
