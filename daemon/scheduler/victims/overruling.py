"""Volcano's rule for plugins of one tier that disagree.

Node by node it intersects their lists of victims. An empty list ends the tier, but an empty intersection of lists
is replaced by the next plugin's list, which so overrules the plugins before it.
"""

from collections.abc import Iterator, Sequence

from ....projections.tasks import EVICTABLE, Task
from ..framework.hooks import VictimFilter
from ..framework.queues import QueueState
from ..framework.session import Session
from ..framework.verdicts import Preemptor


def contested_nodes(
    session: Session, preemptor: Preemptor, judges: list[VictimFilter], queues: list[QueueState], agreed: list[Task]
) -> set[str]:
    """The nodes where a judge may be overruled. It takes two to disagree and a third to overrule them.

    `agreed` are the pods that all judges of whole jobs offer.
    """
    by_job = [judge for judge in judges if not judge.reads_each_victim]
    if len(judges) < 3 or not by_job:
        return set()
    settled = set() if any(judge.reads_each_victim for judge in judges[:-1]) else {task.node for task in agreed}
    if not all(any(_offered(session, preemptor, j, queues)) for j in by_job):
        return set()
    return set.intersection(*(set[str]().union(*_offered(session, preemptor, j, queues)) for j in by_job)) - settled


def _offered(
    session: Session, preemptor: Preemptor, judge: VictimFilter, queues: list[QueueState]
) -> Iterator[set[str]]:
    """The nodes of each job of which the judge offers a pod. Like jobs are ruled out together."""
    for cohort in (cohort for queue in queues for cohort in queue.load.running.values()):
        for job in (session.job(key) for _, key in cohort if key != preemptor.job.key):
            tasks = [task for task in job.record.tasks.values() if task.state in EVICTABLE]
            if any(judge.offers(preemptor, (task,)) for task in tasks):
                yield {task.node for task in tasks}
            elif not (job.evicted or job.placements):
                break


def judges_left(
    preemptor: Preemptor, judges: list[VictimFilter], candidates: Sequence[Task]
) -> list[VictimFilter] | None:
    """Those that count for one node's candidates, or None if none is overruled.

    Unlike in Volcano, priority always counts: else two jobs of one priority could evict each other for ever.
    """
    first, agreed = 0, set[str]()
    for at, judge in enumerate(judges):
        offered = {task.pod.uid for task in candidates if judge.offers(preemptor, (task,))}
        if not offered:
            return None
        first, agreed = (first, agreed & offered) if agreed else (at, offered)
    if not (first and agreed):
        return None
    return [judge for at, judge in enumerate(judges) if at >= first or judge.name == "priority"]
