#!/usr/bin/env bash
# Packs a finished build and its checks for a machine that has a GPU and can install nothing: see
# docs/gpu.md. PYTHON is an interpreter of that machine's version, with its headers. Each FOLDER is
# one of recorded cases, with a `run`, or one of workloads, with a `compare`.
set -euo pipefail
[ $# -ge 2 ] || { echo "usage: $0 ARCHIVE.tar.xz PYTHON [FOLDER...]" >&2; exit 2; }

readonly most_mebibytes=55
archive=$1 python=$2
shift 2
source=$(realpath "$(dirname "$0")/..")
build=${BUILD:-$source/build}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
bundle=$scratch/gpu-checks
package=$bundle/python/paddle
mkdir -p "$bundle"/{bin,lib,python} "$scratch/objects"

copy_folders() {
  for folder; do
    if [ -f "$folder/run" ]; then
      cp -rL "$folder" "$bundle/conformance"
    elif [ -f "$folder/compare" ]; then
      cp -rL "$folder" "$bundle/bench"
    else
      echo "$folder has neither a run nor a compare" >&2
      exit 1
    fi
  done
}

copy_build() {
  for program in paddle {math,parameter,gserver,trainer}_test; do
    cp "$build/bin/$program" "$bundle/bin" ||
      { echo "first build the targets all, unit_tests and cuda" >&2; exit 1; }
  done
  # This test fails if libpaddle_cuda.so is stale, or cannot be loaded.
  "$build/bin/math_test" --gtest_brief=1 --gtest_filter=Gpu.ThatIsNotThereIsAnError >&2
  cp "$build/lib/libpaddle.so" "$bundle/lib"
  cp "$build/lib/libpaddle_cuda.so" "$bundle/lib" 2>/dev/null ||
    echo "warning: this build has no CUDA, so only check --simulated will run" >&2
  cp -rL "$build/python/paddle" "$package"
  find "$bundle" \( -name __pycache__ -o -name '_core.*.so' \) -prune -exec rm -r {} +
  install "$source/scripts/run_gpu_checks.py" "$bundle/check"
}

# The build's own extension is for another Python.
build_extension() {
  local headers suffix
  headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  suffix=$("$python" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
  # shellcheck disable=SC2046
  (cd "$scratch/objects" && find "$source/paddle/binding" -name '*.cpp' -print0 |
    xargs -0 -n 1 -P "${JOBS:-$(nproc)}" c++ -c -std=c++20 -O1 -DNDEBUG -fPIC -fvisibility=hidden \
      -I "$source" -isystem "$build" -isystem "$headers" $(pkg-config --cflags fmt libglog protobuf))
  # shellcheck disable=SC2046
  c++ -shared -o "$package/_core$suffix" "$scratch"/objects/*.o "$build/lib/libpaddle.so" \
    $(pkg-config --libs fmt libglog protobuf)
}

# The C and C++ runtimes stay behind: the other machine's Python needs its own, and a newer one
# serves us too. So do NVIDIA's libraries, which are far too large.
copy_libraries() {
  ldd "$build"/lib/libpaddle.so "$bundle"/lib/* "$bundle"/bin/* "$package"/_core.*.so 2>/dev/null |
    awk '$2 == "=>" && $3 ~ /^\// && !seen[$1]++ { print $1, $3 }' |
    grep -v -E '^(lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|paddle)\.so|lib(cu|nccl|nv))' |
    while read -r name path; do cp -L "$path" "$bundle/lib/$name"; done
}

# By RUNPATH, since LD_LIBRARY_PATH would also hand these libraries to PyTorch.
tie_together() {
  strip --strip-unneeded "$bundle"/{bin,lib}/* "$package"/_core.*.so
  patchelf --set-rpath '$ORIGIN/../lib' "$bundle"/{bin,lib}/*
  patchelf --set-rpath '$ORIGIN/../../lib' "$package"/_core.*.so
}

copy_folders "$@"
copy_build
build_extension
copy_libraries
tie_together
tar -C "$scratch" -c gpu-checks | xz -2 --threads="${JOBS:-0}" >"$scratch/archive"
size=$((($(stat -c %s "$scratch/archive") >> 20) + 1))
[ "$size" -le "$most_mebibytes" ] ||
  { echo "the archive would take $size MiB; expected at most $most_mebibytes" >&2; exit 1; }
mv "$scratch/archive" "$archive"
echo "$archive: $size MiB. There, run: python3 -m tarfile -e ${archive##*/} && python3 gpu-checks/check"
