#!/usr/bin/env bash
# Builds stable-diffusion.cpp for this CPU, as a peer for the benchmarks: build_stable_diffusion.sh DIR
set -euo pipefail
target=$1
package=stable_diffusion_cpp_python-0.4.7
source "$(dirname "$0")/unpack_source.sh"

# Only its steps are timed, and no change touches those. It then loads no VAE, takes a Wan of two
# blocks, and without a text encoder attends to as many tokens as with one.
source=$target/$package/vendor/stable-diffusion.cpp/src
sed -i '/first_stage_model->get_param_tensors(tensors, "first_stage_model");/d' "$source/stable-diffusion.cpp"
sed -i 's/wan_params.num_layers == 30/wan_params.num_layers <= 30/' "$source/wan.hpp"
sed -i 's/zeros({4096, 256})/zeros({4096, 512})/' "$source/conditioner.hpp"

CMAKE_ARGS="-DGGML_NATIVE=ON -DGGML_LLAMAFILE=ON -DSD_BUILD_EXAMPLES=OFF -DSD_WEBP=OFF -DSD_WEBM=OFF" \
    "${pip[@]}" install --no-build-isolation "$target/$package"
