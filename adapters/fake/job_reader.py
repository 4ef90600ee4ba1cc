"""Reads a Volcano Job, with the defaults that Volcano's webhook and controller give it."""

from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, to_builtins
from msgspec.structs import replace

from ...events.annotations import COOLDOWN, PREEMPTABLE, REVOCABLE_ZONE, ROLE
from ...events.batch import PodGroup
from ...events.pods import Pod, PodClaim
from ...events.resources import Resources
from ...events.storage import PVC
from ...events.time import SECOND, Millis, parse_duration
from ...events.workload import USUAL, Job, Rule, Task
from ..manifests import Document, find, lenient, parts
from ..manifests.wire.batch import NetworkTopology
from ..manifests.wire.common import ApiObject, Count, Int32, Wire
from .annotations import OF_PODS, Annotations
from .objects import ObjectReader, read_wire
from .tasks import JOB_NAME, PARTITION

MOST_PODS_OF_A_JOB = 100_000

_Event: TypeAlias = Literal[
    "*",
    "PodFailed",
    "PodEvicted",
    "PodPending",
    "PodRunning",
    "TaskCompleted",
    "TaskFailed",
    "Unknown",
    "OutOfSync",
    "CommandIssued",
    "JobUpdated",
]
_Action: TypeAlias = Literal[
    "AbortJob",
    "CompleteJob",
    "TerminateJob",
    "RestartJob",
    "RestartTask",
    "RestartPartition",
    "RestartPod",
    "ResumeJob",
    "SyncJob",
    "EnqueueJob",
]
_OUTCOMES = {
    "Completing": "Completed",
    "Aborting": "Aborted",
    "Terminating": "Terminated",
    **{outcome: outcome for outcome in ("Completed", "Aborted", "Terminated", "Failed")},
}


class _Policy(Wire, frozen=True):
    action: _Action = "SyncJob"
    event: _Event | None = None
    events: tuple[_Event, ...] = ()
    exit_code: Int32 | None = None
    timeout: Annotated[str, Meta(extra={"parse": parse_duration})] | None = None


class _Partitions(Wire, frozen=True):
    partition_size: Count
    min_partitions: Count = 0
    network_topology: NetworkTopology | None = None


class _DependsOn(Wire, frozen=True):
    name: tuple[str, ...] = ()
    iteration: Literal["any", "all"] = "all"


class _Template(Wire, frozen=True):
    """Read as a pod, later."""


class _Task(Wire, frozen=True):
    template: _Template = _Template()
    name: str = ""
    replicas: Count = 0
    min_available: Count | None = None
    policies: tuple[_Policy, ...] = ()
    depends_on: _DependsOn = _DependsOn()
    partition_policy: _Partitions | None = None


class _Volume(Wire, frozen=True):
    volume_claim_name: str = ""


class _Spec(Wire, frozen=True):
    tasks: tuple[_Task, ...] = ()
    queue: str = "default"
    scheduler_name: str = "volcano"
    priority_class_name: str = ""
    min_available: Count = 0
    min_success: Count | None = None
    max_retry: Count = 0
    ttl_seconds_after_finished: Count | None = None
    policies: tuple[_Policy, ...] = ()
    volumes: tuple[_Volume, ...] = ()
    network_topology: NetworkTopology | None = None


class _State(Wire, frozen=True):
    phase: str = ""


class _Status(Wire, frozen=True):
    state: _State = _State()
    retry_count: Count = 0


class _Job(ApiObject, frozen=True):
    spec: _Spec
    status: _Status = _Status()


def read_job(document: Document, at: Millis, reader: ObjectReader) -> Job:
    job = read_wire(_Job, document)
    spec = job.spec
    for stray, meant in lenient.near_misses(_Job, document.body):
        reader.warn(document, f"unknown key {stray[-1]}; did you mean {meant}?", *stray)
    if (pods := sum(task.replicas for task in spec.tasks)) > MOST_PODS_OF_A_JOB:
        largest = max(range(len(spec.tasks)), key=lambda index: spec.tasks[index].replicas)
        cause = f"{pods:,} replicas are more than the limit of {MOST_PODS_OF_A_JOB:,} for one Job"
        raise document.error(cause, "spec", "tasks", largest, "replicas")
    if not pods:
        reader.warn(document, "this Job has no pods: a task's replicas are 0 unless given", "spec", "tasks")
    reader.note_priority_use(spec.priority_class_name, at, document)
    tasks = tuple(_read_task(document, job, index, at, reader) for index in range(len(spec.tasks)))
    tasks = _one_of_each_name(document, tasks, reader)
    time_to_live = spec.ttl_seconds_after_finished
    return Job(
        group=_group(document, job, tasks, reader),
        tasks=tasks,
        rules=_rules(spec.policies),
        claims=tuple(_claims(document, job, reader)),
        max_retry=spec.max_retry or 3,
        min_success=spec.min_success,
        time_to_live=None if time_to_live is None else time_to_live * SECOND,
        retries=job.status.retry_count,
        outcome=_OUTCOMES.get(job.status.state.phase, ""),
    )


def _name_of(task: _Task, index: int) -> str:
    return task.name or f"default{index}"


