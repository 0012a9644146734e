"""The samples. Where a provider usually gets the name of a file, these get "train" or "test"."""

from collections.abc import Iterator

from lexicon import END, LETTERS, PHONES, START, read

from paddle.trainer.PyDataProvider2 import *

Sample = dict[str, list[int]]

LETTER_IDS = {letter: id for id, letter in enumerate(LETTERS)}
PHONE_IDS = {phone: id for id, phone in enumerate(PHONES)}


@provider(
    input_types={
        "letters": integer_value_sequence(len(LETTERS)),
        "phones": integer_value_sequence(len(PHONES)),
        "next_phones": integer_value_sequence(len(PHONES)),
    },
    cache=CacheType.CACHE_PASS_IN_MEM,
)
def pairs(settings: object, part: str) -> Iterator[Sample]:
    for word, pronunciations in read(part).items():
        letters = [LETTER_IDS[letter] for letter in word]
        for phones in pronunciations:
            ids = [PHONE_IDS[phone] for phone in phones]
            yield {"letters": letters, "phones": [START, *ids], "next_phones": [*ids, END]}


@provider(input_types={"letters": integer_value_sequence(len(LETTERS))})
def spellings(settings: object, part: str) -> Iterator[Sample]:
    for word in read(part):
        yield {"letters": [LETTER_IDS[letter] for letter in word]}
