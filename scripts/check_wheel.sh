#!/usr/bin/env bash
# Installs with pip into a new virtual environment, and runs the README's job with its `paddle`.
#
#   check_wheel.sh wheel   a wheel made from the objects of build/, which is as it was afterwards
#   check_wheel.sh git     pip install git+file://...: the last commit, compiled from nothing
#   check_wheel.sh         both
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
export SKBUILD_CMAKE_DEFINE=PADDLE_CUDA=OFF

# Precompiled headers hold the build folder's path. So a copy takes its place while pip configures
# and builds there.
install_wheel() (
  mv --no-target-directory build build-aside
  trap 'rm -rf build && mv build-aside build' EXIT
  cp -a build-aside build
  "$1/bin/pip" wheel --quiet --no-deps --config-settings=build-dir=build --wheel-dir="$work" .
  "$1/bin/pip" install --quiet "$work"/paddlewheel-*.whl
)

install_git() { "$1/bin/pip" install --quiet "git+file://$root"; }

run_main_job() (
  unset PYTHONPATH
  PATH=$1/bin:$PATH
  cd "$(mktemp -d -p "$work")"
  paddle version | grep -F "$(pip show paddlewheel | sed -n 's/^Version: //p')" >/dev/null
  python "$root/configs/churn/make_data.py"
  paddle init customers.csv --target=churned --output=churn.py >/dev/null
  paddle train --config=churn.py --save_dir=run --minloglevel=1
  paddle predict --model=run/best.paddle --input=new.csv --output=scores.csv
  test -s run/report.html
  python - <<'END'
import csv, importlib.resources, sys, paddle
assert paddle.__file__.startswith(sys.prefix), paddle.__file__
assert (importlib.resources.files(paddle) / "py.typed").is_file()
written = [row["prediction"] for row in csv.DictReader(open("scores.csv"))]
assert written and paddle.load("run").predict(csv.DictReader(open("new.csv")))["prediction"] == written
END
  for way in --pservers=1 --all_reduce; do
    paddle launch --trainers=2 "$way" -- train --config=churn.py --save_dir="run$way" \
      --num_passes=1 --minloglevel=1
  done
)

for source in ${1:-wheel git}; do
  /usr/bin/python3 -m venv "$work/$source"
  "install_$source" "$work/$source"
  run_main_job "$work/$source"
  echo "The $source install runs the main job."
done
