"""The `tephra` command. Each subcommand is one file here, imported only when it is asked for."""

import os
import sys
from collections.abc import Sequence

from ...events.errors import BadInput
from ...events.log import DamagedLog, LogUnavailable
from .commands import Tephra
from .terminal import Failed, LostOutput, complain, flush

_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 0, 1 when a check fails, or 2 for bad input."""
    try:
        status = _run(list(sys.argv[1:] if arguments is None else arguments))
        flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except LostOutput as lost:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if lost.pipe_closed:
            return _PIPE_CLOSED
        complain(str(lost))
        return 1
    return status


def _run(arguments: list[str]) -> int:
    try:
        return Tephra().main(arguments, prog_name="tephra", standalone_mode=False) or 0
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            raise
        return stop.code or 0
    except (BadInput, LogUnavailable) as error:
        complain(str(error))
        return 2
    except (Failed, DamagedLog) as error:
        complain(str(error))
        return 1
