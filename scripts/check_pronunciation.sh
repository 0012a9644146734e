#!/usr/bin/env bash
# Trains the pronunciation example, and fails if it gets over 32% of the test words wrong.
set -euo pipefail
cd "$(dirname "$0")/../configs/pronunciation"

paddle=../../build/bin/paddle
saved=$(mktemp -d)
trap 'rm -r "$saved"' EXIT
$paddle train --config=config.py --num_passes=6 --save_dir="$saved" --log_period=0 --dot_period=0
$paddle train --job=test --config=config.py --init_model_path="$saved/pass-00005" \
  --config_args=result_file="$saved/said.txt" --log_period=0 --dot_period=0
/usr/bin/python3 score.py "$saved/said.txt" |
  awk -F 'word_error=' '{ print; error = $2 } END { exit !(NR == 1 && error <= 0.32) }'
