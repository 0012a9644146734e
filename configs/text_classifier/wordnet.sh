#!/usr/bin/env bash
# Prints each definition of WordNet, from Debian's package wordnet-base, after the number of its
# category, such as noun.animal or verb.motion. There are 45.
set -euo pipefail
sed -n 's/; ".*//; s/^[0-9]\+ \([0-9]\+\) [^|]*| /\1 /p' /usr/share/wordnet/data.{noun,verb,adj,adv}
