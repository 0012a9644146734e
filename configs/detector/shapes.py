"""Draws noisy pictures, each with a rectangle in its left half, its right half, both or neither.

`python3 shapes.py` writes ten of them to pictures.npy.
"""

from typing import Any

import numpy as np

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


if __name__ == "__main__":
    chance = np.random.default_rng(0)
    np.save("pictures.npy", np.float32([draw(chance)["image"] for _ in range(10)]))
