#!/usr/bin/env bash
# Builds Kiln and times it beside its peers. See docs/performance.md, or --help.
set -euo pipefail
caller=$PWD
source "$(dirname "$0")/setup.sh"

build_with_python all
export PYTHONPATH=$PWD/tools:$PYTHONPATH
# A cache of its own, which holds no tunings.
export KILN_CACHE_DIR=$PWD/build/bench-cache
unset KILN_CACHE_LAYERS KILN_BUNDLE
cd "$caller"
exec "$python" -m bench "$@"
