#!/usr/bin/env bash
# Builds an environment of other people's clients: build.sh clients|open-webui DIR
set -euo pipefail
name=$1
target=$2
cd "$(dirname "$0")/../.."

"${PYTHON:-python3}" -m venv --clear "$target"
python=$target/bin/python
pip=("$python" -m pip install --quiet --disable-pip-version-check)
"${pip[@]}" uv # pip takes many minutes to resolve these
install=("$target/bin/uv" pip install --quiet --system-certs --python "$python")

case $name in
clients)
    "${install[@]}" livekit-agents==1.8.10 livekit-plugins-openai==1.8.9 openai==3.76.1 \
        openai-agents==0.30.0 'pipecat-ai[openai,piper,whisper]==1.15.0'
    ;;
open-webui)
    # PyPI's torch is a CUDA build of several gigabytes, and only Open WebUI's own models need one.
    "${install[@]}" --excludes <(echo torch) open-webui==0.12.4
    ;;
esac
