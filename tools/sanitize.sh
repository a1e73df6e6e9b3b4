#!/usr/bin/env bash
# Builds Kiln with a sanitizer, in a folder of its own, and runs the tests of its host code on the emulator.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

case ${1:-} in
  address)
    flags="-fsanitize=address,undefined -fno-sanitize-recover=all"
    files="api;bundle;c_api;cache;command;graphs;guest;language;layout;life_cycle;loaders;memory"
    files+=";call_cache;candidates;contexts;fusion;gemm_plan;planning;scalars"
    files+=";threads;user_functions;user_kernels;warmup;workload"
    ;;
  thread)
    flags=-fsanitize=thread
    files="cache;guest;memory;threads;warmup"
    ;;
  *)
    echo "usage: tools/sanitize.sh address|thread" >&2
    echo "  address  AddressSanitizer and UBSan" >&2
    echo "  thread   ThreadSanitizer, on the tests that have threads" >&2
    exit 2
    ;;
esac

build kiln_emulator
# It builds these in half of GCC's time.
require_clang_with_sanitizers
folder=build/$1
echo "Building in $folder/"
cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Sanitized -DCMAKE_CXX_FLAGS="-g1 -w $flags" \
  -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_COMPILER_LAUNCHER= -DKILN_TEST_FILES="$files" >/dev/null
cmake --build "$folder" --parallel "$(nproc)" --target kiln_tests
# For the NVRTC that setup.sh may have fetched.
export KILN_NVRTC=${KILN_NVRTC:-$PWD/build/lib} KILN_DRIVER=no-gpu KILN_TEST_SANITIZED=1
symbols=external_symbolizer_path=$(command -v addr2line)
export ASAN_OPTIONS=$symbols TSAN_OPTIONS=$symbols UBSAN_OPTIONS=$symbols:print_stacktrace=1
ctest --test-dir "$folder" --parallel "$(nproc)" --timeout 1200 --output-on-failure --exclude-regex abi
