#!/usr/bin/env bash
# Adds whisper.cpp, OpenVINO GenAI and sherpa-onnx to an environment with torch: build_peers.sh DIR
set -euo pipefail
target=$1
install=("$target/bin/python" -m pip install --quiet --disable-pip-version-check)

# OpenVINO's exporter asks for torchvision, which speech does not need, and which would bring CUDA.
"${install[@]}" --no-deps optimum-intel==2.4.0
"${install[@]}" "$(grep '^torch==' constraints.txt)" transformers==5.15.1 optimum==2.3.1 nncf==3.4.0 \
    openvino-genai==2026.4.1.0 sherpa-onnx==2.0.4 gguf onnx pillow requests soundfile soxr
# OpenVINO and NNCF report through this package, and do without it when it is missing.
"$target/bin/python" -m pip uninstall --quiet --yes openvino-telemetry

CMAKE_ARGS="-DGGML_NATIVE=ON -DGGML_LLAMAFILE=ON" CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
    "${install[@]}" --no-binary pywhispercpp pywhispercpp==1.5.1
# Its libraries would look for each other in the folder that they were built in.
"${install[@]}" patchelf
"$target/bin/patchelf" --set-rpath '$ORIGIN' "$target"/lib/*/site-packages/{_pywhispercpp,libwhisper,libggml}*.so*
