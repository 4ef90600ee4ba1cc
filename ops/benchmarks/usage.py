"""The CPU and memory of processes, as Linux counts them."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from .results import Spoilt

TEPHRA = (sys.executable, "-m", "tephra.daemon.cli")
_QUIET_CPU = 0.05
"""Of a core, for each process."""


class Usage(NamedTuple):
    cpu: float
    peak_mib: float


def run_tephra(*arguments: object, output: Path) -> Usage:
    """Run a command to its end, with what it prints going to a file."""
    with output.open("wb") as printed:
        child = subprocess.Popen([*TEPHRA, *map(str, arguments)], stdin=subprocess.DEVNULL, stdout=printed)
    # The kernel's own figure for the peak would start from the size of this process, which forked it.
    peak = 0.0
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        peak = max(peak, mebibytes(child.pid, "VmHWM"))
        time.sleep(0.02)
    _, status, usage = ended
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise Spoilt(f"tephra {arguments[0]} exited with {child.returncode}")
    return Usage(usage.ru_utime + usage.ru_stime, peak)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def mebibytes(pid: int, measure: str) -> float:
    """`VmRSS` is what it holds now, and `VmHWM` its peak. Both are 0 once it has ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{measure}:")) / 1024


def wait_until_quiet(*pids: int, patience: float = 600) -> None:
    if not falls_quiet(*pids, patience=patience):
        raise Spoilt(f"the processes {pids} were still busy after {patience:.0f} s")


def falls_quiet(*pids: int, patience: float) -> bool:
    """Wait so many seconds, at most, for one in which these processes do next to nothing."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        before = sum(map(cpu_seconds, pids))
        time.sleep(1)
        if sum(map(cpu_seconds, pids)) - before <= _QUIET_CPU * len(pids):
            return True
    return False
