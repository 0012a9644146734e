#!/usr/bin/env python3
"""Fuzzes the parsers with libFuzzer, under the address and undefined-behaviour sanitizers.

It starts from the small files that the tests keep or write, so make the release build first. It
needs Debian's clang-22, libclang-rt-22-dev and libomp-22-dev. The inputs that reach new code, and
those that fail, stay in build-sanitize/fuzz/TARGET/.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-sanitize"
WRITTEN = BUILD / "fuzz/written"
WRITING_TESTS = [
    "unittest/convert",
    "unittest/trainer/test_columns.py",
    "unittest/trainer/test_model_files.py",
    "unittest/trainer/test_text_configs.py",
]
DATA_FILES = ["csv", "jsonl", "svm", "vw", "conll", "txt", "npy", "columns"]
MODEL_FILES = ["pbtxt", "paddle", "prototxt", "caffemodel", "onnx", "pt"]
TARGETS = [*DATA_FILES, *MODEL_FILES, "server"]
LARGEST_SEED = 8 << 10
SETTINGS = {
    "OMP_NUM_THREADS": "1",
    # Most inputs end in an exception, which these checks make slow.
    "ASAN_OPTIONS": "detect_stack_use_after_return=0:malloc_context_size=0:quarantine_size_mb=16",
}


def members_of(archive: Path) -> bytes:
    """In the form that fuzz_files.cpp zips, so that a change hits the code and not the packing."""
    parts = [b"3 4"]
    try:
        with zipfile.ZipFile(archive) as source:
            for name in source.namelist():
                if not name.endswith(".debug_pkl"):
                    parts.append(name.encode() + b"\n" + source.read(name))
    except zipfile.BadZipFile:
        pass
    return b"\n=====".join(parts)


def gather_seeds(target: str, corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    for folder in ROOT / "unittest", ROOT / "configs", WRITTEN:
        for file in filter(Path.is_file, folder.rglob(f"*.{target}")):
            content = members_of(file) if target == "pt" else file.read_bytes()
            if len(content) <= LARGEST_SEED:
                (corpus / hashlib.sha1(content).hexdigest()).write_bytes(content)


def survives(target: str, seconds: int) -> bool:
    folder = BUILD / "fuzz" / target
    gather_seeds(target, folder / "corpus")
    command = [
        str(BUILD / "bin" / ("fuzz_server" if target == "server" else "fuzz_files")),
        f"-max_total_time={seconds}",
        f"-max_len={LARGEST_SEED}",
        f"-artifact_prefix={folder}/",
        *["-timeout=60", "-verbosity=0", "-print_final_stats=1"],
        str(folder / "corpus"),
    ]
    environment = SETTINGS | dict(os.environ, PADDLE_FUZZ_TARGET=target)
    print(f"=== {target}", flush=True)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:  # each input becomes a file
        shutil.copy(ROOT / "unittest/fuzz/seeds/weights.prototxt", scratch)
        return subprocess.call(command, cwd=scratch, env=environment) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS)
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    flags = parser.parse_args()
    subprocess.run(["cmake", "--preset", "sanitize", "--log-level=ERROR"], cwd=ROOT, check=True)
    subprocess.run(["ninja", "-C", BUILD, "fuzz_files", "fuzz_server"], check=True)
    if not WRITTEN.exists():
        WRITTEN.parent.mkdir(exist_ok=True)
        pytest = [sys.executable, "-B", "-m", "pytest", "-q", f"--basetemp={WRITTEN}"]
        subprocess.run([*pytest, *WRITING_TESTS], cwd=ROOT, check=True)
    if failed := [target for target in flags.targets if not survives(target, flags.seconds)]:
        sys.exit(f"faults in: {', '.join(failed)}")


if __name__ == "__main__":
    main()
