"""Writes pictures of clothes, from Debian's package dataset-fashion-mnist, to pictures/CLASS/.

python3 fashion.py [COUNT]
"""

import gzip
import sys
from pathlib import Path

SOURCE = Path("/usr/share/datasets/fashion-mnist")
CLASSES = [
    "top",
    "trousers",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
]
SIDE = 28

count = int(sys.argv[1]) if len(sys.argv) > 1 else 5000
with (
    gzip.open(SOURCE / "train-images-idx3-ubyte.gz") as images,
    gzip.open(SOURCE / "train-labels-idx1-ubyte.gz") as labels,
):
    images.seek(16)  # past the headers
    labels.seek(8)
    for number, label in enumerate(labels.read(count)):
        folder = Path("pictures", CLASSES[label])
        folder.mkdir(parents=True, exist_ok=True)
        header = f"P5 {SIDE} {SIDE} 255\n".encode()
        (folder / f"{number}.pgm").write_bytes(header + images.read(SIDE * SIDE))
