"""Volcano's queue gate: which waiting pods stand at it, and what those that have passed it will take of their queues.

The gate hides a pod from autoscalers until its queue has room for it.
"""

from collections.abc import Iterable

from ..events.annotations import QUEUE_GATE
from ..events.commands import Ungate
from ..events.pods import Pod
from ..events.resources import Resources, accumulate, add_up
from .inflight import InFlight
from .jobs import JobRecord
from .tasks import State, Task


def opts_in(pod: Pod) -> bool:
    return pod.annotations.get(QUEUE_GATE) == "true"


def is_at_gate(pod: Pod) -> bool:
    """Whether the queue gate is the pod's last, and the scheduler's to remove."""
    return pod.gates == (QUEUE_GATE,) and opts_in(pod)


class QueueGates:
    def __init__(self, inflight: InFlight) -> None:
        self.tasks: dict[str, dict[str, Task]] = {}
        """The waiting tasks that opt in, by job and UID."""
        self.passed: dict[str, Resources] = {}
        """By queue, what those of them count for whose gate is gone or going."""
        self._inflight = inflight
        self._counted: dict[str, tuple[str, Resources]] = {}

    def count(self, task: Task, sign: int) -> None:
        """A task of ours came into a state, or with a negative sign left it. `settle` must follow."""
        if task.state is State.PENDING and opts_in(task.pod):
            tasks = self.tasks.setdefault(task.job, {})
            if sign > 0:
                tasks[task.pod.uid] = task
            elif tasks.pop(task.pod.uid) and not tasks:
                del self.tasks[task.job]

    def has_passed(self, pod: Pod) -> bool:
        return not pod.gates or isinstance(self._inflight.assumed(pod.uid), Ungate)

    def settle(self, jobs: Iterable[JobRecord]) -> None:
        for job in jobs if self.tasks or self._counted else ():
            if job.key in self._counted:
                self._post(*self._counted.pop(job.key), -1)
            tasks = self.tasks.get(job.key, {}).values()
            if job.queue and (passed := add_up(task.charge for task in tasks if self.has_passed(task.pod))):
                self._counted[job.key] = (job.queue, passed)
                self._post(job.queue, passed, +1)

    def _post(self, queue: str, amounts: Resources, sign: int) -> None:
        accumulate(self.passed.setdefault(queue, {}), amounts, sign)
        if not self.passed[queue]:
            del self.passed[queue]
