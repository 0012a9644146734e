#!/usr/bin/env bash
# Installs what building, testing and the examples need on Debian 12, and any packages named.
set -euo pipefail

packages=(
  g++ lld cmake ninja-build make ccache pkg-config patchelf xz-utils
  libopenblas-openmp-dev libdnnl-dev ocl-icd-opencl-dev libhwy-dev
  libprotobuf-dev protobuf-compiler libgflags-dev libgoogle-glog-dev libfmt-dev
  libboost-iostreams-dev libarchive-dev zlib1g-dev libxxhash-dev librandom123-dev
  nlohmann-json3-dev libjs-chart.js
  libsimdjson-dev libstb-dev libonnx-dev
  libgrpc++-dev protobuf-compiler-grpc libopenmpi-dev openmpi-bin
  python3-dev python3-numpy pybind11-dev
  libgtest-dev libgmock-dev libbenchmark-dev python3-pytest graphviz openssl
  dataset-fashion-mnist pocketsphinx-en-us wordnet-base
  "$@"
)

as_root=()
[ "$(id -u)" -eq 0 ] || as_root=(sudo)
"${as_root[@]}" apt-get update
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
  apt-get install --yes --no-install-recommends "${packages[@]}"
