#!/usr/bin/env bash
# Trains dense, convolutional and recurrent networks on emulated CPUs that have no AVX, and
# fails unless each has the cost that it has on this machine. It needs Debian's qemu-user.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
paddle=$root/build/bin/paddle
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"
/usr/bin/python3 "$root/configs/c_inference/make_data.py"

# `winograd` is large enough for that method. It is smooth, since at a kink rounding sends two runs
# of so large a network different ways.
declare -A layers=(
  [dense]='layers { type: "fc" size: 32 active_type: "tanh" }'
  [convolutional]='
    layers { type: "conv" num_filters: 16 conv { filter_size: 3 stride: 2 padding: 1 } }
    layers { type: "batch_norm" active_type: "relu" }
    layers { type: "conv" num_filters: 16 conv { filter_size: 3 padding: 1 } active_type: "relu" }
    layers { type: "pool" pool { size_x: 2 stride: 2 } }'
  [winograd]='
    layers { type: "conv" num_filters: 16 conv { filter_size: 3 padding: 1 } }
    layers { type: "batch_norm" active_type: "tanh" }
    layers { type: "conv" num_filters: 16 conv { filter_size: 3 padding: 1 } active_type: "tanh" }
    layers { type: "conv" num_filters: 16 conv { filter_size: 3 stride: 2 padding: 1 } }
    layers { type: "pool" pool { pool_type: "avg-projection" size_x: 2 stride: 2 } }'
  [recurrent]='
    layers { type: "tensor_reshape" tensor { dims: [-1, 16] steps: 4 } }
    layers { type: "fc" size: 32 }
    layers { type: "lstmemory" active_type: "tanh" }
    layers { type: "seqlastins" }'
)

cost() {
  "$@" train --config=net.pbtxt --num_passes=1 --save_dir= >log 2>&1 || { cat log >&2; exit 1; }
  sed -n 's/.*Pass=0 .*AvgCost=\([^ ]*\).*/\1/p' log
}

for name in "${!layers[@]}"; do
  cat >net.pbtxt <<EOF
data_config {
  array { layer: "image" file: "images.npy" }
  array { layer: "label" file: "labels.npy" }
}
model_config {
  layers { name: "label" type: "data" size: 2 }
  layers { name: "image" type: "data" size: 64 height: 8 width: 8 }
  ${layers[$name]}
  layers { name: "guess" type: "fc" size: 2 active_type: "softmax" }
  layers { type: "cross_entropy" input: ["guess", "label"] }
}
opt_config { batch_size: 32 learning_method: "momentum" learning_rate: 0.003 }
EOF
  here=$(cost "$paddle")
  for cpu in Nehalem Westmere; do # the first gets the plain kernels, the second those for SSE4
    # That variable would make OpenBLAS use the kernels for this machine's CPU.
    there=$(cost qemu-x86_64 -U OPENBLAS_CORETYPE -cpu $cpu "$paddle")
    echo "$name: cost $here on this machine, $there on $cpu"
    awk -v a="$here" -v b="$there" 'BEGIN { exit !(a > 0 && b > 0.9999 * a && b < 1.0001 * a) }'
  done
done