def _read_task(document: Document, job: _Job, index: int, at: Millis, reader: ObjectReader) -> Task:
    task, path = job.spec.tasks[index], ("spec", "tasks", index, "template")
    name = _name_of(task, index)
    annotations = Annotations(document, *path)
    annotations.warn_of_strays(OF_PODS, reader.warn)
    behaviour = annotations.behaviour(Annotations(document).behaviour(USUAL))
    manifest = _pod_manifest(find(document.body, *path) or {}, job, name)
    pod, behaviour = reader.read_pod(document, manifest, at, behaviour, *path)
    named = tuple(PodClaim(each.volume_claim_name) for each in job.spec.volumes if each.volume_claim_name)
    size = task.partition_policy.partition_size if task.partition_policy else 0
    by_partitions = size * task.partition_policy.min_partitions if task.partition_policy else 0
    return Task(
        name=name,
        template=replace(pod, claims=tuple(dict.fromkeys(pod.claims + named))),
        replicas=task.replicas,
        min_available=(by_partitions or task.replicas) if task.min_available is None else task.min_available,
        counted=_written_requests(document, manifest, reader, *path),
        behaviour=behaviour,
        partition_size=size,
        depends_on=task.depends_on.name,
        depends_on_any=task.depends_on.iteration == "any",
        rules=_rules(task.policies),
    )


def _written_requests(
    document: Document, manifest: dict[str, Any], reader: ObjectReader, *path: str | int
) -> Resources | None:
    """Volcano adds up templates, in which no API server has yet made limits into requests or added an overhead.

    The result is None where neither would make a difference.
    """
    spec = manifest["spec"]
    containers = {key: spec.get(key) or () for key in ("containers", "initContainers")}
    holders = (spec, *chain.from_iterable(containers.values()))
    if "runtimeClassName" not in spec and not any(map(_has_limit_without_request, holders)):
        return None
    bare = _without_limits(spec) | {
        key: [_without_limits(one) for one in each if one] for key, each in containers.items()
    }
    pod: Pod = reader.slim(Pod.kind, document, manifest | {"spec": bare}, *path)
    return pod.shape.requests


def _has_limit_without_request(holder: object) -> bool:
    limits = find(holder, "resources", "limits") or ()
    return any(find(holder, "resources", "requests", name) is None for name in limits)


def _without_limits(holder: dict[str, Any]) -> dict[str, Any]:
    return holder | {"resources": {"requests": find(holder, "resources", "requests") or {}}}


def _pod_manifest(template: dict[str, Any], job: _Job, task: str) -> dict[str, Any]:
    metadata, spec = job.metadata, job.spec
    namespace = metadata.namespace or parts.DEFAULT_NAMESPACE
    labels = {
        JOB_NAME: metadata.name,
        ROLE: task,
        "volcano.sh/job-namespace": namespace,
        "volcano.sh/queue-name": spec.queue,
    }
    inherited = {"schedulerName": spec.scheduler_name, "priorityClassName": spec.priority_class_name}
    own = {
        "name": task,
        "namespace": namespace,
        "labels": overlaid(find(template, "metadata", "labels"), labels | _markers(metadata.labels)),
        "annotations": overlaid(find(template, "metadata", "annotations"), _markers(metadata.annotations)),
    }
    unset = {key: value for key, value in inherited.items() if not find(template, "spec", key)}
    return {"metadata": own, "spec": overlaid(template.get("spec"), unset)}


def _markers(annotations: dict[str, str]) -> dict[str, str]:
    return {key: annotations[key] for key in (PREEMPTABLE, COOLDOWN, REVOCABLE_ZONE) if key in annotations}


def overlaid(written: object, added: dict[str, str]) -> object:
    """Add entries to a mapping. Any other value is left as it is, for the pod's reader to report."""
    return added if written is None else written | added if isinstance(written, dict) else written


def _one_of_each_name(document: Document, tasks: tuple[Task, ...], reader: ObjectReader) -> tuple[Task, ...]:
    seen: dict[str, Task] = {}
    for index, task in enumerate(tasks):
        if task.name in seen:
            message = f"two tasks are named {task.name}, so only the later one is played"
            reader.warn(document, message, "spec", "tasks", index, "name")
        seen[task.name] = task
    for index, task in enumerate(tasks):
        for name in task.depends_on:
            if name not in seen:
                reader.warn(document, f"there is no task {name} to wait for", "spec", "tasks", index, "dependsOn")
    return tuple(seen.values())


def _group(document: Document, job: _Job, tasks: tuple[Task, ...], reader: ObjectReader) -> PodGroup:
    written = {_name_of(task, index): task for index, task in enumerate(job.spec.tasks)}
    partitioned = [
        {
            "name": task.name,
            "subGroupSize": policy.partition_size,
            "minSubGroups": policy.min_partitions,
            "labelSelector": {"matchLabels": {ROLE: task.name}},
            "matchLabelKeys": [PARTITION],
            "networkTopology": to_builtins(policy.network_topology),
        }
        for task in tasks
        if (policy := written[task.name].partition_policy)
    ]
    spec = {
        "queue": job.spec.queue,
        "priorityClassName": job.spec.priority_class_name,
        "minMember": job.spec.min_available or sum(task.min_available for task in tasks),
        "minTaskMember": {task.name: task.min_available for task in tasks},
        "networkTopology": to_builtins(job.spec.network_topology),
        "subGroupPolicy": partitioned,
    }
    group: PodGroup = reader.slim(PodGroup.kind, document, {"metadata": document.body["metadata"], "spec": spec})
    return group


def _rules(policies: tuple[_Policy, ...]) -> tuple[Rule, ...]:
    return tuple(
        Rule(
            action=policy.action,
            events=(*policy.events, policy.event) if policy.event else policy.events,
            exit_code=policy.exit_code,
            timeout=parse_duration(policy.timeout) if policy.timeout else None,
        )
        for policy in policies
    )


def _claims(document: Document, job: _Job, reader: ObjectReader) -> Iterator[PVC]:
    for index, volume in enumerate(job.spec.volumes):
        path = ("spec", "volumes", index, "volumeClaim")
        if not volume.volume_claim_name and (spec := find(document.body, *path)):
            metadata = {"name": f"pvc-{index}", "namespace": job.metadata.namespace}
            yield reader.read_claim(document, {"metadata": metadata, "spec": spec}, *path)
