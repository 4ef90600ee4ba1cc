"""Reads a batch/v1 Job, a Deployment, a ReplicaSet or a StatefulSet, with the API server's defaults."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec.structs import replace

from ...events.annotations import KEPT
from ...events.batch import PodGroup, Topology
from ...events.storage import PVC
from ...events.time import SECOND, Millis
from ...events.workload import USUAL, Completion, PodSet, PodSetKind
from ..manifests import Document, as_int, as_text, find, parts
from ..manifests.wire.common import ApiObject, Count, Int64, Wire
from .annotations import OF_BATCH_JOBS, OF_SERVICES, Annotations
from .job_reader import MOST_PODS_OF_A_JOB, overlaid
from .objects import MIN_MEMBER, QUEUE_NAME, ObjectReader, read_wire
from .pod_sets import job_labels

API_GROUPS = {"Job": "batch", "Deployment": "apps", "ReplicaSet": "apps", "StatefulSet": "apps"}

_TOPOLOGY_MODE = "volcano.sh/network-topology-mode"
_HIGHEST_TIER = "volcano.sh/network-topology-highest-tier"
_TEMPLATE = ("spec", "template")


class _Manifest(Wire, frozen=True):
    """An embedded pod or claim, which its own reader takes later."""


class _Spec(Wire, frozen=True):
    template: _Manifest
    replicas: Count = 1
    pod_management_policy: Literal["OrderedReady", "Parallel"] = "OrderedReady"
    volume_claim_templates: tuple[ApiObject, ...] = ()
    parallelism: Count = 1
    completions: Count | None = None
    completion_mode: Literal["NonIndexed", "Indexed"] = "NonIndexed"
    backoff_limit: Count = 6
    active_deadline_seconds: Int64 | None = None
    ttl_seconds_after_finished: Count | None = None
    suspend: bool = False


class _Controller(ApiObject, frozen=True):
    spec: _Spec


def has_finished(body: dict[str, Any]) -> bool:
    """Return whether this is a dump of a Job that is over."""
    conditions = find(body, "status", "conditions")
    return isinstance(conditions, list) and any(
        find(each, "type") in ("Complete", "Failed") and str(find(each, "status")) == "True" for each in conditions
    )


def read_pod_set(kind: PodSetKind, document: Document, at: Millis, reader: ObjectReader) -> PodSet:
    """Read one controller of that kind, which is applied at `at`. Raises BadInput."""
    controller = read_wire(_Controller, document)
    spec, identity = controller.spec, parts.identity(controller.metadata, namespaced=True)
    is_job = kind == "Job"
    field, replicas = ("parallelism", spec.parallelism) if is_job else ("replicas", spec.replicas)
    if replicas > MOST_PODS_OF_A_JOB:
        cause = f"{replicas:,} pods are more than the limit of {MOST_PODS_OF_A_JOB:,} for one {kind}"
        raise document.error(cause, "spec", field)

    own, of_template = Annotations(document), Annotations(document, *_TEMPLATE)
    of_template.warn_of_strays(OF_BATCH_JOBS if is_job else OF_SERVICES, reader.warn)
    behaviour = of_template.behaviour(own.behaviour(USUAL))
    template = find(document.body, *_TEMPLATE)
    labels = overlaid(find(template, "metadata", "labels"), job_labels(identity["name"]) if is_job else {})
    metadata = {"name": identity["name"], "namespace": identity["namespace"], "labels": labels}
    manifest = {
        "metadata": metadata | {"annotations": find(template, "metadata", "annotations")},
        "spec": find(template, "spec"),
    }
    pod, behaviour = reader.read_pod(document, manifest, at, behaviour, *_TEMPLATE)
    if not find(template, "spec", "schedulerName") and not pod.node:
        message = f"this {kind}'s pods have no schedulerName, so Tephra leaves them to another scheduler"
        reader.warn(document, message, *_TEMPLATE, "spec")

    # Volcano's PodGroup controller takes the minimum from the owner, and the queue and the topology from the pod.
    inherited = {key: value for key, value in controller.metadata.annotations.items() if key.startswith("volcano.sh/")}
    marked = inherited | pod.labels | pod.annotations
    group = PodGroup(
        **identity,
        queue=of_template.read(QUEUE_NAME, as_text) or USUAL.queue,
        min_member=max(own.read(MIN_MEMBER, as_int) or 1, 1),
        topology=_topology(of_template),
        annotations={key: value for key, value in marked.items() if key in KEPT["group"]},
    )
    return PodSet(
        kind=kind,
        group=group,
        template=pod,
        replicas=0 if is_job and spec.suspend else replicas,
        behaviour=behaviour if is_job else replace(behaviour, runtime=None),
        completion=_completion(spec) if is_job else None,
        ordered=kind == "StatefulSet" and spec.pod_management_policy == "OrderedReady",
        claims=tuple(_claims(document, spec, group.namespace, reader)) if kind == "StatefulSet" else (),
    )


def _topology(annotations: Annotations) -> Topology | None:
    mode, tier = annotations.read(_TOPOLOGY_MODE, str.lower), annotations.read(_HIGHEST_TIER, as_int)
    return None if mode is None and tier is None else Topology(mode != "soft", tier)


def _completion(spec: _Spec) -> Completion:
    deadline, time_to_live = spec.active_deadline_seconds, spec.ttl_seconds_after_finished
    return Completion(
        successes=spec.completions,
        indexed=spec.completion_mode == "Indexed",
        backoff_limit=spec.backoff_limit,
        deadline=None if deadline is None else deadline * SECOND,
        time_to_live=None if time_to_live is None else time_to_live * SECOND,
    )


def _claims(document: Document, spec: _Spec, namespace: str, reader: ObjectReader) -> Iterator[PVC]:
    for index, template in enumerate(spec.volume_claim_templates):
        path = ("spec", "volumeClaimTemplates", index)
        metadata = {"name": template.metadata.name, "namespace": namespace}
        yield reader.read_claim(document, {"metadata": metadata, "spec": find(document.body, *path, "spec")}, *path)
