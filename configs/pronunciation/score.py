"""Prints the share of the test words that a result file gets wrong: score.py FILE

A word is right if it has any of its pronunciations.
"""

import sys
from pathlib import Path

from lexicon import END, PHONES, read


def main(result_file: str) -> None:
    words = read("test")
    lines = Path(result_file).read_text().splitlines()
    if len(lines) != len(words):
        sys.exit(f"{result_file} has {len(lines)} lines; expected {len(words)}, one for each word")
    wrong = sum(
        line.removesuffix(PHONES[END]).split()[1:] not in pronunciations
        for line, pronunciations in zip(lines, words.values(), strict=True)
    )
    print(f"words={len(words)} wrong={wrong} word_error={wrong / len(words):.4f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
