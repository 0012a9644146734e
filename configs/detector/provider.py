"""Feeds the pictures that shapes.py draws."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from shapes import SIDE, draw

from paddle.trainer.PyDataProvider2 import dense_vector, dense_vector_sequence, provider


@provider(input_types={"image": dense_vector(SIDE * SIDE), "truths": dense_vector_sequence(6)})
def process(settings: Any, name: str) -> Iterator[dict[str, Any]]:
    """In place of a file, `name` is "SEED:COUNT"."""
    seed, count = map(int, name.split(":"))
    random = np.random.default_rng(seed)
    for _ in range(count):
        yield draw(random)
