#!/usr/bin/env bash
# Every linter, on all the code.
set -euo pipefail
cd "$(dirname "$0")/.."

files() { git ls-files --cached --others --exclude-standard -- "$@"; }

tools=build-lint/venv
/usr/bin/python3 -m venv --system-site-packages "$tools"  # for NumPy's types
"$tools/bin/pip" install --quiet ruff==0.17.8 mypy==2.5.0

"$tools/bin/python" scripts/check_includes.py
"$tools/bin/ruff" check .
"$tools/bin/ruff" format --check .
"$tools/bin/mypy"
files '*.h' '*.cpp' '*.cu' | xargs clang-format --dry-run --Werror

# Two types of one name link without a word, and then share their inline functions.
twice=$(files '*.h' | xargs grep -l '^namespace paddle {' |
  xargs sed -n -E 's/^(struct|class) (\w+)( .*)? \{$/\2/p' | sort | uniq -d)
[ -z "$twice" ] || { echo "defined in two headers: $twice" >&2; exit 1; }

cmake --preset lint >/dev/null
cmake --build build-lint --target proto_headers import_headers
ninja -C build-lint -t targets all | grep -o '^[^:]*\.pch' | xargs ninja -C build-lint
# Where there is no CUDA Toolkit, math/cuda/ has no compile commands.
grep -q /math/cuda/ build-lint/compile_commands.json || unbuilt=':!math/cuda'
# The units of cmake/units.cmake, and then the files that are in none.
mapfile -t units < <(sed -n 's|^ *"file": "\(.*/Unity/.*\)".*|\1|p' build-lint/compile_commands.json)
sed -n "s|^#include \"$PWD/\(.*\)\"|\1|p" "${units[@]}" </dev/null >build-lint/in_units.txt
mapfile -t others < <(files '*.cpp' ${unbuilt:+"$unbuilt"} | grep -vxFf build-lint/in_units.txt)
printf '%s\0' "${units[@]}" "${others[@]}" |
  xargs -0 -P "$(nproc)" -n 1 clang-tidy-22 --quiet -p build-lint 2>&1 |
  { grep -v 'warnings\? generated\.$' || true; }
