#!/usr/bin/env bash
# Trains the README's example, and fails unless it gets 91% of the test images right.
set -euo pipefail
cd "$(dirname "$0")/.."

saved=$(mktemp -d)
trap 'rm -r "$saved"' EXIT
build/bin/paddle train --config=configs/fashion_mnist.pbtxt --num_passes=6 --save_dir="$saved" 2>&1 |
  awk -F 'classification_error=' '
    /Test samples=10000/ { error = $2 + 0; tests++ }
    /Pass=|Test samples=/ || !/AvgCost|^\.*$/ { print }
    END { exit !(tests == 6 && error <= 0.09) }'
