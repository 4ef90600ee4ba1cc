"""What users are shown on their objects, worked out from the cache. Only changes are passed on."""

from collections.abc import Iterable, Iterator

from ..events.annotations import MAINTENANCE
from ..events.batch import GroupPhase, HyperNode, PodGroup, Queue
from ..events.cluster import Node
from ..events.commands import Command, Evict, RevertVolumes
from ..events.pods import Pod
from ..events.reasons import Cause, Reason
from ..events.resources import Resources
from ..events.status import GroupStatus, Notice, PodStatus, QueueStatus, Status
from ..events.storage import PVC
from ..events.time import SECOND, Millis
from ..events.wording import describe, describe_eviction, describe_revert, describe_rule, reverted
from .cache import Cache
from .hypernodes import wiring
from .jobs import LONE, JobRecord
from .tasks import State, Task
from .waits import job_reason, task_reason

GRACE: Millis = 10 * SECOND
"""How long a job may lack its group, pods or volumes before anyone is told. Each new pod renews it."""

_CONDITION_REASONS = {Cause.RELEASING: "Schedulable", Cause.VOLUMES: "Schedulable", Cause.BACKING_OFF: "SchedulerError"}
_UNWRITTEN = (Cause.NO_GROUP, Cause.MISSING_PODS)
_PASSING = (*_UNWRITTEN, Cause.RELEASING, Cause.VOLUMES, Cause.BACKING_OFF)
_NO_WINDOW = f"The annotation {MAINTENANCE} has no effect: "
_NO_SHARING = "The node is left out of GPU sharing: "


def condition_reason(reason: Reason) -> str:
    """Autoscalers buy a node for each pod that is `Unschedulable`, so only a pod that one would help is."""
    return "Unschedulable" if reason.more_nodes_help else _CONDITION_REASONS.get(reason.cause, "Waiting")


class _Shown:
    """What was last passed on for one job, and how long the job has been incomplete."""

    def __init__(self) -> None:
        self.group: GroupStatus | None = None
        self.observed_phase: GroupPhase | None = None
        self.job_state: object = None
        self.pods: dict[str, PodStatus | None] = {}
        self.pod_count = 0
        self.grace_ends: Millis | None = None


class StatusBoard:
    """Other controllers act on statuses, so a job that its own controller is still writing gets `GRACE` to finish."""

    def __init__(self) -> None:
        self._jobs: dict[str, _Shown] = {}
        self._in_grace: dict[str, Millis] = {}
        self._queues: dict[str, tuple[str, Resources]] = {}
        self._faults: dict[str, dict[str, str]] = {}
        self._queue_version = self._tree_version = -1

    @property
    def due(self) -> Millis | None:
        """When the next grace ends. `update` must be called then, even if nothing has happened."""
        return min(self._in_grace.values(), default=None)

    def update(self, cache: Cache, jobs: Iterable[JobRecord], now: Millis | None = None) -> list[Status]:
        """The statuses that have changed, given the jobs that entries have touched since the last call."""
        now = cache.now if now is None else now
        statuses: list[Status] = []
        keys = sorted({job.key for job in jobs}.union(key for key, end in self._in_grace.items() if end <= now))
        for key in keys:
            self._in_grace.pop(key, None)
            if job := cache.jobs.get(key):
                statuses += self._job_statuses(cache, job, now)
            else:
                self._jobs.pop(key, None)
        if keys or self._queue_version != cache.versions[Queue.kind]:
            self._queue_version = cache.versions[Queue.kind]
            statuses += self._queue_statuses(cache)
        statuses += self._warn(cache, Node.kind, "BadCardAnnotation", cache.cards.faults, _NO_SHARING)
        statuses += self._warn(cache, Node.kind, "BadMaintenanceAnnotation", cache.maintenance.faults, _NO_WINDOW)
        if self._tree_version != cache.versions[HyperNode.kind]:
            self._tree_version = cache.versions[HyperNode.kind]
            tree = wiring(cache.of(HyperNode))
            statuses += self._warn(cache, HyperNode.kind, "BadHyperNode", {**tree.flaws, **tree.faults})
        return statuses

    def _job_statuses(self, cache: Cache, job: JobRecord, now: Millis) -> Iterator[Status]:
        shown = self._jobs.get(job.key)
        if shown is None or (shown.group and job.group and shown.group.uid != job.group.uid):
            shown = self._jobs[job.key] = _Shown()
        shown.grace_ends, shown.pod_count = _grace_end(job, shown, now), len(job.tasks)
        in_grace = False
        if shown.grace_ends is not None and shown.grace_ends > now:
            self._in_grace[job.key], in_grace = shown.grace_ends, True
        if job.group and not job.key.endswith(LONE):
            status = _group_status(cache, job, job.group, shown, in_grace)
            # A write of an earlier leader may land late, and put an old phase back.
            overwritten = job.group.phase not in (shown.observed_phase, status.phase)
            shown.observed_phase = job.group.phase
            if status != shown.group or overwritten:
                shown.group = status
                yield status
        if job.counts[State.HELD] or not (in_grace and _awaits_controller(job)):
            yield from _pod_statuses(cache, job, shown)

    def _queue_statuses(self, cache: Cache) -> list[QueueStatus]:
        queues = cache.of(Queue)
        subtrees, changed = cache.queues.subtrees(cache.queue_tree), []
        for name, queue in queues.items():
            allocated, shown = subtrees[name].allocated if name in subtrees else {}, self._queues.get(name)
            if shown is None or shown[0] != queue.uid or shown[1] != allocated:
                self._queues[name] = (queue.uid, dict(allocated))
                changed.append(QueueStatus(key=name, uid=queue.uid, allocated=dict(allocated)))
        if len(self._queues) > len(queues):
            self._queues = {name: self._queues[name] for name in queues}
        return changed

    def _warn(self, cache: Cache, kind: str, reason: str, faults: dict[str, str], opening: str = "") -> list[Notice]:
        """An Event for each object whose fault is new."""
        earlier = self._faults.get(reason, {})
        if faults == earlier:
            return []
        self._faults[reason] = dict(faults)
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


