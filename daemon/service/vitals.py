"""How the daemon is doing, for health checks, metrics and the web page."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import msgspec

from ...events.backend import Backend
from ...events.objects import REQUIRED_KINDS
from ..clock import SteadyClock
from ..journal import Journal
from .backends import Reporting
from .tasks import SessionThread

Role: TypeAlias = Literal["leader", "standby", "shadow"]

HUNG_AFTER = 300.0
"""Seconds in one session, after which only a restart can help."""


class DaemonStatus(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    role: Role
    log: str
    """The address of the log in use, without credentials."""
    log_healthy: bool
    position: int
    epoch: int
    problems: tuple[str, ...]
    """Why the daemon is not ready."""


@dataclass
class Vitals:
    """Each field is one value that is replaced whole, so any thread may read it."""

    role: Role
    log: str
    thread: SessionThread = field(default_factory=SessionThread)
    backend: Backend | None = None
    clock: SteadyClock | None = None
    journal: Journal | None = None
    caught_up: bool = False
    """A standby has read to the log's end, or a leader has taken the log over."""
    on_fallback: bool = False
    log_last: int = 0
    log_bytes: int = 0
    behind_since: float | None = None
    """Since when, on the monotonic clock, the journal has been behind the log without making headway."""
    probe_problem: str = ""
    retention_problem: str = ""
    session_problem: str = ""
    config_problem: str = ""

    @property
    def log_problem(self) -> str:
        outage = self.journal.outage if self.journal else None
        return str(outage or self.probe_problem or ("writing to the fallback" if self.on_fallback else ""))

    def why_not_alive(self) -> list[str]:
        busy = self.thread.busy_for
        return [f"a session has run for {busy:.0f}s"] if busy > HUNG_AFTER else []

    def why_not_ready(self) -> list[str]:
        problems = self.why_not_alive()
        if self.log_problem:
            problems.append(f"log: {self.log_problem}")
        if self.session_problem:
            problems.append(f"sessions fail: {self.session_problem}")
        if self.journal is None or not self.caught_up:
            problems.append("starting")
        elif self.role != "standby":
            problems += self._cluster_problems(self.journal)
        return problems

    def status(self) -> DaemonStatus:
        return DaemonStatus(
            role=self.role,
            log=self.log,
            log_healthy=not self.log_problem,
            position=self.journal.position if self.journal else 0,
            epoch=self.journal.cache.epoch if self.journal else 0,
            problems=tuple(self.why_not_ready()),
        )

    def _cluster_problems(self, journal: Journal) -> list[str]:
        problems = []
        if unlisted := sorted(REQUIRED_KINDS - journal.cache.listed):
            problems.append(f"not listed yet: {', '.join(unlisted)}")
        if isinstance(self.backend, Reporting):
            watches = self.backend.stats().watches
            problems += [f"watching {kind}: {watch.problem}" for kind, watch in watches.items() if watch.problem]
        return problems
