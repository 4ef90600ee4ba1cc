"""Slims pods. This is the daemon's hot path."""

from ...events.annotations import GROUP_NAME, ROLE
from ...events.devices import PodResourceClaim
from ...events.pods import Pod, PodClaim
from ...events.time import Millis
from . import parts
from .disks import disk_of
from .shapes import shape_of
from .wire import pods as wire


def slim_pod(pod: wire.Pod) -> Pod:
    metadata, spec = pod.metadata, pod.spec
    return Pod(
        **parts.identity(metadata, namespaced=True),
        shape=shape_of(pod, tuple(filter(None, map(disk_of, spec.volumes)))),
        labels=parts.shared_mapping(metadata.labels),
        annotations=parts.kept_annotations("pod", metadata.annotations),
        group=parts.shared(metadata.annotations.get(GROUP_NAME, "")),
        role=parts.shared(metadata.annotations.get(ROLE) or metadata.labels.get(ROLE, "")),
        owner=parts.controller(metadata),
        claims=_claims(pod),
        gates=tuple(sorted([gate.name for gate in spec.scheduling_gates])),
        node=parts.shared(spec.node_name),
        phase=pod.status.phase,
        scheduled=_scheduled(pod.status) if spec.node_name else None,
        terminating=metadata.deletion_timestamp is not None,
        resource_claims=_resource_claims(pod) if spec.resource_claims else (),
        nominated_node="" if spec.node_name or GROUP_NAME in metadata.annotations else pod.status.nominated_node_name,
        extended_claim=pod.status.extended_resource_claim_status.resource_claim_name,
    )


def _resource_claims(pod: wire.Pod) -> tuple[PodResourceClaim, ...]:
    """An entry whose status names no claim needs none."""
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    entries = {}
    for each in pod.spec.resource_claims:
        name, template = parts.shared(each.name), parts.shared(each.resource_claim_template_name)
        if each.resource_claim_name or not template:
            entries[name] = PodResourceClaim(name, each.resource_claim_name)
        elif made.get(name) != "":
            entries[name] = PodResourceClaim(name, made.get(name, ""), template)
    return tuple(entries.values())


def _claims(pod: wire.Pod) -> tuple[PodClaim, ...]:
    claims = []
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            claims.append(PodClaim(volume.persistent_volume_claim.claim_name))
        elif volume.ephemeral:
            claims.append(PodClaim(f"{pod.metadata.name}-{volume.name}", ephemeral=True))
    return tuple(dict.fromkeys(claims))


def _scheduled(status: wire.PodStatus) -> Millis | None:
    for condition in status.conditions:
        if condition.type == "PodScheduled" and condition.status == "True" and condition.last_transition_time:
            return parts.instant(condition.last_transition_time)
    return parts.instant(status.start_time) if status.start_time else None
