"""Labelled texts, and the vocabulary of their training part."""

import functools
import gzip
import re
from collections import Counter
from pathlib import Path

Texts = list[tuple[list[str], str]]


def split_words(text: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", text)


def split_off_tenth(texts: Texts) -> tuple[Texts, Texts]:
    return [text for i, text in enumerate(texts) if i % 10], texts[::10]


def read_wordnet(folder: Path) -> tuple[Texts, Texts]:
    """A line has its category's number in the second field, and `| definition; "examples"`."""
    texts = []
    for kind in ("noun", "verb", "adj", "adv"):
        with open(folder / f"data.{kind}", encoding="utf-8") as file:
            for line in file:
                if not line.startswith(" "):  # the licence
                    fields, _, gloss = line.partition("|")
                    texts.append((split_words(gloss.partition('; "')[0]), fields.split()[1]))
    return split_off_tenth(texts)


def read_trec(folder: Path) -> tuple[Texts, Texts]:
    """A line is `KIND:detail question`."""

    def read(part: str) -> Texts:
        with gzip.open(folder / f"{part}.txt.gz", "rt", encoding="latin-1") as file:
            lines = [line.split(" ", 1) for line in file]
        return [(split_words(question), label.split(":")[0]) for label, question in lines]

    return read("train"), read("test")


class Corpus:
    """A word seen less than twice in training is known only as other, Capitalised or UPPER CASE."""

    SHAPES = 3

    def __init__(self, train: Texts, test: Texts) -> None:
        self.parts = {"train": train, "test": test}
        self.categories = sorted({category for _, category in train + test})
        counts = Counter(word.lower() for words, _ in train for word in words)
        known = [word for word, count in counts.items() if count >= 2]
        self.ids = {word: number for number, word in enumerate(known, start=self.SHAPES)}
        self.vocabulary_size = self.SHAPES + len(known)

    def encode(self, words: list[str]) -> list[int]:
        return [self.ids.get(word.lower(), word[0].isupper() + word.isupper()) for word in words]


@functools.cache
def load(corpus: str, folder: str, held_out: bool) -> Corpus:
    readers = {"wordnet": read_wordnet, "trec": read_trec}
    if corpus not in readers:
        raise ValueError(f"corpus is {corpus!r}; expected wordnet or trec")
    train, test = readers[corpus](Path(folder))
    return Corpus(*split_off_tenth(train)) if held_out else Corpus(train, test)
