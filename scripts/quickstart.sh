#!/usr/bin/env bash
# From a fresh Debian 12 machine to a trained model. Arguments go to `paddle train`.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install_packages.sh
cmake --preset release
cmake --build --preset release
build/bin/paddle train --config=configs/fashion_mnist.pbtxt --num_passes=6 "$@"
