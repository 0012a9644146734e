"""CMUdict, from Debian's package pocketsphinx-en-us, in a training and a test part."""

import string
import zlib
from pathlib import Path

DICTIONARY = Path("/usr/share/pocketsphinx/model/en-us/cmudict-en-us.dict")
PHONES_FILE = Path(__file__).with_name("phones.txt")

LETTERS = string.ascii_lowercase + string.digits + "'-."
PHONES = PHONES_FILE.read_text().split()
START, END = PHONES.index("<s>"), PHONES.index("<e>")


def read(part: str) -> dict[str, list[list[str]]]:
    """The pronunciations of each word of "train" or "test". A tenth of the words are for tests."""
    words: dict[str, list[list[str]]] = {}
    for line in DICTIONARY.read_text().splitlines():
        entry, *phones = line.split()
        word = entry.partition("(")[0]  # a second pronunciation is listed as word(2)
        if part == ("test" if zlib.crc32(word.encode()) % 10 == 0 else "train"):
            words.setdefault(word, []).append(phones)
    return words
