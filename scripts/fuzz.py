#!/usr/bin/env python3
"""Fuzzes the parsers with libFuzzer, under the address and undefined-behaviour sanitizers.

It starts from the small files that the tests keep or write, so run the tests' build first. It needs
Debian's clang-22, libclang-rt-22-dev and libomp-22-dev. What it finds stays in build-fuzz/TARGET/.
"""

import argparse
import hashlib
import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-fuzz"
WRITTEN = BUILD / "written"
DATA_FILES = ["csv", "jsonl", "svm", "vw", "conll", "txt", "npy"]
MODEL_FILES = ["pbtxt", "paddle", "prototxt", "caffemodel", "onnx", "pt"]
TARGETS = [*DATA_FILES, *MODEL_FILES, "server"]
LARGEST_SEED = 32 << 10


def undeflated(archive: bytes) -> bytes:
    """So that a changed byte changes the code, and not the packing."""
    plain = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(plain, "w") as copy:
            for name in source.namelist():
                copy.writestr(name, source.read(name))
    except zipfile.BadZipFile:
        return archive
    return plain.getvalue()


def gather_seeds(target: str, corpus: Path) -> None:
    corpus.mkdir(parents=True, exist_ok=True)
    for folder in ROOT / "unittest", ROOT / "configs", WRITTEN:
        for file in folder.rglob(f"*.{target}"):
            if not file.is_file() or file.stat().st_size > LARGEST_SEED:
                continue
            content = undeflated(file.read_bytes()) if target == "pt" else file.read_bytes()
            if len(content) <= LARGEST_SEED:
                (corpus / hashlib.sha1(content).hexdigest()).write_bytes(content)


def survives(target: str, seconds: int) -> bool:
    folder = BUILD / target
    gather_seeds(target, folder / "corpus")
    shutil.copy(ROOT / "unittest/fuzz/seeds/weights.prototxt", folder)
    program = BUILD / "bin" / ("fuzz_server" if target == "server" else "fuzz_files")
    flags = [f"-max_total_time={seconds}", "-timeout=20", "-verbosity=0", "-print_final_stats=1"]
    environment = {**os.environ, "PADDLE_FUZZ_FILE": f"input.{target}", "OMP_NUM_THREADS": "1"}
    print(f"=== {target}", flush=True)
    return subprocess.call([program, *flags, "corpus"], cwd=folder, env=environment) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS)
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    flags = parser.parse_args()
    subprocess.run(["cmake", "--preset", "fuzz", "--log-level=ERROR"], cwd=ROOT, check=True)
    subprocess.run(["ninja", "-C", BUILD, "fuzz_files", "fuzz_server"], check=True)
    if not WRITTEN.exists():
        subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-q", f"--basetemp={WRITTEN}"], cwd=ROOT
        )
    if failed := [target for target in flags.targets if not survives(target, flags.seconds)]:
        sys.exit(f"faults in: {', '.join(failed)}")


if __name__ == "__main__":
    main()
