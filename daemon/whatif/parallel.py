"""Runs simulations side by side, each in a process of its own.

The processes are forked, so each has the record without its being copied or pickled, and ends with its run.
"""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeAlias, TypeVar, cast

from ...adapters.fake import Livelock

T = TypeVar("T")

Task: TypeAlias = Callable[[Callable[[float], None]], T]
"""It is given a function to call with the part of it that is done, from 0 to 1."""

_SECONDS_BETWEEN_REPORTS = 0.2


class RunLost(Exception):
    """A process ended without a result."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_all(tasks: Sequence[Task[T]], workers: int, progress: Callable[[float], None]) -> list[T]:
    """Return the tasks' results in order. `progress` is told how many tasks' worth of work is done.

    A `Livelock` in one task is raised here, and stops the others. Any other failure raises `RunLost`.
    """
    done = [0.0] * len(tasks)
    results: dict[int, T] = {}
    waiting = list(enumerate(tasks))
    running: dict[Connection, tuple[int, BaseProcess]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                index, task = waiting.pop(0)
                pipe, process = _start(task)
                running[pipe] = index, process
            for pipe in cast("list[Connection]", wait(list(running))):
                index, process = running[pipe]
                kind, value = _receive(pipe, process)
                done[index] = value if kind == "progress" else 1
                if kind == "result":
                    results[index] = value
                    process.join()
                    pipe.close()
                    del running[pipe]
            progress(sum(done))
    finally:
        for pipe, (_, process) in running.items():
            process.kill()
            process.join()
            pipe.close()
    return [results[index] for index in range(len(tasks))]


def _start(task: Task[Any]) -> tuple[Connection, BaseProcess]:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_work, args=(task, receiver, sender))
    process.start()
    sender.close()
    return receiver, process


def _receive(pipe: Connection, process: BaseProcess) -> tuple[str, Any]:
    try:
        kind, value = pipe.recv()
    except EOFError:
        process.join()
        hint = "; if memory ran out, try --workers 1 or a later --from" if process.exitcode == -signal.SIGKILL else ""
        raise RunLost(f"a simulation ended with status {process.exitcode} and no result{hint}") from None
    if kind == "error":
        raise value
    return kind, value


def _work(task: Task[Any], receiver: Connection, sender: Connection) -> None:
    # Ctrl-C is for the parent to answer. If the parent has died, the next report ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    receiver.close()
    due = 0.0

    def report(part: float) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + _SECONDS_BETWEEN_REPORTS
            sender.send(("progress", part))

    try:
        sender.send(("result", task(report)))
    except Livelock as error:
        sender.send(("error", error))
