"""The `paddle` command inside Python, where it can run Python configs and providers."""

import contextlib
import os
import signal
import sys

from paddle import _core
from paddle.trainer import _python2
from paddle.trainer.config_parser import parse_config


def parse_for_command(path: str, arguments: str) -> _core.Message:
    # Standard output belongs to the command, so that a dumped config can be read back.
    with contextlib.redirect_stdout(sys.stderr):
        return parse_config(path, arguments)


def main() -> int:
    # Only now, so that a file in the working directory cannot stand in for this package.
    sys.path.insert(0, os.getcwd())
    # The command decides what an interrupt means; Python must not raise it inside a provider.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    with _python2.habits():
        return _core.run_command(sys.argv[1:], parse_for_command)


if __name__ == "__main__":
    sys.exit(main())
