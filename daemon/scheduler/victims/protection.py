"""Telling a waiting job when the minimum run times end that keep it from evicting."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from ....events.reasons import Cause
from ....events.resources import Amounts
from ....events.time import Millis
from ....projections.evictable import RunningPods
from ....projections.nodes import Mask
from ..framework.backlog import Backlog
from ..framework.job import Job
from ..framework.nodes import NodeChoice
from ..framework.session import Session
from ..framework.verdicts import EvictionRequest
from .action import EvictionRules
from .moving import ACTION, Movable
from .pool import candidates_for

_MOST_TOLD = 8
"""Of jobs that differ only in age, the oldest are told. The room would not go to the others."""
_LACK_OF_RESOURCES = (Cause.NO_NODES, Cause.TOPOLOGY, Cause.RESERVED, Cause.SHARE, Cause.CAPABILITY, Cause.OVERCOMMIT)


def note_protections(session: Session) -> None:
    """Wake when the next protection ends, and record on each job that is due the end that it waits for.

    A recorded time stands until it has come, so that conditions are seldom rewritten.
    """
    backlog, in_force = Backlog.of(session), session.next_protection_end is not None
    if session.next_protection_end is not None:
        session.wake_at(session.next_protection_end)
    chosen = backlog.due if in_force else backlog.due & (backlog.jobs.protected_until > 0)
    for entry in backlog.entries(chosen):
        job = session.job(entry.record.key)
        until, reason = job.state.protected_until, job.state.reason
        if not (in_force and reason and reason.cause in _LACK_OF_RESOURCES) or job.state.nomination or job.started:
            until = None
        elif _is_worth_a_look(session, job):
            until = _room_comes_at(session, job, entry.least)
        if until != job.state.protected_until:
            for _, key in entry.members.islice(0, _MOST_TOLD):
                session.job(key).state = replace(session.job(key).state, protected_until=until)
        if until is not None and not backlog.few:
            _retry_at(session, job, until)


def _retry_at(session: Session, job: Job, until: Millis) -> None:
    """In a busy cluster protections end all the time. One that ends within a job's pause does not cut it short."""
    paused = any(until < pause.until for pause in job.state.pauses.values())
    if not (paused or session.now < (job.state.retry_at or 0) <= until):
        job.state = replace(job.state, retry_at=until)


def _is_worth_a_look(session: Session, job: Job) -> bool:
    """A job that had no time to be told can come to have one only with news of itself, or an upset."""
    if job.key in session.watched:
        return True
    if job.state.protected_until is not None:
        return job.state.protected_until <= session.now
    is_new = job.state.reason is not job.record.state.reason or not Backlog.of(session).few
    return is_new or not session.cache.upsets.answered


def _room_comes_at(session: Session, job: Job, least: Amounts) -> Millis | None:
    """The first end of a protection after which the job would fit if its candidates were gone, going by sizes."""
    found = [pods for pods in _candidates(session, job, least) if len(pods.slot)]
    if not any(pods.protected(session.now).any() for pods in found):
        return None
    pods = RunningPods.union(found)
    backlog, nodes = Backlog.of(session), len(session.capacity.table)
    slot = backlog.slot(job.key)
    backlog.fit()

    def fits_at(when: Millis) -> bool:
        more = pods.only(~pods.protected(when)).by_node(nodes)
        return bool(backlog.table.fitting_with([slot], more)[0] >= backlog.need[slot])

    ends = np.unique(pods.protected_until[pods.protected(session.now) & _are_in_the_way(session, job, pods)]).tolist()
    return ends[bisect_left(ends, True, hi=len(ends) - 1, key=fits_at)] if ends and fits_at(ends[-1]) else None


def _are_in_the_way(session: Session, job: Job, pods: RunningPods) -> Mask:
    """Whether each is on a node that the job may use, or counts against the limit that the job waits for."""
    if job.short_of_pods or (job.state.reason and job.state.reason.cause in (Cause.SHARE, Cause.CAPABILITY)):
        return np.ones(len(pods.slot), np.bool_)
    shapes = {task.pod.shape.node_terms: task.pod.shape for task in job.record.pending.values()}.values()
    usable = np.logical_or.reduce([NodeChoice.of(session).eligible(shape) for shape in shapes])
    in_the_way: Mask = np.append(usable, False)[pods.row]
    return in_the_way


def _candidates(session: Session, job: Job, least: Amounts) -> Iterator[RunningPods]:
    """What each evicting action might take for the job if nothing were protected."""
    tasks = job.record.pending.values()
    for rules in EvictionRules.of(session).by_action.values():
        entitled = rules.kind == "preempt" or session.tiers.may_reclaim(job.queue, least)
        if rules.tiers and entitled and (not tasks or any(map(rules.may_preempt, tasks))):
            request = EvictionRequest(rules.kind, job.queue, job.priority, job.allocated, least)
            yield candidates_for(rules, request)
    if ACTION in session.policy.actions and any(task.pod.shape.may_preempt for task in tasks):
        movable = Movable.of(session)
        pods = movable.pods.only(movable.pods.job_priority <= job.priority)
        if pods.protected(session.now).any() and movable.could_gather(job, least, pods):
            yield pods
