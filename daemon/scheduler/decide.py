"""A session from start to end."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, TypeAlias

from ...events.events import Decided
from ...events.reasons import Cause, Reason
from ...events.time import Millis
from ...projections.cache import Cache
from .allocation import binding
from .framework.backlog import Backlog
from .framework.order import Line, is_full
from .framework.reasons import Reasons
from .framework.session import Session, Tracer
from .registry import ACTIONS, PLUGINS
from .reservations.moves import hold_for_moves
from .resources import KINDS
from .victims import nominations
from .victims.protection import note_protections
from .victims.stale import evict_stale_gangs

ENGINE = "2"
"""Rises with any change that could make a recorded session decide otherwise."""

Stopwatch: TypeAlias = Callable[[Literal["open", "plugin", "action"], str], AbstractContextManager[object]]
"""Lets the daemon time the stages of a session, which cannot read a clock itself."""

_NOTHING = Decided(engine=ENGINE)
_PAUSED = Reason(Cause.PAUSED, detail="scheduling is paused by `tephra: {paused: true}`")


def open_session(cache: Cache, now: Millis, tracer: Tracer | None = None) -> Session:
    return Session(cache, now, PLUGINS, KINDS, tracer)


def _untimed(stage: str, name: str) -> AbstractContextManager[object]:
    return nullcontext()


def decide(cache: Cache, now: Millis, tracer: Tracer | None = None, stopwatch: Stopwatch = _untimed) -> Decided:
    """What to do now. The same cache and time give the same decision, and the cache is left as it was."""
    waiting = cache.marked or any(load.waiting for load in cache.queues.loads.values())
    stale = cache.broken_gangs.since and cache.policy.switches.stale_gang_after is not None
    if not (waiting or stale or "shuffle" in cache.policy.actions or any(kind.has_work(cache) for kind in KINDS)):
        return _NOTHING
    with stopwatch("open", ""):
        session = Session(cache, now, PLUGINS, KINDS, tracer, lambda name: stopwatch("plugin", name))
    decided = run(session, stopwatch)
    if tracer is None:
        # Its parts point back at it, and their arrays should not wait for the garbage collector.
        vars(session).clear()
    return decided


def run(session: Session, stopwatch: Stopwatch = _untimed) -> Decided:
    backlog = Backlog.of(session)
    for queue in backlog.queues_of(backlog.due):
        if queue.fault or session.switches.paused:
            _turn_away(Line(session, queue, backlog.heads_of(backlog.due, queue)))
    reverts = False
    if not session.switches.paused:
        # Reverted pods count on their nodes and in their queues until the next session, so evictions wait for that.
        if reverts := binding.advance(session):
            session.wake_at(session.now)
        nominations.restore(session)
        if session.cache.moves.by_job or "consolidate" in session.policy.actions:
            hold_for_moves(session)
        actions = [ACTIONS[name](session) for name in session.policy.actions]
        for action in actions:
            action.prepare()
        for action in actions:
            if not (is_full(session) or (reverts and action.evicts_for_jobs)):
                with stopwatch("action", action.name):
                    action.run()
        evict_stale_gangs(session)
        binding.finish(session)
        note_protections(session)
    job_states = Reasons.of(session).changed_job_states()
    reviewed, swept = ((), False) if reverts or is_full(session) else backlog.progress()
    commands = tuple(session.commands)
    return Decided(
        engine=ENGINE, commands=commands, job_states=job_states, wake=session.wake, reviewed=reviewed, swept=swept
    )


def _turn_away(line: Line) -> None:
    while job := line.pop():
        job.wait(job.obstacle() or _PAUSED, stuck=True)
        line.dismiss(job)
