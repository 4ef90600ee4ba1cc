"""What users are shown on their objects, worked out from the cache. Only changes are passed on."""

from collections.abc import Iterable, Iterator

from ..events.batch import Group, HyperNode, Queue
from ..events.cluster import Node
from ..events.commands import Command, Evict, RevertVolumes
from ..events.pods import Pod
from ..events.reasons import Cause, Reason
from ..events.resources import Resources
from ..events.status import GroupStatus, Notice, PodStatus, QueueStatus, Status
from ..events.storage import Claim
from ..events.wording import describe, describe_eviction, describe_revert
from .cache import Cache
from .hypernodes import wiring
from .jobs import LONE, JobRecord
from .tasks import State, Task
from .waits import job_reason, task_reason

_CONDITION_REASONS = {Cause.RELEASING: "Schedulable", Cause.VOLUMES: "Schedulable", Cause.BACKING_OFF: "SchedulerError"}
_NO_SHARING = "The node is left out of GPU sharing: "


def condition_reason(reason: Reason) -> str:
    """Autoscalers buy a node for each pod that is `Unschedulable`, so only a pod that one would help is."""
    return "Unschedulable" if reason.more_nodes_help else _CONDITION_REASONS.get(reason.cause, "Waiting")


class _Shown:
    """What was last passed on for one job."""

    def __init__(self) -> None:
        self.group: GroupStatus | None = None
        self.marks: object = None
        self.pods: dict[str, PodStatus | None] = {}


class StatusBoard:
    def __init__(self) -> None:
        self._jobs: dict[str, _Shown] = {}
        self._queues: dict[str, tuple[str, Resources]] = {}
        self._faults: dict[str, dict[str, str]] = {}
        self._queue_version = self._tree_version = -1

    def update(self, cache: Cache, jobs: Iterable[JobRecord]) -> list[Status]:
        """The statuses that have changed, given the jobs that entries have touched since the last call."""
        statuses: list[Status] = []
        keys = sorted({job.key for job in jobs})
        for key in keys:
            if job := cache.jobs.get(key):
                shown = self._jobs.get(key) or self._jobs.setdefault(key, _Shown())
                statuses += _group_status(cache, job, shown)
                statuses += _pod_statuses(cache, job, shown)
            else:
                self._jobs.pop(key, None)
        if keys or self._queue_version != cache.versions[Queue.kind]:
            self._queue_version = cache.versions[Queue.kind]
            statuses += self._queue_statuses(cache)
        statuses += self._warn(cache, Node.kind, "BadCardAnnotation", cache.cards.faults, _NO_SHARING)
        if self._tree_version != cache.versions[HyperNode.kind]:
            self._tree_version = cache.versions[HyperNode.kind]
            tree = wiring(cache.of(HyperNode))
            statuses += self._warn(cache, HyperNode.kind, "BadHyperNode", {**tree.flaws, **tree.faults})
        return statuses

    def _queue_statuses(self, cache: Cache) -> list[QueueStatus]:
        queues = cache.of(Queue)
        allocated = cache.queues.rolled_up(queues)
        earlier, self._queues = self._queues, {name: (queue.uid, allocated[name]) for name, queue in queues.items()}
        changed = (name for name, shown in self._queues.items() if shown != earlier.get(name))
        return [QueueStatus(key=name, uid=queues[name].uid, allocated=allocated[name]) for name in changed]

    def _warn(self, cache: Cache, kind: str, reason: str, faults: dict[str, str], opening: str = "") -> list[Notice]:
        """An Event for each object whose fault is new."""
        earlier = self._faults.get(kind, {})
        if faults == earlier:
            return []
        self._faults[kind] = dict(faults)
        return [
            Notice(
                kind=kind,
                key=name,
                uid=cache.objects[kind][name].uid,
                reason=reason,
                message=opening + cause,
                warning=True,
            )
            for name, cause in sorted(faults.items() - earlier.items())
        ]


