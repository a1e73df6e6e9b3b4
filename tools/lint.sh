#!/usr/bin/env bash
# Runs clang-format and clang-tidy on the C++ files given, or on all; then ruff and mypy. Run tools/test.sh first.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

require_commands clang-format-19 clang-format-19 clang-tidy-22 clang-tidy-22
files=("$@")
if (($# == 0)); then
  mapfile -t files < <(find base cache examples include python runtime templates tests tools \
    -name '*.[ch]pp' -o -name '*.[ch]' -o -name '*.cuh' | sort)
fi

# For each file's own flags. Without the precompiled headers, it must include what it needs.
require_python mypy nanobind numpy ruff
cmake -S . -B build/lint -G Ninja --log-level=WARNING -DKILN_UNITY_BUILD=OFF -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON \
  -DKILN_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python" >/dev/null

tidy() {
  # -w: compiler warnings are the build's business, and its flags are GCC's.
  local command=(clang-tidy-22 --quiet --extra-arg=-w "$@") output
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

# Parsing the headers takes most of a file's time, so a folder's sources are checked as one text, in the first
# one's place. They are not included, since some checks see only the main file. If that finds anything, each is
# checked alone, which gives the true lines.
tidy_together() {
  (($# > 1)) || { tidy "$1"; return; }
  local text=$PWD/build/lint/${1//\//-} file status=0
  cat "$@" >"$text"
  printf '{"version": 0, "use-external-names": false, "roots": [{"type": "file", "name": "%s", "external-contents": "%s"}]}' \
    "$PWD/$1" "$text" >"$text.json"
  tidy "$1" --vfsoverlay="$text.json" >"$text.log" && return
  for file; do tidy "$file" || status=1; done
  ((status != 0)) || echo "The files of ${1%/*} pass only one at a time, which is slow. See $text.log."
  return "$status"
}
export -f tidy tidy_together

# Prints a line for each folder's sources, and one for each other file.
by_folder() {
  awk 'NR == FNR { is_alone[$0]; next }
    $0 in is_alone || !/\.cpp$/ || /^(examples|tests\/release)\/|abi_check/ { others = others $0 "\n"; next }
    { folder = $0; sub(/[^\/]*$/, "", folder); sources[folder] = sources[folder] " " $0 }
    END { for (folder in sources) print sources[folder]; printf "%s", others }' cmake/compiled_alone.txt -
}

clang-format-19 --dry-run --Werror "${files[@]}"
printf '%s\n' "${files[@]}" | if (($# == 0)); then by_folder; else cat; fi |
  xargs -P "$(nproc)" -L 1 bash -c 'tidy_together "$@"' -
echo "clang-format and clang-tidy found nothing in ${#files[@]} files."

export RUFF_CACHE_DIR=build/ruff-cache
"$python" -m ruff format --check
"$python" -m ruff check
"$python" -m mypy --cache-dir build/mypy-cache
