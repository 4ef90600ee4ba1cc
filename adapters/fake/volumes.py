"""Plays the volume controller and the provisioners."""

from msgspec.structs import replace

from ...events.cluster import Node
from ...events.selectors import HOSTNAME, ZONE, NodeTerm, selector_of, selects
from ...events.storage import PVC, ClaimRef, StorageClass, Volume
from ...events.time import SECOND
from ...events.workload import USUAL, Behaviour
from .agenda import Agenda, Ticket
from .store import Store

NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")


def refers_to(ref: ClaimRef | None, claim: PVC) -> bool:
    return ref is not None and ref.key == claim.key and ref.uid in ("", claim.uid)


def as_bound(claim: PVC) -> PVC:
    return replace(claim, bind_completed=True, phase="Bound")


class Volumes:
    """Binds each claim to a matching volume, or provisions one after the delay that its annotations give."""

    def __init__(self, store: Store, agenda: Agenda) -> None:
        self._store = store
        self._agenda = agenda
        self._claims = store.table(PVC)
        self._volumes = store.table(Volume)
        self._classes = store.table(StorageClass)
        self._behaviours: dict[str, Behaviour] = {}
        """Of claims and classes, by UID."""
        self._requests: dict[str, Ticket | None] = {}
        """The claims being provisioned, each with its timer unless no answer will ever come."""
        self._unbound: dict[str, dict[str, None]] = {}
        self._available: dict[str, dict[str, None]] = {}
        """With `_unbound`: keys by storage class."""
        self._volume_for: dict[str, str] = {}
        self._claim_for: dict[str, str] = {}
        """With `_volume_for`: who names whom, whether or not the other exists yet."""
        self._provisioned: set[str] = set()
        self._stale: dict[str, None] = {}
        self._stale_classes: dict[str, None] = {}
        store.watch(PVC, self._claim_changed)
        store.watch(Volume, self._volume_changed)

    def apply_class(self, new: StorageClass, behaviour: Behaviour) -> None:
        self._behaviours[self._store.apply(new).uid] = behaviour
        self._revisit_class(new.name)

    def apply_claim(self, new: PVC, behaviour: Behaviour) -> None:
        old = self._claims.get(new.key)
        status = ("volume", "bind_completed", "phase") if old and old.volume else ()
        new = as_bound(new) if new.volume else replace(new, phase="Pending")
        self._behaviours[self._store.apply(new, status).uid] = behaviour

    def ensure_claim(self, new: PVC) -> None:
        if new.key not in self._claims:
            self.apply_claim(new, USUAL)

    def apply_volume(self, new: Volume) -> None:
        old = self._volumes.get(new.key)
        if not new.claim or new.phase == "Pending":
            new = replace(new, phase="Available")
        self._store.apply(new, ("claim", "phase") if old and old.phase == "Bound" else ())

    def _claim_changed(self, old: PVC | None, new: PVC | None) -> None:
        if old:
            self._unbound.get(old.storage_class, {}).pop(old.key, None)
            self._claim_for.pop(old.volume, None)
            if not new or new.volume or new.selected_node != old.selected_node:
                self._withdraw(old.key)
            if not new:
                self._behaviours.pop(old.uid, None)
                self._release(old)
        if new:
            if new.volume:
                self._claim_for[new.volume] = new.key
            else:
                self._unbound.setdefault(new.storage_class, {})[new.key] = None
            self._revisit(new.key)

    def _volume_changed(self, old: Volume | None, new: Volume | None) -> None:
        if old:
            self._available.get(old.storage_class, {}).pop(old.name, None)
            if old.claim and self._volume_for.get(old.claim.key) == old.name:
                del self._volume_for[old.claim.key]
            if not new and (claim := self._claims.get(self._claim_for.get(old.name, ""))):
                self._store.put(replace(claim, phase="Lost"))
        if not new:
            return
        if not new.claim:
            self._available.setdefault(new.storage_class, {})[new.name] = None
            self._revisit_class(new.storage_class)
        elif new.phase != "Released":
            self._volume_for[new.claim.key] = new.name
            self._revisit(new.claim.key)
        if new.name in self._claim_for:
            self._revisit(self._claim_for[new.name])

    def _revisit(self, key: str) -> None:
        self._stale[key] = None
        self._agenda.soon(self._sync)

    def _revisit_class(self, name: str) -> None:
        self._stale_classes[name] = None
        self._agenda.soon(self._sync)

    def _sync(self) -> None:
        stale, self._stale = self._stale, {}
        for name in self._stale_classes:
            stale.update(self._unbound.get(name, {}))
        self._stale_classes.clear()
        claims = [self._claims[key] for key in stale if key in self._claims]
        # A claim that names its volume takes it before any other can be matched with it.
        for claim in sorted(claims, key=lambda claim: not claim.volume):
            self._sync_claim(claim)

    def _sync_claim(self, claim: PVC) -> None:
        volume = self._volumes.get(claim.volume or self._volume_for.get(claim.key, ""))
        if volume and (not volume.claim or refers_to(volume.claim, claim)):
            self._bind(claim, volume)
        elif not claim.volume:
            self._find_volume(claim)

    def _find_volume(self, claim: PVC) -> None:
        storage_class = self._classes.get(claim.storage_class)
        if storage_class and storage_class.waits_for_consumer:
            if claim.selected_node:
                self._request(claim, storage_class)
        elif volume := self._smallest_match(claim):
            self._bind(claim, volume)
        elif storage_class:
            self._request(claim, storage_class)

    def _smallest_match(self, claim: PVC) -> Volume | None:
        matches = (
            volume
            for volume in map(self._volumes.__getitem__, self._available.get(claim.storage_class, ()))
            if volume.size >= claim.size
            and volume.volume_mode == claim.volume_mode
            and not volume.terminating
            and set(claim.access_modes) <= set(volume.access_modes)
            and selects(claim.selector, volume.labels)
        )
        return min(matches, key=lambda volume: (volume.size, volume.name), default=None)

    def _bind(self, claim: PVC, volume: Volume) -> None:
        self._store.put(replace(volume, claim=ClaimRef(claim.key, claim.uid), phase="Bound"))
        self._store.put(as_bound(replace(claim, volume=volume.name)))

    def _release(self, claim: PVC) -> None:
        volume = self._volumes.get(claim.volume)
        if not volume or not refers_to(volume.claim, claim):
            return
        if volume.uid in self._provisioned:
            self._provisioned.remove(volume.uid)
            self._store.remove(Volume.kind, volume.name)
        else:
            self._store.put(replace(volume, phase="Released"))

    def _request(self, claim: PVC, storage_class: StorageClass) -> None:
        if claim.key in self._requests or storage_class.provisioner in NO_PROVISIONER:
            return
        own, usual = self._behaviours.get(claim.uid, USUAL), self._behaviours.get(storage_class.uid, USUAL)
        delay = next(each for each in (own.provision_time, usual.provision_time, SECOND) if each is not None)
        fails_on = (usual.fails_on or ()) if own.fails_on is None else own.fails_on
        if isinstance(delay, str):
            ticket = None
        elif claim.selected_node in fails_on:
            ticket = self._agenda.after(delay, self._give_up, claim.key, promising=False)
        else:
            ticket = self._agenda.after(delay, self._provision, (claim.key, storage_class))
        self._requests[claim.key] = ticket

    def _withdraw(self, key: str) -> None:
        self._agenda.cancel(self._requests.pop(key, None))

    def _give_up(self, key: str) -> None:
        self._store.put(replace(self._claims[key], selected_node=""))

    def _provision(self, request: tuple[str, StorageClass]) -> None:
        key, storage_class = request
        claim = self._claims[key]
        node = self._store.table(Node).get(claim.selected_node)
        if claim.selected_node and not node:
            self._give_up(key)
            return
        name = f"pvc-{claim.uid}"
        volume = Volume(
            name=name,
            uid="",
            storage_class=claim.storage_class,
            size=claim.size,
            access_modes=claim.access_modes,
            volume_mode=claim.volume_mode,
            attributes_class=claim.attributes_class,
            nodes=_reach(node, storage_class, claim),
            driver=storage_class.driver or storage_class.provisioner,
            handle=name,
        )
        volume = self._store.stamped(volume)
        self._provisioned.add(volume.uid)
        self._bind(claim, volume)


def _reach(node: Node | None, storage_class: StorageClass, claim: PVC) -> tuple[NodeTerm, ...] | None:
    """Return where a new volume can be used."""
    if not node or (ZONE not in node.labels and {"ReadWriteMany", "ReadOnlyMany"} & set(claim.access_modes)):
        return tuple(map(NodeTerm, storage_class.allowed_topologies)) or None
    label = ZONE if ZONE in node.labels else HOSTNAME
    return (NodeTerm(selector_of({label: node.labels.get(label, node.name)})),)
