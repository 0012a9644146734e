#!/usr/bin/env bash
# Runs check_export.py with ONNX Runtime from pip, and on a sample of the recorded models if they are
# there. `check_export.sh --every=1` takes them all.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=build/onnx-venv
[ -d "$tools" ] || /usr/bin/python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --no-compile onnx==1.24.0 onnxruntime==1.32.0

flags=(--every=12)
[ ! -d ../shared/conformance ] || flags+=(--conformance=../shared/conformance)
[ ! -d ../shared/import ] || flags+=(--imports=../shared/import)
"$tools/bin/python" -B scripts/check_export.py build/bin/paddle "${flags[@]}" "$@"
