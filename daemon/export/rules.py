"""What becomes of each field that holds text. A field that is not listed here stops the export."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from ...adapters.manifests import API_KINDS, ApiKind
from ...events.annotations import QUEUE_GATE
from ...events.base import Object, Owner
from ...events.batch import Member, NodeGroups, PodGroup, SubGroupPolicy, Topology
from ...events.cards import CardResources, Geometry, MigModels
from ...events.commands import (
    Admit,
    Bind,
    BindVolumes,
    Evict,
    ReleaseClaim,
    ReserveClaim,
    RevertVolumes,
    Ungate,
    VolumeChoice,
)
from ...events.devices import (
    AllocatedDevice,
    Amount,
    Attribute,
    Capacity,
    Constraint,
    Consumer,
    Counter,
    Device,
    DeviceRequest,
    DeviceStatus,
    PodResourceClaim,
    Reach,
)
from ...events.events import Announced, Answered, Decided, Deleted, FoundUnreadable, Listed
from ...events.job_state import Eviction, JobState, Nomination, Placement, Reservation
from ...events.memory import Average, Backoff, JobProfile, Memory, MovedPods, OpenRun, PastEvictions, Recovery, Spending
from ...events.objects import KINDS
from ...events.pods import HostPort, InlineVolume, PodClaim, PodTerm, Shape, Spread
from ...events.policy import Flags, PluginConfig, Policy, Switches
from ...events.reasons import NodeCount, Reason, Shortfall
from ...events.selectors import Requirement, Taint, Toleration
from ...events.storage import ClaimRef
from ...events.wording import REVERT_CAUSES
from .annotations import rewrite_annotations, rewrite_arguments
from .names import Names

Rule: TypeAlias = Callable[[Names, Any, Any], Any]
"""From the names, a field's value and the struct that has it, to the new value."""

REMOVED = "(removed)"


def _as(sort: str) -> Rule:
    """Return a name, or each of several, of the sort that this member of `Names` replaces."""

    def rule(names: Names, value: str | tuple[str, ...], _: object) -> str | tuple[str, ...]:
        alias = getattr(names, sort)
        return alias(value) if isinstance(value, str) else tuple(map(alias, value))

    return rule


def _keyed_by(sort: str) -> Rule:
    return lambda names, values, _: {getattr(names, sort)(key): value for key, value in values.items()}


def _ours(_names: Names, value: Any, _struct: object) -> Any:
    """Tephra's own vocabulary, which no user writes."""
    return value


def _message(_names: Names, text: str, _struct: object) -> str:
    return text if text in REVERT_CAUSES else REMOVED


def _labels(names: Names, labels: dict[str, str], _: object) -> dict[str, str]:
    return names.labels(labels)


def _annotations(names: Names, annotations: dict[str, str], _: object) -> dict[str, str]:
    return rewrite_annotations(names, annotations)


def _values(names: Names, values: tuple[str, ...], struct: object) -> tuple[str, ...]:
    return tuple(names.value(getattr(struct, "key", ""), value) for value in values)


def _value(names: Names, value: str, struct: Taint | Toleration) -> str:
    return names.value(struct.key, value)


def _bound(names: Names, bound: int | str, _: object) -> int | str:
    return bound if isinstance(bound, int) or re.fullmatch("[0-9]+%?", bound) else names.other(bound)


def _attribute_value(names: Names, value: int | bool | str, _: object) -> int | bool | str:
    """Equal values stay equal, which is all that constraints ask."""
    return value if isinstance(value, bool) else names.other(repr(value))


def _served_by(names: Names, classes: dict[str, str], _: object) -> dict[str, str]:
    return {names.resource(resource): names.device_class(name) for resource, name in classes.items()}


def _pod_images(names: Names, images: tuple[str, ...], _: object) -> tuple[str, ...]:
    return tuple(names.image(each if each.rfind(":") > each.rfind("/") else f"{each}:latest") for each in images)


