"""What becomes of each field that holds text. A field that is not listed here stops the export."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from ...events.base import Object, Owner
from ...events.batch import Group, HyperNode, Member, NodeGroups, Queue, SubGroupPolicy, Topology
from ...events.cluster import Budget, Namespace, Node, PriorityClass, Quota
from ...events.commands import Admit, Bind, BindVolumes, Evict, RevertVolumes, VolumeChoice
from ...events.events import Announced, Answered, Decided, Deleted, Listed, SetAside
from ...events.marks import Eviction, KeptRoom, Marks, Seat
from ...events.memory import Memory, Setback
from ...events.pods import HostPort, InlineVolume, Pod, PodClaim, PodTerm, Shape, Spread
from ...events.policy import Flags, PluginConfig, Policy
from ...events.reasons import NodeCount, Reason, Shortfall
from ...events.selectors import Requirement, Taint, Toleration
from ...events.storage import Attachment, Claim, ClaimRef, CSIDriver, CSINode, StorageCapacity, StorageClass, Volume
from ...events.wording import REVERT_CAUSES
from .annotations import rewrite_annotations, rewrite_arguments
from .names import Names

Rule: TypeAlias = Callable[[Names, Any, Any], Any]
"""From the names, a field's value and the struct that has it, to the new value."""

REMOVED = "(removed)"


def _as(sort: str) -> Rule:
    """A name, or each of several, of the sort that this member of `Names` replaces."""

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


def _pod_images(names: Names, images: tuple[str, ...], _: object) -> tuple[str, ...]:
    return tuple(names.image(each if each.rfind(":") > each.rfind("/") else f"{each}:latest") for each in images)


_SORT_OF_NAME = {
    Namespace.kind: "namespace",
    PriorityClass.kind: "priority",
    Node.kind: "node",
    CSINode.kind: "node",
    HyperNode.kind: "hypernode",
    Queue.kind: "queue",
    CSIDriver.kind: "driver",
}


def _name_by_kind(names: Names, name: str, struct: Object | Deleted | SetAside) -> Any:
    if isinstance(struct, Group):
        names.note_group(struct)
    usual = "name" if isinstance(struct, Object) else "object_key"
    return getattr(names, _SORT_OF_NAME.get(struct.kind, usual))(name)


_UID, _NAME, _KEY, _NODE, _QUEUE = map(_as, ("uid", "name", "object_key", "node", "queue"))
_DRIVER, _WORD, _OTHER, _LABEL_KEY = map(_as, ("driver", "word", "other", "key"))
_AMOUNTS = _keyed_by("resource")

_OBJECT = {"name": _name_by_kind, "uid": _UID, "namespace": _as("namespace")}
_MENTION = {"kind": _ours, "key": _name_by_kind, "uid": _UID}
_ON_NODE = {"uid": _UID, "pod": _KEY, "node": _NODE}
_DISK = {"driver": _DRIVER, "handle": _OTHER, "in_tree_plugin": _DRIVER}
_STORAGE = {"storage_class": _NAME, "attributes_class": _NAME}
_STORAGE |= dict.fromkeys(("access_modes", "volume_mode", "phase"), _WORD)

