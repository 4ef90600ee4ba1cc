"""What writes must know of the cluster beyond slim objects. The watches keep it, and none of it enters the log."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

import msgspec

from ...events.devices import DeviceClass, ResourceClaim
from ...events.objects import AnyObject
from ...events.pods import Pod
from .api import Api, Json, Refused, Retry

_WATCH_WAIT = 5
"""Seconds to wait for a newer version after a conflict. A webhook may answer 409 when there is none."""


class Observed(NamedTuple):
    """One version of one object. `object` is None if it could not be read."""

    key: str
    uid: str
    version: str
    raw: bytes
    object: AnyObject | None


class Mirror:
    """Is told of each object of one kind that a list or a watch shows or removes. The base class keeps nothing."""

    listed = False

    def saw(self, observed: Observed) -> None:
        pass

    def forget(self, uid: str) -> None:
        pass


def _precedes(version: str, other: str) -> bool:
    """Within one kind, resource versions are decimal numbers that only grow."""
    return (len(version), version) < (len(other), other)


@dataclass(slots=True)
class _Copy:
    version: str
    raw: bytes
    ahead_of_watch: bool = False
    outdated_until: float = 0


class ObjectMirror(Mirror):
    """Whole objects, for kinds that can be neither patched nor fetched but must be sent back entire."""

    def __init__(self) -> None:
        self.on_change: Callable[[str], None] = lambda uid: None
        """Called after an object has changed or gone."""
        self._copies: dict[str, _Copy] = {}

    def saw(self, observed: Observed) -> None:
        held = self._copies.get(observed.uid)
        if not (held and held.ahead_of_watch and _precedes(observed.version, held.version)):
            self._copies[observed.uid] = _Copy(observed.version, _compact(msgspec.json.decode(observed.raw)))
            self.on_change(observed.uid)

    def forget(self, uid: str) -> None:
        self._copies.pop(uid, None)
        self.on_change(uid)

    def __contains__(self, uid: str) -> bool:
        return uid in self._copies

    def latest(self, uid: str) -> Json | None:
        """Return a copy to edit, or None if the object is gone. Raises `Retry` while the watch is behind."""
        held = self._copies.get(uid)
        if not self.listed or (held and monotonic() < held.outdated_until):
            raise Retry("waiting for the watch")
        return msgspec.json.decode(held.raw, type=Json) if held else None

    async def put(self, api: Api, path: str, edited: Json) -> None:
        uid, sent = edited["metadata"]["uid"], edited["metadata"]["resourceVersion"]
        reply = await api.write("PUT", path, edited)
        held = self._copies.get(uid)
        if reply.status == 409 and held and held.version == sent:
            held.outdated_until = monotonic() + _WATCH_WAIT
        stored = reply.json()
        version = stored["metadata"]["resourceVersion"]
        if held and _precedes(held.version, version):
            self._copies[uid] = _Copy(version, _compact(stored), ahead_of_watch=True)


def _compact(whole: Json) -> bytes:
    """An update that leaves out managedFields, often half of the object, keeps them as they are."""
    whole["metadata"].pop("managedFields", None)
    return bytes(memoryview(msgspec.json.encode(whole)))  # The copy sheds the encoder's spare room.


class PodCondition(NamedTuple):
    """A waiting pod's `PodScheduled=False` condition, with its nominated node."""

    reason: str = ""
    message: str = ""
    nominated_node: str = ""

    @classmethod
    def of(cls, status: Json) -> "PodCondition":
        nominated = status.get("nominatedNodeName", "")
        for condition in status.get("conditions") or ():
            if condition.get("type") == "PodScheduled" and condition.get("status") == "False":
                return cls(condition.get("reason", ""), condition.get("message", ""), nominated)
        return cls(nominated_node=nominated)


class _StatusOnly(msgspec.Struct):
    status: Json = {}


_decode_status = msgspec.json.Decoder(_StatusOnly).decode