def _name_by_kind(names: Names, name: str, struct: Object | Deleted | FoundUnreadable) -> Any:
    if isinstance(struct, PodGroup):
        names.note_group(struct)
    usual = "name" if isinstance(struct, Object) else "object_key"
    return getattr(names, API_KINDS[struct.kind].texts.get("name", usual))(name)


_UID, _NAME, _KEY, _NODE, _QUEUE = map(_as, ("uid", "name", "object_key", "node", "queue"))
_DRIVER, _WORD, _OTHER, _LABEL_KEY = map(_as, ("driver", "word", "other", "key"))
_AMOUNTS = _keyed_by("resource")

_OBJECT = {"name": _name_by_kind, "uid": _UID, "namespace": _as("namespace")}
_MENTION = {"kind": _ours, "key": _name_by_kind, "uid": _UID}
_ON_NODE = {"uid": _UID, "pod": _KEY, "node": _NODE}
_ON_CLAIM = {"uid": _UID, "namespace": _as("namespace"), "claim": _NAME, "node": _NODE}
_DISK = {"driver": _DRIVER, "handle": _OTHER, "in_tree_plugin": _DRIVER}
_DEVICE = {"driver": _DRIVER, "pool": _OTHER, "device": _OTHER, "conditions": _OTHER}

_COMPOUND_TEXTS: dict[str, Rule] = {
    "amounts": _AMOUNTS,
    "annotations": _annotations,
    "bound": _bound,
    "by_driver": _keyed_by("driver"),
    "by_role": _keyed_by("role"),
    "gates": lambda names, gates, _: tuple(gate if gate == QUEUE_GATE else names.other(gate) for gate in gates),
    "images": _keyed_by("image"),
    "labels": _labels,
    "ours": _ours,
}
"""The sorts of text that a kind's description may name, beside the members of `Names`."""


def _described(api: ApiKind) -> dict[str, Rule]:
    return {field: _COMPOUND_TEXTS.get(sort) or _as(sort) for field, sort in api.texts.items()} | _OBJECT