RULES: dict[type, dict[str, Rule]] = {
    Owner: {"kind": _as("owner_kind"), "name": lambda names, _, owner: names.owner(owner), "uid": _UID},
    Requirement: {"key": _LABEL_KEY, "values": _values},
    Taint: {"key": _LABEL_KEY, "effect": _WORD, "value": _value},
    Toleration: {"key": _LABEL_KEY, "operator": _WORD, "effect": _WORD, "value": _value},
    Namespace: _OBJECT | {"labels": _labels},
    PriorityClass: _OBJECT,
    Node: _OBJECT
    | {"allocatable": _AMOUNTS, "labels": _labels, "annotations": _annotations, "images": _keyed_by("image")},
    Budget: _OBJECT | {"min_available": _bound, "max_unavailable": _bound, "disrupted": _NAME},
    Quota: _OBJECT | {"hard": _AMOUNTS, "used": _AMOUNTS},
    Queue: _OBJECT
    | dict.fromkeys(("capability", "deserved", "guarantee"), _AMOUNTS)
    | {"parent": _QUEUE, "state": _WORD, "annotations": _annotations},
    NodeGroups: {"required": _values, "preferred": _values},
    Group: _OBJECT
    | {
        "queue": _QUEUE,
        "priority_class": _as("priority"),
        "min_roles": _keyed_by("role"),
        "min_resources": _AMOUNTS,
        "annotations": _annotations,
    },
    Topology: {"highest_tier_name": _OTHER},
    SubGroupPolicy: {"name": _as("role"), "label_keys": _LABEL_KEY},
    HyperNode: _OBJECT | {"tier_name": _OTHER},
    Member: {
        "name": lambda names, name, member: (names.node if member.is_node else names.hypernode)(name),
        "pattern": _as("node_pattern"),
    },
    Pod: _OBJECT
    | {
        "labels": _labels,
        "annotations": _annotations,
        "group": _NAME,
        "role": _as("role"),
        "gates": _OTHER,
        "node": _NODE,
    },
    Shape: dict.fromkeys(("requests", "implied", "limits"), _AMOUNTS)
    | {
        "scheduler": _as("scheduler"),
        "priority_class": _as("priority"),
        "node_selector": _labels,
        "images": _pod_images,
        "unsupported": _ours,
    },
    PodTerm: {"topology_key": _LABEL_KEY, "namespaces": _as("namespace")},
    Spread: {"topology_key": _LABEL_KEY},
    HostPort: {"protocol": _WORD, "ip": _WORD},
    InlineVolume: _DISK,
    PodClaim: {"name": _NAME},
    Claim: _OBJECT | _STORAGE | {"volume": _NAME, "selected_node": _NODE},
    ClaimRef: {"key": _KEY, "uid": _UID},
    Volume: _OBJECT | _STORAGE | _DISK | {"labels": _labels},
    StorageClass: _OBJECT | {"provisioner": _DRIVER, "driver": _DRIVER},
    CSINode: _OBJECT | {"limits": _keyed_by("driver")},
    CSIDriver: _OBJECT,
    StorageCapacity: _OBJECT | {"storage_class": _NAME},
    Attachment: _OBJECT | {"driver": _DRIVER, "node": _NODE, "volume": _NAME},
    Admit: {"uid": _UID, "job": _KEY},
    Bind: _ON_NODE | {"annotations": _annotations},
    BindVolumes: _ON_NODE | {"unit": _UID, "annotations": _annotations},
    VolumeChoice: {"volume": _NAME, "volume_uid": _UID},
    RevertVolumes: _ON_NODE,
    Evict: _ON_NODE | {"action": _ours, "rule": _ours, "for_job": _KEY, "for_queue": _QUEUE},
    Marks: {"job": _KEY},
    Seat: {"pod_uid": _UID, "node": _NODE, "requests": _AMOUNTS},
    KeptRoom: {"victims": _UID},
    Eviction: {"action": _ours, "for_queue": _QUEUE},
    Reason: {"queue": _QUEUE, "subject": _message, "detail": _message, "holder": _KEY},
    Shortfall: {"resource": _as("resource")},
    NodeCount: {"why": _message},
    Setback: {"uid": _UID, "detail": _message, "nodes": _NODE},
    Memory: {"admitted": _keyed_by("object_key"), "skipped": _KEY, "unlisted": _ours},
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
    SetAside: _MENTION | {"cause": _message},
    Listed: {"kind": _ours},
    Decided: {"engine": _ours},
    Answered: {"type": _ours, "uid": _UID, "detail": _message},
    Announced: {"writer": _OTHER, "cause": _message},
}
