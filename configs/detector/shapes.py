"""Draws noisy pictures, each with a rectangle in its left half, its right half, both or neither."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from paddle.trainer.PyDataProvider2 import dense_vector, dense_vector_sequence, provider

SIDE = 32
BRIGHT, DARK = 1, 2


def draw(random: np.random.Generator) -> dict[str, Any]:
    image = random.normal(0, 0.2, (SIDE, SIDE))
    truths = []
    for half in (0, SIDE // 2):
        if random.random() < 0.25:
            continue
        width, height = random.integers(6, SIDE // 2, 2)
        x, y = half + random.integers(SIDE // 2 - width + 1), random.integers(SIDE - height + 1)
        kind = random.choice([BRIGHT, DARK])
        image[y : y + height, x : x + width] += 1 if kind == BRIGHT else -1
        truths.append([kind, x / SIDE, y / SIDE, (x + width) / SIDE, (y + height) / SIDE, 0])
    return {"image": image.ravel(), "truths": truths}


@provider(input_types={"image": dense_vector(SIDE * SIDE), "truths": dense_vector_sequence(6)})
def process(settings: Any, name: str) -> Iterator[dict[str, Any]]:
    """In place of a file, `name` is "SEED:COUNT"."""
    seed, count = map(int, name.split(":"))
    random = np.random.default_rng(seed)
    for _ in range(count):
        yield draw(random)
