"""Plays the scheduler forward, and notes when each waiting job starts."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...adapters.fake import Livelock
from ...events.backend import Exhausted
from ...events.commands import Bind
from ...events.errors import BadInput
from ...events.events import CONFIG, Configured, Decided, Entry
from ...events.reasons import Reason
from ...events.time import DAY, Millis
from ...events.workload import Step
from ...projections.cache import Cache
from ...projections.jobs import JobRecord
from ...projections.snapshot import take_snapshot
from ...projections.tasks import State
from ...projections.waits import job_reason
from ..scheduler.decide import decide
from ..scheduler.registry import ACTIONS
from ..scheduler.victims.action import EvictingAction
from ..whatif.rerun import Rerun
from ..whatif.timeline import Timeline
from .future import Future, name_of

HORIZON = 366 * DAY
_EXACT_WORK = 500_000
"""Sessions times the square of the backlog. Once a play has cost this much, it goes on in steps and evicts nothing."""
_STEPS = 8
"""A step is this part of the time played so far, but from a 64th to an eighth of a typical run."""
_PODS_A_SECOND = 10_000
"""Setting up a play of more pods would take longer than the time allowed."""


class Forecast(NamedTuple):
    outlook: Literal["expected", "guessed", "never", "later"]
    """`guessed`: it waits for a job of which nothing is known. `later`: the play was stopped before it started."""
    start: Millis | None = None
    latest: Millis | None = None
    after: tuple[str, ...] = ()
    """The jobs whose end lets it start."""
    reason: Reason | None = None
    """Why it waits now or, if it never starts, why it still waits once all the jobs that can end have ended."""
    reached: Millis = 0
    """How far the play went."""


def waits_to_start(job: JobRecord) -> bool:
    held = job.counts[State.HELD]
    return job.ready_count - held < job.quorum and (job.waits or held > 0)


async def forecast_starts(
    cache: Cache, at: Millis, seconds: float, only: Collection[str] | None = None, submitted: Sequence[Step] = ()
) -> dict[str, Forecast]:
    """A forecast for each waiting job by name, or for those named in `only`, or for the `submitted` ones.

    The play stops after about `seconds` of CPU time. The cache is left as it was.
    """
    deadline = time.process_time() + seconds
    waiting = {name_of(job): job for job in cache.jobs.values() if waits_to_start(job)}
    names = [name for name in waiting if only is None or name in only]
    if not submitted and (not names or len(cache.tasks) > seconds * _PODS_A_SECOND):
        return {name: Forecast("later", reason=job_reason(cache, waiting[name]), reached=at) for name in names}
    future = Future(cache, at, submitted)
    if submitted:
        names = future.submitted
        _check_new(cache, names)
    player = _Player(at, set(names), len(waiting), future.typical_run, deadline)
    policy = replace(cache.policy, flags=replace(cache.policy.flags, shadow=False))
    rerun = Rerun(future.workload, policy, take_snapshot(cache), None, player.decide)
    conclusive = False
    with suppress(Livelock):
        await rerun.play(at + HORIZON)
        conclusive = not (player.stopped or player.simplified)

    ends, left = _Ends(rerun.timeline), {name_of(job): job for job in rerun.cache.jobs.values()}
    forecasts = {}
    for name in names:
        job, start = waiting.get(name), player.starts.get(name)
        reason = (job_reason(cache, job) if job else None) or player.reasons.get(name)
        if start is not None:
            after = ends.before(start, name)
            waited = at - min(job.created, at) if job else 0
            outlook: Literal["guessed", "expected"] = "guessed" if future.guessed.intersection(after) else "expected"
            forecasts[name] = Forecast(outlook, start.at, latest_start(at, start.at, waited), after, reason)
        elif conclusive:
            forecasts[name] = Forecast("never", reason=job_reason(rerun.cache, left[name]) if name in left else reason)
        else:
            forecasts[name] = Forecast("later", reason=reason, reached=player.reached)
    return forecasts


def latest_start(at: Millis, start: Millis, waited: Millis) -> Millis:
    """The time by which nine in ten jobs with such a forecast have started.

    An error grows with the time still to wait, and with the time waited already: that job has met surprises before.
    """
    return start if start == at else start + (start - at) + waited // 2


def _check_new(cache: Cache, names: Sequence[str]) -> None:
    if not names:
        schedulers = " or ".join(cache.policy.flags.scheduler_names)
        raise BadInput(f"it has no Job, PodGroup or pod for the scheduler {schedulers}", "--submit")
    present = {name_of(job) for job in cache.jobs.values() if job.phase != "Completed" and job.group}
    if taken := sorted(present.intersection(names)):
        raise BadInput(f"the cluster already has a job {taken[0]}; give this one another name", "--submit")


class _Start(NamedTuple):
    at: Millis
    earlier: Millis
    """The last instant before, at which the scheduler looked."""
    nodes: frozenset[str]
    queue: str


class _Player:
    """Stands between the loop and the scheduler: it paces the sessions, watches them, and ends the play."""

    def __init__(self, at: Millis, awaited: set[str], backlog: int, typical_run: Millis, deadline: float) -> None:
        self.starts: dict[str, _Start] = {}
        self.reasons: dict[str, Reason] = {}
        """The first reason that a session gave each job."""
        self.reached = at
        self.stopped = self.simplified = False
        self._began = self._next = at
        self._earlier = at - 1
        self._awaited = awaited
        self._exact_sessions = _EXACT_WORK // max(backlog, 1) ** 2
        self._longest_step = typical_run // _STEPS
        self._deadline = deadline

    def decide(self, cache: Cache, now: Millis) -> Decided:
        if now > self.reached:
            if now < self._next:
                return Decided(engine="", wake=self._next)
            self._move_to(now)
        if not self._awaited or time.process_time() > self._deadline:
            self.stopped = True
            raise Exhausted
        self._exact_sessions -= 1
        if self._exact_sessions == -1:
            self._stop_evicting(cache)
        decided = decide(cache, now)
        self._note(cache, decided)
        return decided

    def _move_to(self, now: Millis) -> None:
        self._earlier, self.reached = self.reached, now
        if self._exact_sessions < 0:
            self._next = now + min(max(now - self._began, self._longest_step) // _STEPS, self._longest_step)

    def _stop_evicting(self, cache: Cache) -> None:
        """The search for victims is most of what a large backlog costs."""
        actions = tuple(name for name in cache.policy.actions if not issubclass(ACTIONS[name], EvictingAction))
        if actions != cache.policy.actions:
            self.simplified = True
            cache.apply(Entry(CONFIG, cache.now, [Configured(replace(cache.policy, actions=actions))]))

    def _note(self, cache: Cache, decided: Decided) -> None:
        for job_state in decided.job_states:
            if job_state.reason:
                self.reasons.setdefault(name_of(cache.jobs[job_state.job]), job_state.reason)
        binds: dict[str, list[str]] = defaultdict(list)
        for command in decided.commands:
            if isinstance(command, Bind):
                binds[cache.tasks[command.uid].job].append(command.node)
        for key, nodes in binds.items():
            job = cache.jobs[key]
            if (name := name_of(job)) in self._awaited and (
                job.ready_count - job.counts[State.HELD] + len(nodes) >= job.quorum
            ):
                self._awaited.remove(name)
                self.starts[name] = _Start(self.reached, self._earlier, frozenset(nodes), job.queue)


class _Ends:
    """The pods that left their nodes during a play."""

    def __init__(self, timeline: Timeline) -> None:
        self._ends = [
            (life.over, life.last.node, timeline.queue_of(life.group), life.group.name)
            for life in timeline.pods
            if life.group and life.over is not None and life.last.node and not life.first.finished
        ]

    def before(self, start: _Start, name: str) -> tuple[str, ...]:
        """The jobs that ended just before this start: those on its nodes, else those of its queue, else any."""
        ends = [end for end in self._ends if start.earlier < end[0] <= start.at and end[3] != name]
        near = [end for end in ends if end[1] in start.nodes] or [end for end in ends if end[2] == start.queue] or ends
        return tuple(sorted({job for *_, job in near}))
