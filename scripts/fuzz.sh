#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, from the project's own small files.
#   scripts/fuzz.sh SECONDS [TARGET...]     A target is a file's extension, or "server".
# It needs Debian's clang-22, libclang-rt-22-dev and libomp-22-dev. What it finds is left in
# build-fuzz/TARGET/.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD seconds=$1
shift
[ $# -gt 0 ] || set -- csv jsonl svm vw conll txt npy pbtxt paddle prototxt caffemodel onnx pt server

cmake --preset fuzz >/dev/null
cmake --build build-fuzz --target fuzz_files fuzz_server

for target; do
  mkdir -p "build-fuzz/$target/corpus"
  git ls-files -z "unittest/*.$target" "configs/*.$target" |
    xargs -0r cp --backup=numbered -t "build-fuzz/$target/corpus"
  cp unittest/fuzz/seeds/weights.prototxt "build-fuzz/$target"
  program=fuzz_files
  [ "$target" != server ] || program=fuzz_server
  (cd "build-fuzz/$target" && PADDLE_FUZZ_FILE=input.$target OMP_NUM_THREADS=1 \
    "$root/build-fuzz/bin/$program" -max_total_time="$seconds" -timeout=20 -verbosity=0 \
    -print_final_stats=1 corpus)
done
