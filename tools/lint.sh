#!/usr/bin/env bash
# Runs clang-format and clang-tidy on the files given, or on all; then ruff and mypy. Run tools/test.sh first.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

require_commands clang-format-19 clang-format-19 clang-tidy-22 clang-tidy-22
files=("$@")
if (($# == 0)); then
  mapfile -t files < <(find base cache examples include python runtime templates tests tools \
    -name '*.[ch]pp' -o -name '*.[ch]' -o -name '*.cuh' | sort)
fi

# Without the precompiled headers, each file parses only what it includes, and must include what it needs.
mkdir -p build/lint
sed -E 's/ -include [^ ]*cmake_pch.hxx//' build/compile_commands.json >build/lint/compile_commands.json

tidy() {
  # -w: compiler warnings are the build's business, and its flags are GCC's.
  local command=(clang-tidy-22 --quiet --extra-arg=-w "$1") output
  case $1 in
    # Headers are checked where they are included. The last needs NVIDIA's headers.
    *.h | *.hpp | *builtins.cuh | tests/abi_check.cpp) return ;;
    *.c) command+=(-- -std=c11 -Iinclude -isystem third_party/dlpack/include) ;;
    examples/*.cpp | tests/release/*.cpp)
      local toolkit=${CUDA_HOME:-/usr/local/cuda}/include
      if grep -q '<cuda.h>' "$1" && [[ ! -f $toolkit/cuda.h ]]; then echo "SKIPPED $1: no cuda.h" && return; fi
      command+=(-- -std=c++20 -Iinclude -isystem "$toolkit")
      ;;
    # It then parses only the templates that a file uses, which saves a fifth of the time.
    *.cpp) command+=(-p build/lint --extra-arg=-fdelayed-template-parsing) ;;
    templates/*.cuh) command+=(-- -x c++-header -std=c++17 --target=nvptx64 -Itemplates -include tools/lint_builtins.cuh) ;;
    *.cuh) command+=(-- -x c++-header -std=c++17 -Itools/emulator/device -Itemplates -include builtins.cuh) ;;
  esac
  output=$("${command[@]}" 2>&1) || { echo "$output" && return 1; }
}
export -f tidy

clang-format-19 --dry-run --Werror "${files[@]}"
printf '%s\n' "${files[@]}" | xargs -P "$(nproc)" -n 1 bash -c 'tidy "$0"'
echo "clang-format and clang-tidy found nothing in ${#files[@]} files."

require_python mypy numpy ruff
export RUFF_CACHE_DIR=build/ruff-cache
"$python" -m ruff format --check
"$python" -m ruff check
"$python" -m mypy --cache-dir build/mypy-cache
