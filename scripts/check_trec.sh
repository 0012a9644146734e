#!/usr/bin/env bash
# Trains the text classifier on the TREC questions, and fails unless it gets 89% of the test set
# right. The folder that is the argument holds train.txt.gz and test.txt.gz.
set -euo pipefail
data=$(realpath -e "${1:?usage: check_trec.sh FOLDER}")
cd "$(dirname "$0")/../configs/text_classifier"

passes=6
saved=$(mktemp -d)
trap 'rm -r "$saved"' EXIT
../../build/bin/paddle train --config=text_cnn.py \
  --config_args="train=$data/train.txt.gz,test=$data/test.txt.gz,encoding=latin-1" \
  --num_passes=$passes --save_dir="$saved" 2>&1 |
  awk -v passes=$passes -F 'classification_error_evaluator=' '
    /Test samples=500 / { error = $2 + 0; tests += (NF == 2) }
    /Pass=|Test samples=/ || !/AvgCost|^\.*$/ { print }
    END { exit !(tests == passes && error <= 0.11) }'