class PodMirror(Mirror):
    """A digest of each waiting pod's condition, and how many pods of each group have a node."""

    def __init__(self) -> None:
        self.placed: Counter[str] = Counter()
        self._group_of_placed: dict[str, str] = {}
        self._conditions: dict[str, tuple[str, int]] = {}

    def saw(self, observed: Observed) -> None:
        pod = observed.object
        if not isinstance(pod, Pod):
            return
        if pod.node:
            self._conditions.pop(pod.uid, None)
            if pod.group and pod.uid not in self._group_of_placed:
                group = self._group_of_placed[pod.uid] = sys.intern(f"{pod.namespace}/{pod.group}")
                self.placed[group] += 1
        elif pod.uid in self._conditions or b'"PodScheduled"' in observed.raw:
            self._note(pod.uid, observed.version, PodCondition.of(_decode_status(observed.raw).status))

    def forget(self, uid: str) -> None:
        self._conditions.pop(uid, None)
        if group := self._group_of_placed.pop(uid, None):
            self.placed[group] -= 1
            if not self.placed[group]:
                del self.placed[group]

    def shows(self, uid: str, condition: PodCondition) -> bool:
        return uid in self._conditions and self._conditions[uid][1] == hash(condition)

    def wrote(self, uid: str, version: str, condition: PodCondition) -> None:
        """Get ahead of the watch. Only a pod that it has shown is noted, as only those are forgotten."""
        if uid in self._conditions:
            self._note(uid, version, condition)

    def _note(self, uid: str, version: str, condition: PodCondition) -> None:
        if uid not in self._conditions or not _precedes(version, self._conditions[uid][0]):
            self._conditions[uid] = (version, hash(condition))


class UnallocatedClaims(Mirror):
    """Whole claims that may yet be allocated, which saves reading each before it is written."""

    def __init__(self) -> None:
        self._raw: dict[str, bytes] = {}

    def saw(self, observed: Observed) -> None:
        claim = observed.object
        if isinstance(claim, ResourceClaim) and not (claim.allocation or claim.terminating):
            self._raw[claim.uid] = observed.raw
        else:
            self.forget(observed.uid)

    def forget(self, uid: str) -> None:
        self._raw.pop(uid, None)

    def take(self, uid: str) -> Json | None:
        """Each copy serves once, so that an attempt after a conflict reads the claim afresh."""
        raw = self._raw.pop(uid, None)
        return None if raw is None else msgspec.json.decode(raw, type=Json)


class ClassConfigs(Mirror):
    """The opaque configuration of each DeviceClass, which goes into allocations and never into the log."""

    def __init__(self) -> None:
        self._configs: dict[str, tuple[str, list[Json]]] = {}

    def saw(self, observed: Observed) -> None:
        self._configs[observed.key] = observed.uid, _config_of(msgspec.json.decode(observed.raw))

    def forget(self, uid: str) -> None:
        self._configs = {name: entry for name, entry in self._configs.items() if entry[0] != uid}

    async def of(self, api: Api, name: str) -> list[Json]:
        if name in self._configs:
            return self._configs[name][1]
        if (device_class := await api.read(DeviceClass.kind, name)) is None:
            raise Refused(f"the DeviceClass {name} is gone")
        return _config_of(device_class)


def _config_of(device_class: Json) -> list[Json]:
    return (device_class.get("spec") or {}).get("config") or []


@dataclass(frozen=True)
class Mirrors:
    pods: PodMirror = field(default_factory=PodMirror)
    groups: ObjectMirror = field(default_factory=ObjectMirror)
    queues: ObjectMirror = field(default_factory=ObjectMirror)
    claims: UnallocatedClaims = field(default_factory=UnallocatedClaims)
    classes: ClassConfigs = field(default_factory=ClassConfigs)

    def of(self, kind: str) -> Mirror:
        devices = {ResourceClaim.kind: self.claims, DeviceClass.kind: self.classes}
        return {"pod": self.pods, "group": self.groups, "queue": self.queues, **devices}.get(kind) or Mirror()
