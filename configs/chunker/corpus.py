"""Text in the columns of CoNLL-2000, and the ids that its features and tags get."""

import gzip
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

Token = tuple[str, str, str]  # the word, its part of speech, and its chunk tag

UNKNOWN = 0
FEWEST_SIGHTINGS = 2  # what is rarer counts as unknown, so that training meets the unknown too


def sentences(file_name: str) -> Iterator[list[Token]]:
    """The gzipped file has `word POS chunk` on each line, and an empty line after each sentence."""
    sentence: list[Token] = []
    with gzip.open(file_name, "rt", encoding="utf-8") as file:
        for number, line in enumerate(file, 1):
            match line.split():
                case [word, pos, tag] if tag == "O" or tag.startswith(("B-", "I-")):
                    sentence.append((word, pos, tag))
                case []:
                    if sentence:
                        yield sentence
                    sentence = []
                case _:
                    raise ValueError(
                        f"{file_name}:{number} is {line.rstrip()!r}; expected a word, its part "
                        "of speech, and O, B-<type> or I-<type>"
                    )
    if sentence:
        yield sentence


FEATURES = ("word", "prefix", "short_suffix", "suffix", "shape", "pos")


@cache
def features(word: str, pos: str) -> tuple[str, ...]:
    plain = re.sub(r"\d", "0", word)
    lower = plain.lower()
    shape = re.sub(r"[a-z]+", "a", re.sub(r"[A-Z]+", "A", re.sub(r"0+", "0", plain)))
    return lower, lower[:3], lower[-2:], lower[-3:], shape, pos


class Vocabulary:
    """What a training file has."""

    def __init__(self, file_name: str) -> None:
        self.sentence_count = 0
        tokens: Counter[Token] = Counter()
        for sentence in sentences(file_name):
            self.sentence_count += 1
            tokens.update(sentence)

        sightings = [Counter[str]() for _ in FEATURES]
        for (word, pos, _), count in tokens.items():
            for seen, value in zip(sightings, features(word, pos), strict=True):
                seen[value] += count
        self._ids = [_number_common_values(seen) for seen in sightings]
        self.sizes = {name: len(ids) + 1 for name, ids in zip(FEATURES, self._ids, strict=True)}

        # In the order that the chunk evaluator expects of its scheme IOB.
        self.chunk_types = sorted({tag[2:] for _, _, tag in tokens} - {""})
        tags = [f"{place}-{kind}" for kind in self.chunk_types for place in "BI"] + ["O"]
        self.tag_ids = {tag: id for id, tag in enumerate(tags)}

    def feature_ids(self, word: str, pos: str) -> list[int]:
        values = features(word, pos)
        return [ids.get(value, UNKNOWN) for ids, value in zip(self._ids, values, strict=True)]


def _number_common_values(sightings: Counter[str]) -> dict[str, int]:
    common = [value for value, count in sightings.most_common() if count >= FEWEST_SIGHTINGS]
    return {value: id for id, value in enumerate(common, UNKNOWN + 1)}


@cache
def vocabulary_of(file_name: str) -> Vocabulary:
    """The config and both data sources share one."""
    return Vocabulary(file_name)
