"""The `pyxla` command."""

from __future__ import annotations

import os
import signal
import sys
import warnings
from collections.abc import Sequence

from pyxla.cli.parser import build_parser
from pyxla.errors import Error


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status. A user's mistake prints its message, without a traceback."""
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
            options.command(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would flush once more at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        print("pyxla: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except (Error, OSError, MemoryError) as error:
        _complain("error", str(error) or "out of memory")
        return 1
    return 0


def _complain(kind: str, message: object) -> None:
    print(f"pyxla: {kind}: {message}", file=sys.stderr)
