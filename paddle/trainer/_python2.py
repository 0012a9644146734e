"""What configs and providers that were written for Python 2 expect, or how to convert them."""

import builtins
import codecs
import contextlib
import functools
import math
import os
import pickle
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

_PICKLE_CODEC = "paddle_python2_str"


def _decode_pickled(data: Any, errors: str = "strict") -> tuple[str, int]:
    """A Python 2 `str` held text, or the bytes of an array, which NumPy takes back from Latin-1."""
    raw = bytes(data)
    if b"\0" not in raw:
        with contextlib.suppress(UnicodeDecodeError):
            return raw.decode(), len(raw)
    return raw.decode("latin-1"), len(raw)


codecs.register({_PICKLE_CODEC: codecs.CodecInfo(codecs.utf_8_encode, _decode_pickled)}.get)


def unpickle(data: bytes | str, **options: Any) -> Any:
    """`pickle.loads`, for the pickles of either Python."""
    raw = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    return pickle.loads(raw, **{"encoding": _PICKLE_CODEC, **options})


def _binary(file: Any) -> Any:
    """Python 2 read and wrote pickles through files in text mode too."""
    return getattr(file, "buffer", file)


def _load(file: Any, **options: Any) -> Any:
    return pickle.load(_binary(file), **{"encoding": _PICKLE_CODEC, **options})


def _dump(value: object, file: Any, *arguments: Any, **options: Any) -> None:
    pickle.dump(value, _binary(file), *arguments, **options)


def _c_pickle() -> ModuleType:
    module = ModuleType("cPickle")
    vars(module).update({name: getattr(pickle, name) for name in pickle.__all__})
    vars(module).update(load=_load, loads=unpickle, dump=_dump)
    return module


def _xrange(*bounds: float) -> range:
    # A bound computed with `/` was an integer in Python 2.
    return range(*map(math.floor, bounds))


_BUILTINS = {
    "basestring": str,
    "long": int,
    "reduce": functools.reduce,
    "unicode": str,
    "xrange": _xrange,
}


@contextlib.contextmanager
def _adding(scope: dict[str, Any], names: dict[str, Any]) -> Iterator[None]:
    added = {name: value for name, value in names.items() if name not in scope}
    scope.update(added)
    try:
        yield
    finally:
        for name in added:
            scope.pop(name, None)


@contextlib.contextmanager
def habits() -> Iterator[None]:
    """Brings back the names that Python 3 dropped, in every module that a user imports."""
    with (
        _adding(vars(builtins), _BUILTINS),
        _adding(vars(sys), {"maxint": sys.maxsize}),
        _adding(sys.modules, {"cPickle": _c_pickle()}),
    ):
        yield


_LAZY = "'(map|filter|zip|range|dict_keys|dict_values|dict_items)'"
_DIVISION = "`/` no longer rounds down; write `//` where the result must be an integer."

# Each pattern is searched for in "Type: message", and its groups may appear in the advice.
_ADVICE = {
    r"^AttributeError: .* attribute '(?:iter|view)(items|keys|values)'": r"Write `.\1()`.",
    r"^AttributeError: .* attribute 'has_key'": "Write `key in mapping`.",
    r"^AttributeError: .* attribute 'next'": "Write `next(it)` in place of `it.next()`.",
    r"^AttributeError: 'str' .* 'decode'|^TypeError: decoding str is": (
        "A `str` is already decoded; give the encoding to `open()` instead."
    ),
    r"^AttributeError: module 'itertools' .* 'i(map|zip|filter)'": r"Use the builtin `\1`.",
    rf"^(?:Type|Attribute)Error: .*{_LAZY}|concatenate list \(not .(map|filter|zip|range|dict_)": (
        "`map`, `filter`, `zip`, `range`, `keys()`, `values()` and `items()` no longer give lists; "
        "put `list(...)` around the call."
    ),
    r"^TypeError: .*(indices must be integers.*(not '?float|or None)|non-int of type 'float')": (
        _DIVISION
    ),
    r"^TypeError: .*float\d*' object cannot be interpreted as an integer": _DIVISION,
    r"^IndexError: only integers, slices|^ValueError: dim is \d+\.\d": _DIVISION,
    r"^TypeError: .*Did you mean \"print\(": "Write `print(x, file=stream)`.",
    r"^UnicodeDecodeError: 'ascii'|^TypeError: a bytes-like object is required, not 'str'": (
        'Text and bytes now differ: "rb" opens a file as bytes and "r" as text. '
        "For a pickle that Python 2 wrote, use `cPickle.load`."
    ),
    r"^UnicodeDecodeError": (
        "Text is now decoded as it is read: give `open()` the file's `encoding=` "
        '("latin-1" takes any bytes), or the mode "rb" for binary data.'
    ),
    r"^RuntimeError: generator raised StopIteration": "End a generator with `return`.",
    r"^NameError: name '(cmp|execfile|file|raw_input|unichr)'": r"`\1` is no longer a builtin.",
    r"^ModuleNotFoundError: .* 'c?StringIO'": "Use `io.StringIO` or `io.BytesIO`.",
}


def advice_on(error: BaseException) -> list[str]:
    """A line for the report of an error, if a habit of Python 2 may have caused it."""
    start = "If this code was written for Python 2"
    if isinstance(error, SyntaxError) and os.path.isfile(error.filename or ""):
        return [f"{start}, convert it with `2to3 -w {error.filename}`."]
    summary = f"{type(error).__name__}: {error}"[:500]
    for pattern, advice in _ADVICE.items():
        if match := re.search(pattern, summary):
            return [f"{start}: {match.expand(advice)}"]
    return []