def _group_status(cache: Cache, job: JobRecord, shown: _Shown) -> Iterator[GroupStatus]:
    group, counts = job.group, job.counts
    if group is None or job.key.endswith(LONE):
        return
    reason = job_reason(cache, job) if job.phase != "Running" or job.marks.evicted else None
    waiting = describe(reason, group.namespace) if reason else ""
    if waiting and (evicted := job.marks.evicted):
        waiting = f"{describe_eviction(evicted.action, evicted.for_queue)}; {waiting}"
    if waiting and job.tasks and job.phase in ("Inqueue", "Unknown"):
        missing = max(job.min_member - job.ready_count + counts[State.HELD], 1)
        waiting = f"{missing}/{max(len(job.tasks), missing)} tasks in gang unschedulable: {waiting}"
    status = GroupStatus(
        key=job.key,
        uid=group.uid,
        phase=job.phase,
        running=counts[State.RUNNING],
        succeeded=counts[State.SUCCEEDED],
        failed=counts[State.FAILED],
        scheduled=job.phase in ("Running", "Completed"),
        waiting=waiting,
    )
    if status != shown.group:
        shown.group = status
        yield status


def _pod_statuses(cache: Cache, job: JobRecord, shown: _Shown) -> Iterator[PodStatus]:
    marks = (job.marks.reason, job.marks.kept)
    tasks = job.pending
    if job.counts[State.HELD]:
        tasks = {uid: task for uid, task in job.tasks.items() if task.state in (State.PENDING, State.HELD)}
    elif not (tasks and (job.marks.reason or job.peculiar or shown.pods)):
        shown.pods.clear()
        return
    for uid in shown.pods.keys() - tasks.keys():
        del shown.pods[uid]
    alike = marks == shown.marks and not job.peculiar and not job.counts[State.HELD]
    shown.marks = marks
    nominated = {seat.pod_uid: seat.node for seat in job.marks.kept.seats} if job.marks.kept else {}
    messages: dict[int, tuple[Reason, str]] = {}
    for uid in sorted(tasks.keys() - shown.pods.keys() if alike else tasks):
        status = _pod_status(cache, tasks[uid], nominated.get(uid, ""), messages)
        if status and status != shown.pods.get(uid):
            yield status
        shown.pods[uid] = status


def _pod_status(cache: Cache, task: Task, node: str, messages: dict[int, tuple[Reason, str]]) -> PodStatus | None:
    pod, reason = task.pod, task_reason(cache, task)
    # The API server keeps the condition of a gated pod itself.
    if reason is None or pod.gates:
        return None
    if id(reason) not in messages:
        messages[id(reason)] = (reason, describe(reason, pod.namespace))
    message = messages[id(reason)][1]
    return PodStatus(key=pod.key, uid=pod.uid, reason=condition_reason(reason), message=message, nominated_node=node)


def notices(cache: Cache, commands: Iterable[Command]) -> list[Notice]:
    """The Events that tell users of evictions and reverts. They name no job of another namespace."""
    told: list[Notice] = []
    groups: set[str] = set()
    for command in commands:
        if isinstance(command, RevertVolumes):
            message = f"Reverted the volume bind of pod {command.pod} {describe_revert(command)}"
            subjects = [(Pod.kind, command.pod, command.uid), *((Claim.kind, c.key, c.uid) for c in command.claims)]
            told += (
                Notice(kind=kind, key=key, uid=uid, reason="VolumeBindReverted", message=message, warning=True)
                for kind, key, uid in subjects
            )
        elif isinstance(command, Evict):
            message = f"Pod is {describe_eviction(command.action, command.for_queue)} ({command.rule})"
            told.append(
                Notice(kind=Pod.kind, key=command.pod, uid=command.uid, reason="Evict", message=message, warning=True)
            )
            task = cache.tasks.get(command.uid)
            group = cache.of(Group).get(task.job) if task else None
            if group and group.uid not in groups:
                groups.add(group.uid)
                told.append(Notice(kind=Group.kind, key=group.key, uid=group.uid, reason="Evict", message=message))
    return told
