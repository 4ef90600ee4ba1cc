"""What users and other controllers are told must be true. A status may lag, so each objection comes with a grace."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from ....events.batch import ROOT_QUEUE, Queue
from ....events.resources import CPU, GPU, MEMORY, Resources, accumulate
from ....events.status import GroupStatus, PodStatus, QueueStatus, Status
from ....events.time import MINUTE, SECOND, Millis
from .gangs import shortfall
from .knowledge import Knowledge
from .model import is_best_effort, requests_of
from .queues import Queues, capabilities

AT_ONCE: Millis = SECOND
_FOR_CONTROLLERS: Millis = 3 * MINUTE
"""The scheduler keeps quiet while a controller may still be making a job's pods."""
_FOR_REWORDING: Millis = 11 * MINUTE
"""One lack of room does not replace another in a pod's condition for ten minutes."""


class Complaint(NamedTuple):
    """It is a violation once it has stood for its grace."""

    subject: str
    words: str
    grace: Millis = AT_ONCE


Shown: TypeAlias = Mapping[str, Status | None]
"""The last status of each UID. None if that came from a deposed leader, which no scheduler can prevent or see."""


def false_alarm(knowledge: Knowledge, status: Status) -> str | None:
    """Volcano's controller restarts a Job whose group turns Unknown, so that must not be wrong even for an instant."""
    job = knowledge.cluster.job(status.key) if isinstance(status, GroupStatus) and status.phase == "Unknown" else None
    if job is None or job.group.phase == "Unknown":
        return None
    members = sum(bool(pod.node) and pod.phase != "Failed" and not knowledge.is_held(pod) for pod in job.pods)
    return f"{job.key} turns Unknown, though it has its minimum" if members >= job.group.min_member else None


def phases(knowledge: Knowledge, shown: Shown) -> Iterator[Complaint]:
    for job in knowledge.cluster.jobs():
        if any(map(knowledge.is_binding, job.pods)):
            continue  # A new leader waits a while before it gives up on an old bind.
        group = job.group
        members = [pod for pod in job.members if not knowledge.is_held(pod)]
        if all(pod.finished for pod in members):
            if group.phase == "Running" and not any(pod.node for pod in job.pods):
                yield Complaint(group.uid, f"{job.key} is Running, with no pod on a node", _FOR_CONTROLLERS)
        elif len(members) >= group.min_member:
            if group.phase != "Running":
                yield Complaint(group.uid, f"{job.key} is {group.phase}, though its minimum runs")
        elif group.phase != "Unknown":
            unplaced = sum(pod.terminating or knowledge.is_held(pod) or is_best_effort(pod) for pod in job.pods)
            if len(members) + unplaced < group.min_member:
                yield Complaint(group.uid, f"{job.key} is {group.phase}, though its gang is broken", _FOR_CONTROLLERS)


def group_conditions(knowledge: Knowledge, shown: Shown) -> Iterator[Complaint]:
    for job in knowledge.cluster.jobs():
        if not isinstance(status := shown.get(job.group.uid), GroupStatus):
            continue
        running = sum(pod.phase == "Running" for pod in job.running)
        if not running <= status.running <= sum(pod.phase == "Running" for pod in job.pods):
            yield Complaint(status.uid, f"{job.key} shows {status.running} running pods, and has {running}")
        if status.waiting and running and running == len(job.pods) and not shortfall(job.group, job.members):
            yield Complaint(status.uid, f"{job.key} is shown as unschedulable, though all its pods run")


def pod_conditions(knowledge: Knowledge, shown: Shown) -> Iterator[Complaint]:
    queues: Queues | None = None
    for job in knowledge.cluster.jobs():
        for pod in job.waiting:
            if pod.uid not in shown and not pod.gates:
                yield Complaint(pod.uid, f"{pod.key} waits, and has no condition that says why", _FOR_CONTROLLERS)
            elif isinstance(status := shown.get(pod.uid), PodStatus) and status.reason == "Unschedulable":
                queues = queues or Queues(knowledge.cluster)
                for found in capabilities(queues, job, pod.shape.requests):
                    yield Complaint(
                        pod.uid, f"{pod.key} is Unschedulable, which buys a node, but {found}", _FOR_REWORDING
                    )


def queue_amounts(knowledge: Knowledge, shown: Shown) -> Iterator[Complaint]:
    """A queue's status counts the queues beneath it, whether or not a plugin reads the tree."""
    queues = knowledge.cluster.of(Queue)
    allocated: dict[str, Resources] = {name: {} for name in queues}
    for job in knowledge.cluster.jobs():
        name, held, seen = job.queue, requests_of(job.running), set()
        while held and name in queues and name not in seen:
            seen.add(name)
            accumulate(allocated[name], held)
            name = queues[name].parent or ROOT_QUEUE
    for name, queue in queues.items():
        if queue.uid not in shown:
            yield Complaint(queue.uid, f"queue {name} has no status")
        elif isinstance(status := shown[queue.uid], QueueStatus):
            for resource in (CPU, MEMORY, GPU):
                if status.allocated.get(resource, 0) != allocated[name].get(resource, 0):
                    yield Complaint(queue.uid, f"the status of queue {name} has the wrong amount of {resource}")


StatusRule: TypeAlias = Callable[[Knowledge, Shown], Iterator[Complaint]]
STATUS_RULES: tuple[StatusRule, ...] = (phases, group_conditions, pod_conditions, queue_amounts)
