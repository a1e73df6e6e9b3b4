#!/usr/bin/env bash
# Fuzzes the parser, lowering and the planners on one core, for $1 seconds.
set -euo pipefail
source "$(dirname "$0")/../../tools/setup.sh"

require_commands c++ g++
require_clang_with_sanitizers
require_headers fmt/format.h libfmt-dev xxhash.h libxxhash-dev
mkdir -p build/fuzz/corpus

sources=(tests/fuzz/lower.cpp tests/support/plan_checks.cpp base/{formatted,hash,spelling}.cpp runtime/workload/canonical.cpp
  runtime/core/{dtype,layout}.cpp runtime/{syntax,ir,ir/steps,lowering,fusion,target,codegen,kernels,kernels/*,plan}/*.cpp)
clang++-19 -std=c++20 -O1 -g1 -I. -Iinclude -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer,address,undefined \
  -fno-sanitize-recover=all "${sources[@]}" -o build/fuzz/lower

split --lines=1 tests/fuzz/seeds.txt build/fuzz/corpus/seed-
# The functions' names come from the rows of their tables.
sed -nE 's/^ +\{"([a-z][a-z0-9_]+)[("].*/"\1("/p' runtime/lowering/{builtins,definitions}.cpp runtime/ir/functions.cpp |
  cat tests/fuzz/words.dict - >build/fuzz/words.dict
build/fuzz/lower -dict=build/fuzz/words.dict -max_total_time="${1:-180}" -max_len=512 -timeout=20 \
  -artifact_prefix=build/fuzz/ build/fuzz/corpus
