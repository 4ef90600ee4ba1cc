"""The `tephra` command as a user runs it."""

import io
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from tephra.daemon.cli import main

COMMAND = (sys.executable, "-m", "tephra.daemon.cli")


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def tephra(*arguments, stdin=b""):
    """In this process, which is quick; on a thread, so that an async test can call it too."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    given = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin))
    with redirect_stdout(out), redirect_stderr(err), patch("sys.stdin", given), ThreadPoolExecutor(1) as thread:
        status = thread.submit(main, [str(each) for each in arguments]).result()
    return Result(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def spawn(*arguments, **options):
    """In a process of its own, for what concerns signals, pipes and imports."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], text=True, **streams | options)
