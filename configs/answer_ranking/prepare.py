"""Prints the lines of a gzipped WikiQA file that can be ranked, each question's in a random order.

    python3 prepare.py train.txt.gz > train.tsv

The files list a question's candidates as they stand in their article, where the answer tends to
come first. A question whose candidates are all right, or all wrong, is left out, as is customary.
"""

import gzip
import itertools
import random
import sys

order = random.Random(1)
with gzip.open(sys.argv[1], "rb") as lines:
    for _, group in itertools.groupby(lines, key=lambda line: line.split(b"\t")[0]):
        candidates = [line.rstrip() + b"\n" for line in group]
        if len({line.split(b"\t")[-1] for line in candidates}) > 1:
            order.shuffle(candidates)
            sys.stdout.buffer.writelines(candidates)
