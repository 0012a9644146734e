#!/usr/bin/env bash
# Checks that one model, in each form that PaddlePaddle stored it in and in ours, gives the recorded
# predictions. FOLDER holds config.py (which takes predict=1) with its data, one pass-NNNNN folder,
# merged.paddle, parameters.tar, trainer_config.{bin,pbtxt}, model_config.bin and predictions.txt.
set -euo pipefail
[ $# -eq 1 ] || { echo "usage: $0 FOLDER" >&2; exit 2; }

paddle=$(realpath "${PADDLE:-$(dirname "$0")/../build/bin/paddle}")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
export PYTHONDONTWRITEBYTECODE=1
cd "$1"
pass=$(echo pass-?????)

# check FLAGS...: the test job with these flags writes predictions.txt, to within rounding.
check() {
  rm -rf "$scratch/out"
  "$paddle" train --job=test --predict_output_dir="$scratch/out" --minloglevel=1 "$@"
  paste -d '|' "$scratch/out/rank-00000" predictions.txt | awk -F '|' '
    { count = split($1, got, /[ ;]/); same = count == split($2, want, /[ ;]/) }
    { for (i = 1; i <= count; i++) same = same && got[i] !~ /n/ && (got[i] - want[i]) ^ 2 < 1e-10 }
    !same { print "line " NR ": found " $1 ", expected " $2; wrong = 1 }
    END { exit wrong || NR == 0 }' || { echo "FAILED: $*" >&2; exit 1; }
  echo "ok: $*"
}

python_config=(--config=config.py --config_args=predict=1)
merge=("$paddle" merge_model --config_file=config.py --config_args=predict=1 --model_dir="$pass")
"${merge[@]}" --model_file="$scratch/ours.paddle"
"${merge[@]}" --model_file="$scratch/legacy.paddle" --legacy_format
gzip -c parameters.tar >"$scratch/parameters.tar.gz"
# A ModelConfig names no data, so it is checked by way of a model file that is made from it.
"$paddle" merge_model --config_file=model_config.bin --model_dir=parameters.tar \
  --model_file="$scratch/network.paddle"

for model in "$pass" merged.paddle parameters.tar "$scratch"/{parameters.tar.gz,network.paddle}; do
  check "${python_config[@]}" --init_model_path="$model"
done
check --init_model_path="$pass" --config_args=predict=1
for model in merged.paddle "$scratch"/{ours,legacy}.paddle; do
  check --init_model_path="$model"
done
for config in trainer_config.bin trainer_config.pbtxt merged.paddle; do
  check --config="$config" --init_model_path="$pass"
done
diff <("$paddle" dump_config "$scratch/network.paddle") <("$paddle" dump_config trainer_config.bin)
