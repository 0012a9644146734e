#!/usr/bin/env bash
# Trains the answer ranker on WikiQA with each question's candidates shuffled, and fails unless its
# mean average precision on the test set reaches 0.60; counting shared words gets 0.489. The folder
# that is the argument holds train.txt.gz, dev.txt.gz and test.txt.gz.
set -euo pipefail
data=$(realpath -e "${1:?usage: check_wikiqa.sh FOLDER}")
cd "$(dirname "$0")/../configs/answer_ranking"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
for part in train dev test; do
  python3 prepare.py "$data/$part.txt.gz" >"$work/$part.tsv"
done
../../build/bin/paddle train --config=config.py --config_args="data=$work" --num_passes=3 \
  --trainer_count=1 --save_dir="$work/run" 2>&1 | awk '/Validation/ || !/AvgCost|Saving|^\.*$/'
../../build/bin/paddle evaluate --model="$work/run/best.paddle" --input="$work/test.tsv" |
  awk '{ print; value[$1] = $2 } END { exit !(value["samples"] == 2341 && value["map"] >= 0.60) }'
