#!/usr/bin/env bash
# Builds wheels that need no compiler, into dist: build-wheels.sh [x86_64] [aarch64]
# Each needs ARCH-linux-gnu-gcc, which Debian packages for both as cross-compilers.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- x86_64 aarch64

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
"${PYTHON:-python3}" -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
pip install --quiet 'auditwheel>=6.8' patchelf

for arch in "$@"; do
    CC=$arch-linux-gnu-gcc _PYTHON_HOST_PLATFORM=linux-$arch \
        CMAKE_ARGS="-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=$arch" \
        pip wheel --quiet --no-deps --wheel-dir "$work/$arch" .
    # This tags the wheel with the oldest glibc that has all that the C core needs.
    auditwheel repair --wheel-dir dist "$work/$arch"/*.whl
done