RULES: dict[type, dict[str, Rule]] = {
    **{cls: _described(API_KINDS[kind]) for kind, cls in KINDS.items()},
    Owner: {"kind": _as("owner_kind"), "name": lambda names, _, owner: names.owner(owner), "uid": _UID},
    Requirement: {"key": _LABEL_KEY, "values": _values},
    Taint: {"key": _LABEL_KEY, "effect": _WORD, "value": _value},
    Toleration: {"key": _LABEL_KEY, "operator": _WORD, "effect": _WORD, "value": _value},
    NodeGroups: {"required": _values, "preferred": _values},
    Topology: {"highest_tier_name": _OTHER},
    SubGroupPolicy: {"name": _as("role"), "label_keys": _LABEL_KEY},
    Member: {
        "name": lambda names, name, member: (names.node if member.is_node else names.hypernode)(name),
        "pattern": _as("node_pattern"),
    },
    Shape: dict.fromkeys(("requests", "implied", "limits"), _AMOUNTS)
    | {
        "scheduler": _as("scheduler"),
        "priority_class": _as("priority"),
        "node_selector": _labels,
        "images": _pod_images,
        "container_limits": lambda names, limits, _: tuple(_AMOUNTS(names, each, None) for each in limits),
        "node_features": _ours,
        "devices": _ours,
        "unsupported": _ours,
    },
    CardResources: dict.fromkeys(CardResources.__struct_fields__, _as("resource")),
    MigModels: {"models": lambda names, models, _: tuple(names.card_type(each.upper()) for each in models)},
    Geometry: {"group": _OTHER},
    PodTerm: {"topology_key": _LABEL_KEY, "namespaces": _as("namespace")},
    Spread: {"topology_key": _LABEL_KEY},
    HostPort: {"protocol": _WORD, "ip": _WORD},
    InlineVolume: _DISK,
    PodClaim: {"name": _NAME},
    ClaimRef: {"key": _KEY, "uid": _UID},
    PodResourceClaim: {"name": _OTHER, "claim": _NAME, "template": _NAME},
    Reach: {"node": _NODE},
    Device: {"name": _OTHER, "conditions": _OTHER, "failure_conditions": _OTHER},
    Attribute: {"name": _as("attribute"), "value": _attribute_value},
    Capacity: {"name": _as("attribute")},
    Amount: {"name": _as("attribute")},
    Counter: {"counter_set": _OTHER, "name": _OTHER},
    DeviceRequest: {"name": _as("request"), "device_class": _as("device_class"), "selectors": _as("device_selector")},
    Constraint: {"attribute": _as("attribute"), "requests": _as("request")},
    AllocatedDevice: _DEVICE | {"request": _as("request"), "failure_conditions": _OTHER},
    DeviceStatus: _DEVICE,
    Consumer: {"name": _NAME, "uid": _UID, "resource": _as("resource")},
    Admit: {"uid": _UID, "job": _KEY},
    Ungate: {"uid": _UID, "pod": _KEY},
    Bind: _ON_NODE | {"annotations": _annotations},
    BindVolumes: _ON_NODE | {"unit": _UID, "annotations": _annotations},
    VolumeChoice: {"volume": _NAME, "volume_uid": _UID},
    RevertVolumes: _ON_NODE,
    ReserveClaim: _ON_CLAIM | {"extended": _served_by},
    ReleaseClaim: _ON_CLAIM,
    Evict: _ON_NODE | {"action": _ours, "rule": _ours, "for_job": _KEY, "for_queue": _QUEUE, "to_node": _NODE},
    JobState: {"job": _KEY, "pauses": _ours},
    Placement: {"pod_uid": _UID, "node": _NODE, "requests": _AMOUNTS},
    Nomination: {"victims": _UID},
    Eviction: {"action": _ours, "for_queue": _QUEUE},
    Reason: {"queue": _QUEUE, "subject": _message, "detail": _message, "holder": _KEY},
    Shortfall: {"resource": _as("resource")},
    NodeCount: {"why": _message},
    Backoff: {"uid": _UID, "detail": _message, "nodes": _NODE},
    JobProfile: {
        "namespace": _as("namespace"),
        "family": _OTHER,
        "images": lambda names, images, _: tuple(sorted(map(names.image, images))),
        "resources": lambda names, pairs, _: tuple(sorted((names.resource(name), n) for name, n in pairs)),
    },
    Reservation: {"overran": _KEY},
    OpenRun: {"job": _KEY},
    Recovery: {"job": _KEY, "priority_class": _as("priority"), "queue": _QUEUE, "node": _NODE},
    Average: {"queue": _QUEUE, "namespace": _as("namespace"), "amounts": _AMOUNTS},
    Spending: {"queue": _QUEUE, "spent": _AMOUNTS},
    Switches: {"resource_flavors": lambda names, flavors, _: names.flavors(flavors)},
    PastEvictions: {"job": _KEY, "workload": _UID},
    MovedPods: {"job": _KEY, "queue": _QUEUE},
    Memory: {
        "admitted": _keyed_by("object_key"),
        "broken_since": _keyed_by("object_key"),
        "finishing": _KEY,
        "skipped": _KEY,
        "reviewed": _KEY,
        "unlisted": _ours,
        "projections": lambda *_: {},
    },
    Policy: {
        "actions": _ours,
        "action_arguments": lambda names, given, _: {
            action: rewrite_arguments(names, action, arguments) for action, arguments in given.items()
        },
    },
    PluginConfig: {
        "name": _ours,
        "switches": _ours,
        "arguments": lambda names, arguments, plugin: rewrite_arguments(names, plugin.name, arguments),
    },
    Flags: {
        "scheduler_names": _as("scheduler"),
        "default_queue": _QUEUE,
        "node_selector": lambda names, pairs, _: tuple((names.key(k), names.value(k, v)) for k, v in pairs),
        "ignored_provisioners": _DRIVER,
    },
    Deleted: _MENTION,
    FoundUnreadable: _MENTION | {"cause": _message},
    Listed: {"kind": _ours},
    Decided: {"engine": _ours, "reviewed": _KEY},
    Answered: {"type": _ours, "uid": _UID, "detail": _message},
    Announced: {"writer": _OTHER, "cause": _message},
}