def _awaits_controller(job: JobRecord) -> bool:
    """Whether the job waits only for its group or its pods to be created, and not because it was evicted."""
    job_state = job.state
    return job_state.reason is not None and job_state.reason.cause in _UNWRITTEN and not job_state.evicted


def _grace_end(job: JobRecord, shown: _Shown, now: Millis) -> Millis | None:
    """Until when the job's trouble is not shown. None if it has no trouble that may pass by itself."""
    reason = job.state.reason
    if job.phase == "Unknown":
        if _shown_phase(job, shown) == "Unknown" or (reason and reason.cause not in _PASSING):
            return None
    elif not (_awaits_controller(job) or job.counts[State.HELD]):
        return None
    if shown.grace_ends is None:
        # The log knows when the wait began, so a restart does not hide a lasting one.
        return (job.state.noted_at if _awaits_controller(job) and job.phase != "Unknown" else now) + GRACE
    growing = len(job.tasks) > shown.pod_count and shown.grace_ends > now
    return now + GRACE if growing else shown.grace_ends


def _shown_phase(job: JobRecord, shown: _Shown) -> GroupPhase:
    latest = shown.group or job.group
    return latest.phase if latest else "Pending"


def _group_status(cache: Cache, job: JobRecord, group: PodGroup, shown: _Shown, in_grace: bool) -> GroupStatus:
    phase = job.phase
    if in_grace and phase == "Unknown":
        phase = "Inqueue" if _shown_phase(job, shown) == "Inqueue" else "Running"
    return GroupStatus(
        key=job.key,
        uid=group.uid,
        phase=phase,
        running=job.counts[State.RUNNING],
        succeeded=job.counts[State.SUCCEEDED],
        failed=job.counts[State.FAILED],
        scheduled=phase in ("Running", "Completed") and bool(job.tasks),
        waiting="" if in_grace else _why_group_waits(cache, job, group),
    )


def _why_group_waits(cache: Cache, job: JobRecord, group: PodGroup) -> str:
    """The message of the group's `Unschedulable` condition, or nothing."""
    reason = job_reason(cache, job) if job.phase != "Running" or job.state.evicted else None
    if reason:
        message = describe(reason, group.namespace)
    elif job.phase == "Unknown":
        failed = f", and {count} failed" if (count := job.counts[State.FAILED]) else ""
        message = f"the gang has only {job.members} of the {job.min_member} pods it needs{failed}"
    else:
        return ""
    if evicted := job.state.evicted:
        message = f"{describe_eviction(evicted.action, evicted.for_queue)}; {message}"
    if job.tasks and job.phase in ("Inqueue", "Unknown"):
        missing = max(job.min_member - job.ready_count + job.counts[State.HELD], 1)
        message = f"{missing}/{max(len(job.tasks), missing)} tasks in gang unschedulable: {message}"
    return message


def _pod_statuses(cache: Cache, job: JobRecord, shown: _Shown) -> Iterator[PodStatus]:
    job_state = (job.state.reason, job.state.nomination, job.state.protected_until)
    tasks = job.pending
    if job.counts[State.HELD]:
        tasks = {uid: task for uid, task in job.tasks.items() if task.state in (State.PENDING, State.HELD)}
    elif not (tasks and (job.state.reason or job.pod_specific or shown.pods)):
        shown.pods.clear()
        return
    for uid in shown.pods.keys() - tasks.keys():
        del shown.pods[uid]
    alike = job_state == shown.job_state and not job.pod_specific and not job.counts[State.HELD]
    shown.job_state = job_state
    nominated = (
        {placement.pod_uid: placement.node for placement in job.state.nomination.placements}
        if job.state.nomination
        else {}
    )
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
            message = f"Reverted the {reverted(command.cause)} of pod {command.pod} {describe_revert(command)}"
            subjects = [(Pod.kind, command.pod, command.uid), *((PVC.kind, c.key, c.uid) for c in command.claims)]
            told += (
                Notice(kind=kind, key=key, uid=uid, reason="VolumeBindReverted", message=message, warning=True)
                for kind, key, uid in subjects
            )
        elif isinstance(command, Evict):
            message = f"Pod is {describe_eviction(command.action, command.for_queue)} ({describe_rule(command)})"
            told.append(
                Notice(kind=Pod.kind, key=command.pod, uid=command.uid, reason="Evict", message=message, warning=True)
            )
            task = cache.tasks.get(command.uid)
            group = cache.of(PodGroup).get(task.job) if task else None
            if group and group.uid not in groups:
                groups.add(group.uid)
                told.append(Notice(kind=PodGroup.kind, key=group.key, uid=group.uid, reason="Evict", message=message))
    return told
