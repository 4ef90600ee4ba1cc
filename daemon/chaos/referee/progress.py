"""A job that nothing stands in the way of must not be left waiting."""

from collections.abc import Iterator
from contextlib import suppress

from ....events.cluster import Quota
from ....events.resources import PODS, add_up, plus
from .history import History
from .knowledge import Knowledge
from .model import Job, is_best_effort
from .queues import Queues, beyond, may_be_allowed, surely_allowed
from .search import TooHard, arrangement, is_modelled


def needless_waits(knowledge: Knowledge, history: History) -> Iterator[tuple[str, str]]:
    """Each job that could go on, and how. It is asked when the scheduler has nothing more to do at this instant.

    A job is owed nothing while room may be held for another that cannot go on itself. A gang that has lost a node
    may wait for a new one.
    """
    cluster, configuration = knowledge.cluster, knowledge.cluster.configuration
    if configuration.switches.paused or not configuration.modelled or "allocate" not in configuration.policy.actions:
        return
    waiting = [job for job in cluster.jobs() if job.waiting or job.unused_minimum or job.group.phase == "Pending"]
    # Any job may be waiting on room that a terminating pod has yet to leave.
    if not waiting or any(pod.terminating for pod in cluster.placed()):
        return
    if history.may_hold_for_restart(cluster):
        return
    queues = Queues(cluster)
    waiting = [job for job in waiting if not queues.fault(job.queue)]
    holders = {job.key for job in waiting if history.may_hold_room(cluster, job)}
    ways = {}
    for job in sorted(waiting, key=lambda job: job.key not in holders):
        resting = history.must_wait(job, cluster.now) or any(map(knowledge.is_held, job.pods))
        if not resting and (way := _admission(queues, job) if job.group.phase == "Pending" else _start(queues, job)):
            ways[job.key] = way
        elif job.key in holders and (job.identity in history.broken(cluster) or _may_yet_start(queues, job)):
            return
    yield from ((key, f"{key} waits, though {way}") for key, way in ways.items())


def _admission(queues: Queues, job: Job) -> str | None:
    cluster, configuration = queues.cluster, queues.configuration
    admitted = [each for each in queues.jobs if each.group.phase != "Pending"]
    wanted = job.unused_minimum
    if not queues.knows_shares or cluster.of(Quota) or configuration.argument("overcommit", "overcommit-factor", 1) < 1:
        return None
    total = dict.fromkeys(wanted.keys() - {PODS}, 0) | queues.in_service
    if beyond(wanted, add_up([*cluster.used.values(), *(each.unused_minimum for each in admitted)]), total):
        return None
    for queue in queues.lineage(job.queue):
        promised = add_up(each.unused_minimum for each in admitted if queue in queues.lineage(each.queue))
        if beyond(wanted, plus(queues.allocated[queue.name], promised), queues.ceiling(queue, total)):
            return None
    return "its queue and the cluster have room to admit it"


def _start(queues: Queues, job: Job) -> str | None:
    cluster, waiting = queues.cluster, job.waiting
    if "backfill" not in cluster.configuration.policy.actions and any(map(is_best_effort, waiting)):
        return None
    with suppress(TooHard):
        found = arrangement(cluster, job, surely_allowed(queues, job))
        if found and all(is_modelled(cluster, pod) for pod in waiting):
            return "it fits: " + ", ".join(f"{pod.name} on {pod.node}" for pod in found)
    return None


def _may_yet_start(queues: Queues, job: Job) -> bool:
    """Once nothing runs, nothing will end, so a job whose pods cannot start now has nothing to wait for."""
    if len(job.pods) < job.group.min_member or not job.waiting or queues.running:
        return True
    with suppress(TooHard):
        return bool(arrangement(queues.cluster, job, may_be_allowed(queues, job)))
    return True
