#!/usr/bin/env bash
# Trains configs/chunker, and fails unless the last pass has a chunk F1 of 93.5% on the test set.
# The argument is a folder with CoNLL-2000's train.txt.gz and test.txt.gz.
set -euo pipefail
data=$(realpath -e "${1:?usage: check_chunking.sh DIR}")
cd "$(dirname "$0")/../configs/chunker"

saved=$(mktemp -d)
trap 'rm -r "$saved"' EXIT
../../build/bin/paddle train --config=config.py --config_args="data=$data" --num_passes=7 \
  --save_dir="$saved" --save_only_one 2>&1 |
  awk -F 'chunk_f1=' '
    /Test samples=2012/ { f1 = $2 + 0; tests++ }
    /Pass=|Test samples=/ || !/AvgCost|^\.*$/ { print }
    END { exit !(tests == 7 && f1 >= 0.935) }'
