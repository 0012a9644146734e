import os
import subprocess
import sys
from pathlib import Path

import pytest

BINARY = os.environ.get("PADDLE", str(Path(__file__).parents[1] / "build/bin/paddle"))
# The built package, which has the extension, in place of the sources.
sys.path.insert(0, str(Path(BINARY).parents[1] / "python"))


class Command:
    """Runs the built `paddle` in a folder of the test's own."""

    def __init__(self, folder):
        self.folder = folder
        self.binary = BINARY

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *arguments, **options):
        command = [self.binary, *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, timeout=120, **options
        )

    def succeed(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done

    def fail(self, *arguments, **options):
        """The error output of a run that must end with status 1."""
        done = self.run(*arguments, **options)
        assert done.returncode == 1, done.stderr
        return done.stderr


@pytest.fixture
def paddle(tmp_path):
    return Command(tmp_path)
