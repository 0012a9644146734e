#!/usr/bin/env bash
# Trains with a server and two trainers in three network namespaces, which it makes and which reach
# nothing else. It cuts a link inside a pass, and checks that all three end with a peer's address,
# and that the job then resumes to the parameters of an undisturbed one. Needs root, and iproute2.
set -euo pipefail
paddle=$(realpath -e "${PADDLE:-$(dirname "$0")/../build/bin/paddle}")
work=$(mktemp -d)
prefix=paddle-$$
cd "$work"

clean_up() {
  for job in $(jobs -pr); do kill "$job"; done
  for name in server trainer0 trainer1; do ip netns delete "$prefix-$name" 2>/dev/null || true; done
  rm -r "$work"
}
trap clean_up EXIT

fail() {
  tail -n 5 ./*.log
  echo "FAILED: $1"
  exit 1
}

# The server's namespace has the bridge, at 10.77.0.1.
on_server() { ip -n "$prefix-server" "$@"; }
ip netns add "$prefix-server"
on_server link add hub type bridge
on_server address add 10.77.0.1/24 dev hub
on_server link set hub up
for id in 0 1; do
  ip netns add "$prefix-trainer$id"
  on_server link add "port$id" type veth peer name eth0 netns "$prefix-trainer$id"
  on_server link set "port$id" master hub up
  ip -n "$prefix-trainer$id" address add "10.77.0.1$id/24" dev eth0
  ip -n "$prefix-trainer$id" link set eth0 up
done

awk 'BEGIN { print "x,y"; for (i = 0; i < 24000; i++) { x = rand(); print x "," (x > 0.3) } }' >rows.csv
cat >net.pbtxt <<'CONFIG'
data_config {
  file_names: "rows.csv"
  slot { type: "numbers" column: "x" } slot { type: "label" column: "y" }
}
opt_config { batch_size: 4 learning_method: "adam" learning_rate: 0.01 }
model_config {
  layers { type: "fc" size: 16 input: "x" active_type: "tanh" drop_rate: 0.2 }
  layers { name: "guess" type: "fc" active_type: "softmax" }
  layers { type: "cross_entropy" input: ["guess", "y"] }
}
CONFIG
PADDLE_JOB_TOKEN=$(od -A n -N 16 -t x8 /dev/urandom | tr -d ' ')
export PADDLE_JOB_TOKEN

# Takes the trainers' further flags. A process that hangs is killed, and so has the wrong status.
start() {
  local both=(--num_gradient_servers=2 --rpc_timeout=5)
  ip netns exec "$prefix-server" timeout -s KILL 300 "$paddle" pserver --nics=hub "${both[@]}" \
    2>server.log &
  pids=($!)
  for id in 0 1; do
    ip netns exec "$prefix-trainer$id" timeout -s KILL 300 "$paddle" train --config=net.pbtxt \
      --local=false --pservers=10.77.0.1 --trainer_id=$id "${both[@]}" --trainer_count=1 \
      --num_passes=1 --saving_period_by_batches=200 --dot_period=0 "$@" 2>"trainer$id.log" &
    pids+=($!)
  done
}

expect_status() {
  for pid in "${pids[@]}"; do
    status=0
    wait "$pid" || status=$?
    [ "$status" -eq "$1" ] || fail "a process ended with status $status; expected $1"
  done
}

start --save_dir=whole
expect_status 0

start --save_dir=cut
until [ -e cut/pass-00000-001/done ]; do
  kill -0 "${pids[1]}" || fail "trainer 0 saved nothing"
  sleep 0.01
done
on_server link set port1 down
expect_status 1
grep 'error.*10\.77\.0\.11' server.log || fail "the server does not name trainer 1"
grep 'error.*10\.77\.0\.11' trainer0.log || fail "trainer 0 does not name trainer 1"
grep 'error.*10\.77\.0\.1:' trainer1.log || fail "trainer 1 does not name the server"

on_server link set port1 up
start --save_dir=cut --resume
expect_status 0
for file in whole/pass-00000/_*; do
  cmp "$file" "cut/${file#whole/}" || fail "the resumed job has other parameters"
done
echo "The partition ended the job, and the resumed job equals an undisturbed one."
