"""Which volumes are free, which are spoken for, and which disks take up each node's attach slots."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias, cast

from ..events.objects import AnyObject
from ..events.pods import Pod
from ..events.storage import PVC, Attachment, StorageClass, Volume
from .filing import Filing
from .tasks import Task

Objects: TypeAlias = Mapping[str, Mapping[str, AnyObject]]
"""By kind, then by key."""


class Disk(NamedTuple):
    """What takes one attach slot, however many pods use it."""

    driver: str
    handle: str


def claim_keys(pod: Pod) -> set[str]:
    return {f"{pod.namespace}/{claim.name}" for claim in pod.claims}


def spans_nodes(claim: PVC) -> bool:
    """Whether pods on several nodes can mount its volume at once."""
    return not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(claim.access_modes)


def disks_of(pod: Pod, objects: Objects) -> set[Disk]:
    inline = enumerate(pod.shape.inline_volumes)
    disks = {Disk(volume.driver, volume.handle or f"inline {pod.uid} {at}") for at, volume in inline}
    for key in claim_keys(pod):
        if claim := cast("PVC | None", objects[PVC.kind].get(key)):
            disks.update(_disk_behind(claim, objects))
    return disks


def _disk_behind(claim: PVC, objects: Objects) -> Iterator[Disk]:
    """Until its volume is seen, a claim stands for a disk of its class's driver."""
    if volume := cast("Volume | None", objects[Volume.kind].get(claim.volume)):
        if volume.driver:
            yield Disk(volume.driver, volume.handle)
    elif storage_class := cast("StorageClass | None", objects[StorageClass.kind].get(claim.storage_class)):
        yield Disk(storage_class.driver or storage_class.provisioner, f"claim {claim.key}")


class StorageIndex:
    def __init__(self) -> None:
        self.unclaimed: Filing[str, Volume] = Filing()
        """Volumes that any claim may take, by class."""
        self.unclaimed_versions: Counter[str] = Counter()
        self.reserved: Filing[str, Volume] = Filing()
        """Volumes that name a claim, by its key."""
        self.choosing: dict[str, Task] = {}
        """Tasks that hold a node while the volumes chosen for them are bound."""
        self.mounting: Filing[str, Task] = Filing()
        """Tasks that have volumes, by node."""
        self.disks: dict[str, set[Disk]] = {}
        """By node. Like `holders` and `slots`, it is as of the last `refresh`."""
        self.holders: Filing[Disk, None] = Filing()
        """The nodes that have each disk."""
        self.slots: dict[str, Counter[str]] = {}
        """In use, by driver and then by node."""
        self._users: Filing[str, Task] = Filing()
        self._claims_by_volume: Filing[str, PVC] = Filing()
        self._attachments_by_node: Filing[str, Attachment] = Filing()
        self._attachments_by_volume: Filing[str, Attachment] = Filing()
        self._stale: set[str] = set()

    def charge(self, task: Task, sign: int) -> None:
        uid = task.pod.uid
        self.mounting.file(task.node, uid, task, sign)
        for key in claim_keys(task.pod):
            self._users.file(key, uid, task, sign)
        if sign < 0:
            self.choosing.pop(uid, None)
        elif task.volumes:
            self.choosing[uid] = task
        self._touch(task.node)

    def observe(self, seen: AnyObject, sign: int) -> None:
        match seen:
            case PVC():
                self._claims_by_volume.file(seen.volume, seen.key, seen, sign)
                self._touch_users(seen.key)
            case Volume():
                self._observe_volume(seen, sign)
            case Attachment():
                self._attachments_by_node.file(seen.node, seen.name, seen, sign)
                self._attachments_by_volume.file(seen.volume, seen.name, seen, sign)
                self._touch(seen.node)
            case StorageClass():
                self._stale.update(self.mounting.tags())

    def _observe_volume(self, volume: Volume, sign: int) -> None:
        if volume.claim:
            self.reserved.file(volume.claim.key, volume.name, volume, sign)
        elif volume.phase == "Available" and not volume.terminating:
            self.unclaimed.file(volume.storage_class, volume.name, volume, sign)
            self.unclaimed_versions[volume.storage_class] += 1
        for key in self._claims_by_volume[volume.name]:
            self._touch_users(key)
        self._stale.update(attachment.node for attachment in self._attachments_by_volume[volume.name].values())

    def _touch_users(self, claim: str) -> None:
        self._stale.update(task.node for task in self._users[claim].values())

    def _touch(self, node: str) -> None:
        if node in self.disks or self.mounting[node] or self._attachments_by_node[node]:
            self._stale.add(node)
        else:
            self._stale.discard(node)

    def disks_on(self, node: str, tasks: Iterable[Task], objects: Objects) -> set[Disk]:
        """What the node has attached with these tasks on it. A disk that is yet to be detached keeps its slot."""
        disks = {disk for task in tasks for disk in disks_of(task.pod, objects)}
        for attachment in self._attachments_by_node[node].values():
            volume = cast("Volume | None", objects[Volume.kind].get(attachment.volume))
            if volume and volume.driver and not volume.in_tree_plugin:
                disks.add(Disk(attachment.driver, volume.handle))
        return disks

    def refresh(self, objects: Objects) -> None:
        for node in self._stale:
            before = self.disks.pop(node, set())
            if after := self.disks_on(node, self.mounting[node].values(), objects):
                self.disks[node] = after
            for disk in before ^ after:
                sign = +1 if disk in after else -1
                self.holders.file(disk, node, None, sign)
                slots = self.slots.setdefault(disk.driver, Counter())
                slots[node] += sign
                if not slots[node]:
                    del slots[node]
        self._stale.clear()
