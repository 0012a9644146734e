#!/usr/bin/env bash
# Scores other people's results with our evaluators, and fails unless those give the published values:
# the CNN of WikiQA's authors, and the baseline of CoNLL-2000. DIR holds
# wikiqa/{test.cnn.rank,test-filtered.ref}.gz and conll2000/{train,test}.txt.gz.
set -euo pipefail
data=$(realpath -e "${1:?usage: check_metrics.sh DIR}")
paddle=$(realpath -e "$(dirname "$0")/../build/bin/paddle")

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
mkdir no_parameters

# check CONFIG INPUT NAME=VALUE...
check() {
  "$paddle" evaluate --config="$1" --model=no_parameters --input="$2" --minloglevel=2 | tee figures
  for expected in "${@:3}"; do
    awk '{ printf "%s=%.4f\n", $1, $2 }' figures | grep -qxF "$expected" ||
      { echo "expected $expected" >&2; exit 1; }
  done
}

# Only the questions that have both a right and a wrong candidate count.
awk 'BEGIN { print "qid,score,label" }
     NR == FNR { label[$1, $3] = $4 + 0; next }
     ($1, $3) in label { print $1 "," $5 "," label[$1, $3] }' \
  <(zcat "$data/wikiqa/test-filtered.ref.gz") <(zcat "$data/wikiqa/test.cnn.rank.gz") >ranks.csv
cat >ranks.pbtxt <<'END'
data_config {
  file_names: "ranks.csv"
  slot { type: "numbers" column: "score" scale: "none" }
  slot { type: "binary" }
  slot { type: "query" }
}
model_config {
  layers { name: "score" type: "data" }
  evaluators { name: "MAP" type: "map" input_layers: ["score", "label", "qid"] }
  evaluators { name: "MRR" type: "mrr" input_layers: ["score", "label", "qid"] }
}
END
check ranks.pbtxt ranks.csv MAP=0.6190 MRR=0.6281

# Each part of speech gets its commonest tag. Both slots are fitted on the true tags, to share ids.
zcat "$data/conll2000/train.txt.gz" | awk '{ print NF ? $3 " " $3 : "" }' >true.conll
awk 'NR == FNR { if (NF && ++seen[$2, $3] > most[$2]) { most[$2]++; best[$2] = $3 }; next }
     { print NF ? best[$2] " " $3 : "" }' \
  <(zcat "$data/conll2000/train.txt.gz") <(zcat "$data/conll2000/test.txt.gz") >baseline.conll
cat >chunks.pbtxt <<'END'
data_config {
  file_names: "true.conll"
  format { column: ["guess", "tag"] }
  slot { type: "tags" column: "guess" }
  slot { type: "tags" }
}
model_config {
  layers { name: "guess" type: "data" }
  evaluators { name: "chunks" type: "chunk" input_layers: ["guess", "tag"] }
}
END
check chunks.pbtxt baseline.conll chunks.precision=0.7258 chunks.recall=0.8214 chunks.F1-score=0.7707
