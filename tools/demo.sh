#!/usr/bin/env bash
# Builds Kiln and runs one operation of each kind. With KILN_NVRTC=none it reuses the last run's cache.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

build kiln_demo
export KILN_CACHE_DIR=$PWD/build/demo-cache
[[ ${KILN_NVRTC:-} == none ]] || rm -rf "$KILN_CACHE_DIR"
echo
build/bin/kiln-demo
