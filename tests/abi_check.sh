#!/usr/bin/env bash
# Compiles abi_check.cpp with the compiler $1, against NVIDIA's headers if a toolkit is installed.
set -euo pipefail
cd "$(dirname "$0")/.."
for folder in "${CUDA_HOME:-/usr/local/cuda}/include" /usr/include; do
  if [[ -f $folder/cuda.h && -f $folder/nvrtc.h ]]; then
    exec "$1" -std=c++20 -fsyntax-only -I. -isystem "$folder" tests/abi_check.cpp
  fi
done
echo "SKIPPED: cuda.h and nvrtc.h are not installed"
exit 77
