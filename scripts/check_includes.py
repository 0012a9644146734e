"""Checks that each folder includes only itself and the folders before it in FOLDERS."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

FOLDERS = [
    "proto",
    "utils",
    "math",
    "parameter",
    "gserver",
    "pserver",
    "convert",
    "trainer",
    "paddle",
]
# The rest of the engine reaches a device through the primitives.
DEVICE_HEADERS = re.compile(r"math/(cpu/(?!threads\.h)|cuda/)")


def violations(root: Path) -> Iterator[str]:
    for rank, folder in enumerate(FOLDERS):
        for path in sorted((root / folder).rglob("*")):
            if path.suffix not in (".h", ".cpp", ".cu"):
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                if not (match := re.match(r'\s*#\s*include\s*"(.+)"', line)):
                    continue
                header = match[1]
                place = f"{path.relative_to(root)}:{number}"
                if header.split("/")[0] not in FOLDERS[: rank + 1] or ".." in header:
                    yield f"{place}: {folder}/ may not include {header}"
                elif folder != "math" and DEVICE_HEADERS.match(header):
                    yield f"{place}: only math/ may include {header}"


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    sys.exit("\n".join(found) or 0)
