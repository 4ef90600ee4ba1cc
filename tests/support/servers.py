"""What the test servers share: finding a program, a free port, and a child process that we wait for."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[2] / ".tools" / "bin"


class MissingProgram(Exception):
    pass


def program(name):
    """The path of a program in the checkout's `.tools/bin`, on PATH, or where Debian puts daemons."""
    found = shutil.which(name, path=os.pathsep.join([str(TOOLS), os.environ.get("PATH", ""), "/usr/sbin"]))
    if found is None:
        raise MissingProgram(f"{name} is neither on PATH nor in .tools/bin; ops/test installs it if it can")
    return found


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


class Process:
    """A server that writes to a log file, and can be killed and started again with the same arguments."""

    def __init__(self, name, arguments, folder):
        self.name = name
        self.command = [program(name), *map(str, arguments)]
        self.output = Path(folder) / f"{name}.log"
        self._child = None

    @property
    def pid(self):
        return self._child.pid

    def start(self):
        with self.output.open("ab") as output:
            self._child = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT
            )

    def kill(self):
        if self._child is not None:
            self._child.kill()
            self._child.wait()
            self._child = None

    def wait_until(self, ready, timeout=120):
        """Poll `ready`, for which a network error means "not yet"."""
        deadline = time.monotonic() + timeout
        while self._child.poll() is None and time.monotonic() < deadline:
            try:
                if ready():
                    return
            except OSError:
                pass
            time.sleep(0.05)
        raise RuntimeError(f"{self.name} did not get ready:\n{self.output.read_text()[-3000:]}")
