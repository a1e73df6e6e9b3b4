#!/usr/bin/env bash
# Builds Kiln and runs its tests: on the GPU if there is one, and else on the emulator.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

sanitize=false
seconds_a_file=1200
for flag in "$@"; do
  case $flag in
    --full)
      export KILN_TEST_FULL=1
      seconds_a_file=43200
      ;;
    --sanitize) sanitize=true ;;
    *)
      echo "usage: tools/test.sh [--full] [--sanitize]" >&2
      echo "  --full      run whole matrices of dtypes and layouts, and many more random programs" >&2
      echo "  --sanitize  then run the kernel tests under compute-sanitizer's memcheck and racecheck" >&2
      exit 2
      ;;
  esac
done

require_commands git git pkg-config pkg-config
# For the test that a C program with an old DLPack header still builds.
require_headers dlpack/dlpack.h libdlpack-dev || true
build_with_python all hypothesis ml_dtypes pytest
fetch_older_nvrtcs
device=$(build/bin/kiln-tests --where)
if $sanitize && { [[ $device == *emulator* ]] || ! command -v compute-sanitizer >/dev/null; }; then
  echo "--sanitize needs a GPU, and compute-sanitizer on the PATH." >&2
  exit 1
fi
echo "Kernels run on: $device"
# One more than the cores, since the tests of the cache spend much of their time waiting.
status=0
ctest --test-dir build --parallel "$(($(nproc) + 1))" --timeout "$seconds_a_file" --output-on-failure ||
  status=$?
# CTest shows no output of a file that passes, but keeps it in its log.
awk '/^[0-9]+\/[0-9]+ Test: / { file = $3 }
  sub(/^SKIPPED:? /, "") {
    if (!count++) print "\nSkipped cases:"
    sub(/(\.\.\/)+/, "")
    print "  " file ": " $0
  }' build/Testing/Temporary/LastTest.log
((status == 0)) || exit "$status"

if $sanitize; then
  for tool in memcheck racecheck; do
    for file in attention elementwise fallback functions gemm gemm_hopper lengths lookup mailbox order pack reduce rows scan \
      segment_matmul segments statements tiled user_functions user_kernels; do echo "$tool" "$file"; done
  done | xargs -L 1 -P "$(nproc)" bash -o pipefail -c \
    'compute-sanitizer --tool "$0" --error-exitcode 1 build/bin/kiln-tests -# "[#$1_test]" 2>&1 | sed "s/^/$0 $1: /"'
  # Some kernels are reached only by whole programs. The commands that these tests start use no GPU.
  compute-sanitizer --target-processes application-only --error-exitcode 1 \
    "$python" -B -m pytest tests/python/test_{whole_programs,array_functions,quantised}.py
fi
