"""Input past a stated limit is refused, by a process that may use little memory and CPU time."""

import gzip
import io
import resource
import struct
import zlib

import numpy as np
import pytest

MOST_BYTES = 1 << 30
MOST_CPU_SECONDS = 20
MIB = 1 << 20

LAYERS = 'layers { name: "x" type: "data" size: 4 } '
CLASSIFIER = """
opt_config { batch_size: 4 }
model_config {
  layers { name: "guess" type: "fc" size: 2 active_type: "softmax" }
  layers { type: "cross_entropy" input: ["guess", "label"] }
}"""


def refusal(paddle, *words):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))

    error = paddle.fail(*words, preexec_fn=cap)
    assert "out of memory" not in error and len(error) < 4000
    return error


def endless(start, piece):
    """A gzipped file of 4 GiB, more than the process may hold."""
    return gzip.compress(start) + gzip.compress(piece * (16 * MIB // len(piece))) * 256


def png_header(width, height):
    chunk = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    header = struct.pack(">I", 13) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return b"\x89PNG\r\n\x1a\n" + header + struct.pack(">I", 0) + b"IDAT" + bytes(8)


def npy_header(shape):
    file = io.BytesIO()
    description = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, description)
    return file.getvalue()


def groups(count, nested):
    text = 'layers { name: "x" type: "data" size: 4 } '
    for i in range(count):
        inner = f'layer_names: "g{i + 1}"' if nested and i + 1 < count else ""
        text += f"""layers {{ name: "s{i}" type: "fc" size: 4 input: "in{i}" }}
            sub_models {{ name: "g{i}" layer_names: "s{i}" {inner}
              in_links {{ layer_name: "x" link_name: "in{i}" }}
              out_links {{ layer_name: "s{i}" link_name: "out{i}" }} }}"""
    return text


CONFIGS = {
    "length": (lambda: LAYERS + "#" * 17 * MIB, "16777216"),
    "depth": (lambda: "layers { " + "bias_attr { " * 100_000, "net.pbtxt:1"),
    "width": (lambda: LAYERS + 'layers { type: "fc" size: 3000000000 }', "2147483648"),
    "parameter": (
        lambda: (
            'layers { name: "x" type: "data" size: 2000000 } layers { type: "fc" size: 2000000 }'
        ),
        "limit",
    ),
    "axes": (
        lambda: LAYERS + f'layers {{ type: "tensor_reshape" tensor {{ dims: {[1] * 8 + [-1]} }} }}',
        "up to 8",
    ),
    "groups": (lambda: groups(1001, nested=False), "1000"),
    "nested groups": (lambda: groups(10, nested=True), "8"),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config(paddle, name):
    text, expected = CONFIGS[name]
    paddle.write("net.pbtxt", text())
    assert expected in refusal(paddle, "inspect", "net.pbtxt")


FILES = {
    "line": ("a.csv.gz", lambda: endless(b"x,label\n", b"1"), "numbers", "32 MiB"),
    "quoted cell": (
        "a.csv.gz",
        lambda: endless(b'x,label\n1,a\n"', b"a" * 99 + b"\n"),
        "numbers",
        "quote",
    ),
    "rows after a quote": (
        "a.csv",
        lambda: b"x,label\n" + b"1,a\n" * 2000 + b'"' + b"1\n" * 7 * MIB,
        "numbers",
        "line 2002",
    ),
    "columns": ("a.csv", lambda: b"x,label" + b",c" * 2 * MIB + b"\n1,a\n", "numbers", "1048576"),
    "sentence": ("a.conll.gz", lambda: endless(b"", b"a" * 99 + b" B\n"), "list", "32 MiB"),
    "JSON line": ("a.jsonl.gz", lambda: endless(b'{"x": [', b"1,"), "numbers", "32 MiB"),
    "JSON depth": ("a.jsonl", lambda: b'{"x":' * MIB + b"1" + b"}" * MIB, "numbers", "a.jsonl"),
    "LIBSVM line": ("a.svm.gz", lambda: endless(b"1", b" 1:1"), "features", "32 MiB"),
    "feature": ("a.svm", lambda: b"1 2000000000:1\n0 1:1\n", "features", "1073741824"),
    "picture": ("cats/a.png", lambda: png_header(16384, 16384), "image", "134217728"),
    "sample": ("a.npy", lambda: npy_header((2, 1 << 30)), "numbers", "8589934592"),
}


@pytest.mark.parametrize("name", FILES)
def test_a_data_file(paddle, name):
    file, content, slot, expected = FILES[name]
    paddle.write(file, "").write_bytes(content())
    columns = {"a.npy": "values", "a.conll.gz": "word"}
    column = columns.get(file, "x" if slot == "numbers" else slot)
    label = {"values": "values", "word": "tag"}.get(column, "label")
    paddle.write(
        "net.pbtxt",
        f"""data_config {{ file_names: "{file}" slot {{ type: "{slot}" column: "{column}" }}
              slot {{ name: "label" type: "label" column: "{label}" }} }} {CLASSIFIER}""",
    )
    assert expected in refusal(paddle, "train", "--config=net.pbtxt").replace(",", "")


SLOTS = {
    "slots": (
        "".join(f'slot {{ name: "s{i}" type: "numbers" column: "x" }}' for i in range(10_001)),
        "10000",
    ),
    "hash": ('slot { type: "category" column: "x" hash: 2000000000 }', "1073741824"),
    "buckets": ('slot { type: "numbers" column: "x" buckets: 1000000000 }', "10000"),
    "vocabulary": ('slot { type: "category" column: "x" max_size: 2000000000 }', "2000000"),
    "ngrams": ('slot { type: "words" column: "x" ngrams: 1000000 }', "8"),
    "side": ('slot { type: "image" column: "x" height: 100000 width: 100000 }', "4096"),
}


@pytest.mark.parametrize("name", SLOTS)
def test_a_slot(paddle, name):
    slots, expected = SLOTS[name]
    paddle.write("a.csv", "x,label\n1,a\n2,b\n")
    paddle.write(
        "net.pbtxt",
        f'data_config {{ file_names: "a.csv" {slots} slot {{ type: "label" }} }} {CLASSIFIER}',
    )
    assert expected in refusal(paddle, "train", "--config=net.pbtxt").replace(",", "")


MODELS = {
    "entry": b"PADMODEL" + struct.pack("<QIIQ", 1, 3, 6, 1 << 50) + b"config\0\0" + bytes(64),
    "merged config": struct.pack("<q", 1 << 40) + bytes(64),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_file(paddle, name):
    paddle.write("net.paddle", "").write_bytes(MODELS[name])
    assert "net.paddle" in refusal(paddle, "inspect", "net.paddle")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["train", "--config=net.pbtxt", "--trainer_count=1000000"], "1024"),
        (["pserver", "--num_gradient_servers=5000"], "4096"),
        (["launch", "--trainers=1000000", "--", "train", "--config=net.pbtxt"], "1024"),
    ],
)
def test_a_flag(project, words, expected):
    assert expected in refusal(project.paddle, *words).replace(",", "")
