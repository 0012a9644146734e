#!/usr/bin/env bash
# Trains configs/logistic_regression on LIBSVM's a9a, and fails unless its test AUC reaches 0.901.
# Usage: scripts/check_a9a.sh DIR, where DIR holds train.libsvm.gz and test.libsvm.gz.
set -euo pipefail
data=$(realpath -e "${1:?expected the folder that holds train.libsvm.gz and test.libsvm.gz}")
cd "$(dirname "$0")/../configs/logistic_regression"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
../../build/bin/paddle train --config=train.py \
  --config_args="train=$data/train.libsvm.gz,test=$data/test.libsvm.gz" \
  --num_passes=5 --save_dir="$work/out" 2>&1 |
  awk -F 'auc=' '
    /Test samples=16281/ { auc = $2 + 0; tests++ }
    /Pass=|Test samples=/ || !/AvgCost|^\.*$/ { print }
    END { exit !(tests == 5 && auc >= 0.901) }'
