# Sourced by the other scripts: installs what is missing, and builds in build/.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# The tests build Kiln again in other folders, which ccache then serves from this build.
use_ccache() {
  command -v ccache >/dev/null || return 0
  export CXX=${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD CCACHE_IGNOREOPTIONS=-Werror
  # Without this, it caches no file that uses a precompiled header.
  export CCACHE_SLOPPINESS=pch_defines,time_macros
}

install_packages() {
  (($# > 0)) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "Missing: $* (by their Debian names). Install them, and run this again." >&2
    return 1
  fi
  echo "Installing with apt-get: $*"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# Takes pairs of a command and its package.
require_commands() {
  local missing=()
  while (($# > 0)); do
    command -v "$1" >/dev/null || missing+=("$2")
    shift 2
  done
  install_packages "${missing[@]}"
}

has_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | c++ -E -x c++ - &>/dev/null
}

# Takes pairs of a header and its package.
require_headers() {
  local missing=()
  while (($# > 0)); do
    has_header "$1" || missing+=("$2")
    shift 2
  done
  install_packages "${missing[@]}"
}

require_clang_with_sanitizers() {
  require_commands clang++-19 clang-19
  compgen -G "$(clang++-19 -print-resource-dir)/lib/*/libclang_rt.asan*" >/dev/null || install_packages libclang-rt-19-dev
}

# Puts the libraries of the wheel $1 in the folder $2.
fetch_nvrtc() {
  python3 -m pip --version &>/dev/null || install_packages python3-pip ca-certificates
  echo "Installing NVIDIA's $1 into $2"
  rm -rf build/wheel
  python3 -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: --dest build/wheel "$1" &&
    python3 -m zipfile --extract build/wheel/*.whl build/wheel &&
    mkdir -p "$2" &&
    find build/wheel -name 'libnvrtc*.so.*' ! -name '*.alt.*' -exec mv {} "$2" \; &&
    rm -rf build/wheel
}

# Kiln looks for NVRTC in ../lib from the program, so that is where the wheel's libraries go.
require_nvrtc() {
  [[ -z ${KILN_NVRTC:-} ]] || return 0
  local report wheel=nvidia-cuda-nvrtc==13.0.88
  report=$(build/bin/kiln doctor --cache-dir build/doctor-cache || true)
  if grep -q '^nvrtc *ok' <<<"$report"; then return 0; fi
  if grep -q '^driver.*(CUDA 12\.' <<<"$report"; then wheel=nvidia-cuda-nvrtc-cu12==12.9.86; fi
  fetch_nvrtc "$wheel" build/lib
}

# The tests that need these say that they were skipped, where there is no index to fetch them from.
fetch_older_nvrtcs() {
  local version
  for version in 12.0.76 12.9.86; do
    [[ -d build/nvrtc/${version%.*} || -n ${PIP_NO_INDEX:-} ]] ||
      fetch_nvrtc "nvidia-cuda-nvrtc-cu12==$version" "build/nvrtc/${version%.*}" || true
  done
}

# Sets $python to one that has the modules given: python3 itself, or else one in build/venv.
require_python() {
  local check='import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))'
  require_commands python3 python3
  python=$(python3 -c 'import sys; print(sys.executable)')
  if [[ ! -d build/venv ]] && python3 -c "$check" "$@"; then return 0; fi
  python=$PWD/build/venv/bin/python
  if [[ -x $python ]] && "$python" -c "$check" "$@"; then return 0; fi
  python3 -c "$check" ensurepip || install_packages python3-venv ca-certificates
  echo "Installing tools/requirements.txt into build/venv"
  python3 -m venv --system-site-packages build/venv
  "$python" -m pip install --quiet --disable-pip-version-check --requirement tools/requirements.txt
}

# Like build, with the Python package, which is then on $python's path. The rest name modules that it needs.
build_with_python() {
  require_python nanobind numpy "${@:2}"
  [[ -f $("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
    install_packages python3-dev
  build "$1" -DKILN_BUILD_PYTHON=ON -DPython_EXECUTABLE="$python"
  export PYTHONPATH=$PWD/build/python${PYTHONPATH:+:$PYTHONPATH}
}

# Builds the kiln command and the target $1. Any further arguments go to CMake.
build() {
  require_commands c++ g++ cmake cmake ninja ninja-build
  # Kiln builds without it too, so it is no error if it cannot be installed.
  if command -v apt-get >/dev/null; then require_commands ccache ccache || true; fi
  use_ccache
  require_headers fmt/format.h libfmt-dev nlohmann/json.hpp nlohmann-json3-dev xxhash.h libxxhash-dev \
    CLI/CLI.hpp libcli11-dev
  has_header catch2/catch.hpp || require_headers catch2/catch_all.hpp catch2
  local generator=(-G Ninja)
  if [[ -f build/CMakeCache.txt ]]; then generator=(); fi
  echo "Building in build/"
  cmake -S . -B build "${generator[@]}" --log-level=WARNING \
    ${CMAKE_CXX_COMPILER_LAUNCHER:+"-DCMAKE_CXX_COMPILER_LAUNCHER=$CMAKE_CXX_COMPILER_LAUNCHER"} "${@:2}" >/dev/null
  cmake --build build --parallel "$(nproc)" --target kiln_command "$1"
  require_nvrtc
}
