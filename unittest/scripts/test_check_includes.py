import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts/check_includes.py"


def test_reports_upward_and_device_includes(tmp_path):
    for name, headers in {
        "math/a.cpp": ["utils/error.h", "math/cpu/onednn.h", "gserver/argument.h"],
        "gserver/b.h": ["math/cpu/threads.h", "math/cpu/onednn.h"],
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("".join(f'#include "{header}"\n' for header in headers))
    done = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "math/a.cpp:3: math/ may not include gserver/argument.h",
        "gserver/b.h:2: only math/ may include math/cpu/onednn.h",
    ]
