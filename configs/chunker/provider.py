"""One sample for each sentence: a sequence of ids for each feature, and one of tags."""

from collections.abc import Iterator
from typing import Any

from corpus import FEATURES, sentences, vocabulary_of

from paddle.trainer.PyDataProvider2 import *


def prepare(settings: Any, train_file: str, **_: object) -> None:
    settings.vocabulary = vocabulary = vocabulary_of(train_file)
    sizes = {**vocabulary.sizes, "tags": len(vocabulary.tag_ids)}
    settings.input_types = {name: integer_value_sequence(size) for name, size in sizes.items()}


@provider(init_hook=prepare, cache=CacheType.CACHE_PASS_IN_MEM)
def process(settings: Any, file_name: str) -> Iterator[dict[str, object]]:
    vocabulary = settings.vocabulary
    for sentence in sentences(file_name):
        rows = [vocabulary.feature_ids(word, pos) for word, pos, _ in sentence]
        tags = [tag for _, _, tag in sentence]
        if unknown := set(tags).difference(vocabulary.tag_ids):
            raise ValueError(f"{file_name} has the tag {min(unknown)}, a type new to training")
        columns = dict(zip(FEATURES, zip(*rows, strict=True), strict=True))
        yield {**columns, "tags": [vocabulary.tag_ids[tag] for tag in tags]}
