"""The one loop of `run`, `simulate` and `whatif`: observe, decide, record, and only then act."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Literal, TypeAlias

from ..events.backend import Backend, Exhausted, Observation
from ..events.commands import Command
from ..events.events import CLOCK, CONFIG, OUTCOME, SESSION, Answered, Configured, Decided, Entry
from ..events.policy import Policy
from ..events.status import Status
from ..events.time import MINUTE, SECOND, Millis
from ..projections.cache import Cache
from ..projections.jobs import JobRecord
from ..projections.status import StatusBoard, notices
from .clock import SteadyClock
from .collector import rare_collections
from .intake import entries_for
from .journal import Journal
from .scheduler.decide import decide

Decide: TypeAlias = Callable[[Cache, Millis], Decided]
Progress: TypeAlias = Callable[[Millis], None]

STALE_AFTER: Millis = 15 * SECOND
"""Commands that took longer to store are for a cluster that may have changed, and are decided afresh."""
ABANDONED_AFTER: Millis = 15 * MINUTE
"""The same for commands that a writer left open: another scheduler may have had the cluster since."""
LAST_LANDING: Millis = 30 * SECOND
"""How long a request may still take effect after its sender has stopped: twice the time limit of a write."""


class Loop:
    """`policy.flags` hold for the whole run, whatever policy the backend brings later.

    Without a `clock`, the backend's own is taken never to step, as is true of a simulation's.
    """

    def __init__(
        self,
        backend: Backend,
        journal: Journal,
        policy: Policy,
        *,
        writer: str = "simulation",
        simulated: bool = True,
        decide: Decide = decide,
        progress: Progress | None = None,
        clock: SteadyClock | None = None,
    ) -> None:
        self.journal = journal
        self._backend = backend
        self._policy = policy
        self._writer = writer
        self._simulated = simulated
        self._decide = decide
        self._progress = progress
        self._clock = clock or SteadyClock(backend.now, backend.now)
        self._started = False
        self._wake: Millis | None = None
        self._revision_seen: int | None = None
        self._board: StatusBoard | None = None
        self._touched: dict[str, JobRecord] = {}
        self._abandoned: dict[str, Command] = {}
        self._refuse_at: Millis | None = None

    @property
    def cache(self) -> Cache:
        return self.journal.cache

    async def start(self, lost: str = "") -> None:
        """Take the log over, and finish the commands that the last writer left open."""
        journal = self.journal
        await journal.take_over(self._writer, self._clock.now(), self._simulated, lost)
        self._clock.resume_from(journal.cache.now)
        left_open = await journal.worker(self._inherit)
        await journal.commit()
        self._started = True
        if left_open:
            self._backend.submit(left_open)

    async def run(self) -> Cache:
        """Turn until the backend is exhausted. Call it again if the backend gets more. Raises `Fenced`."""
        if not self._started:
            await self.start()
        with rare_collections(), suppress(Exhausted):
            while True:
                await self._turn()
        return self.cache

    async def _turn(self) -> None:
        backend, journal, clock = self._backend, self.journal, self._clock
        due = self._next_turn()
        news = await backend.poll(None if due is None else clock.on_cluster_clock(due))
        jumped = clock.follow_lasting_step()
        now = max(clock.now(), journal.cache.now)
        if jumped:
            await journal.worker(partial(self._record, Entry(CLOCK, now, [])))
        commands, statuses = await journal.worker(partial(self._think, news, now))
        decided_at = clock.now()
        await journal.commit()
        if commands and clock.now() - decided_at > STALE_AFTER:
            await journal.worker(partial(self._withdraw, commands, now))
            await journal.commit()
            return
        if commands:
            backend.submit(commands)
        if statuses:
            backend.publish(statuses)
        if journal.snapshot_due:
            await journal.snapshot()
        if self._progress:
            self._progress(now)

    def _next_turn(self) -> Millis | None:
        """When a session, a status or a refusal is due even if there is no news."""
        due = (self._wake, self._refuse_at, self._board.due if self._board else None)
        return min((at for at in due if at is not None), default=None)

    def _inherit(self) -> Sequence[Command]:
        """Put our policy in force, and return the open commands that are still to be carried out."""
        cache = self.cache
        issued, left_open = cache.inflight.issued, cache.inflight.unanswered()
        # A shadow carries nothing out, and what a shadow decided is carried out by nobody.
        if left_open and (cache.policy.flags.shadow or self._policy.flags.shadow):
            self._answer(left_open, cache.now, "skipped")
        elif abandoned := [c for c in left_open if cache.now - issued[c.uid].at > ABANDONED_AFTER]:
            # They may only look old because the clock has stepped, so their room is kept while they could still land.
            self._abandoned, self._refuse_at = {c.uid: c for c in abandoned}, cache.now + LAST_LANDING
        if cache.policy != self._policy:
            self._record(Entry(CONFIG, cache.now, [Configured(self._policy)]))
        return [command for command in cache.inflight.unanswered() if command.uid not in self._abandoned]

    def _refuse_abandoned(self, now: Millis) -> None:
        still_open = [c for c in self.cache.inflight.unanswered() if self._abandoned.get(c.uid) == c]
        self._abandoned, self._refuse_at = {}, None
        if still_open:
            self._answer(still_open, now, "refused", "left open by a scheduler that stopped long ago")

    def _think(self, news: Sequence[Observation], now: Millis) -> tuple[Sequence[Command], Sequence[Status]]:
        """Record the news and what follows from it. Returns what to do once that is durable."""
        cache = self.cache
        entries = entries_for(cache, news, now)
        for entry in entries:
            self._record(entry)
        if self._refuse_at is not None and self._refuse_at <= now:
            self._refuse_abandoned(now)
        woken = self._wake is not None and self._wake <= now
        if not cache.complete or not (entries or woken or self._board):
            return (), ()
        commands = self._run_session(now) if woken or cache.revision != self._revision_seen else ()
        if not self._policy.flags.shadow:
            return commands, self._statuses(commands, now)
        if commands:
            self._answer(commands, now, "skipped")
        self._touched.clear()
        return (), ()

    def _run_session(self, now: Millis) -> Sequence[Command]:
        self._revision_seen = self.cache.revision
        decided = self._decide(self.cache, now)
        # The backend's clock may be behind the log's, and "at once" must not wait for it.
        self._wake = 0 if decided.wake is not None and decided.wake <= now else decided.wake
        if decided.worth_recording:
            self._record(Entry(SESSION, now, [decided]))
        return decided.commands

    def _withdraw(self, commands: Sequence[Command], now: Millis) -> None:
        self._answer(commands, now, "refused", "decided before the log was out of reach")
        self._board = None  # What it was about to show was never shown.

    def _answer(
        self, commands: Sequence[Command], at: Millis, result: Literal["refused", "skipped"], detail: str = ""
    ) -> None:
        """Close commands that never reach the backend. That frees their room, so a session is due."""
        self._record(Entry(OUTCOME, at, [Answered(c.type, c.uid, result, detail) for c in commands]))
        self._wake = 0 if self.cache.complete else None

    def _record(self, entry: Entry) -> None:
        for job in self.journal.record(entry):
            self._touched[job.key] = job

    def _statuses(self, commands: Sequence[Command], now: Millis) -> list[Status]:
        cache, jobs = self.cache, self._touched
        self._touched = {}
        if self._board is None:
            self._board, jobs = StatusBoard(), cache.jobs
        statuses = self._board.update(cache, jobs.values(), now)
        return [*statuses, *notices(cache, commands)] if commands else statuses
