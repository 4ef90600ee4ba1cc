"""Resource claims as they will be once the writes in flight have landed, and the pods that use them."""

from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from ...events.commands import ClaimCommand, ReleaseClaim, ReserveClaim
from ...events.devices import AllocatedDevice, ResourceClaim
from ...events.pods import Pod
from ..inflight import InFlight
from ..tasks import ALLOCATED, ON_NODE, State, Task
from .amounts import extended_spec
from .pools import Usage

EXTENDED = "#claim"
"""After a pod's UID, it stands for the key and the UID of the claim that serves the pod's extended resources."""


class Claims:
    """Claims go by their key, except that the one for a pod's extended resources goes by that pod."""

    def __init__(self, stored: Mapping[str, ResourceClaim], inflight: InFlight) -> None:
        self.usage = Usage()
        self.assumed: dict[str, ResourceClaim] = {}
        self.writes: dict[str, ClaimCommand] = {}
        self.users: dict[str, dict[str, Task]] = {}
        """The pods that name a claim and have not ended, by UID."""
        self.payers: dict[str, str] = {}
        """The one user that each claim counts for."""
        self.returning: set[str] = set()
        """Allocated claims that the controller is about to clear, since their consumers have ended."""
        self.unused: set[str] = set()
        """Claims that are reserved for a pod of ours that has no node."""
        self.unseen: set[str] = set()
        """Claims whose write was made, and has yet to be shown by the watch."""
        self._stored = stored
        self._inflight = inflight
        self._extended: dict[str, set[str]] = {}
        self._written: dict[str, str] = {}
        """By the UID of a write, its claim."""
        self._held: dict[str, tuple[AllocatedDevice, ...]] = {}
        self._stale: set[str] = set()

    def keys_of(self, pod: Pod) -> list[str]:
        """Without those that are not made yet."""
        keys = list(dict.fromkeys(f"{pod.namespace}/{entry.claim}" for entry in pod.resource_claims if entry.claim))
        extended = pod.uid + EXTENDED
        return [*keys, extended] if extended in self.assumed else keys

    def stored(self, key: str) -> ResourceClaim | None:
        """As the watch shows it."""
        return self._stored.get(min(self._extended[key]) if key in self._extended else key)

    def holders(self, key: str) -> int:
        """How many must let go before the claim's devices are free: its pods on nodes, and one for all else."""
        claim, users = self.assumed.get(key), self.users.get(key, {})
        if claim is None or claim.allocation is None:
            return 0
        on_nodes = sum(task.state in ON_NODE for task in users.values())
        return on_nodes + (not on_nodes or self._is_pinned(claim, users))

    def see_claim(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        for claim in filter(None, (old, new)):
            self._stale.add(key := _key_of(claim))
            if key != claim.key:
                self._stale.add(claim.key)
                namesakes = self._extended.setdefault(key, set())
                (namesakes.add if claim is new else namesakes.remove)(claim.key)
                if not namesakes:
                    del self._extended[key]

    def see_task(self, old: Task | None, new: Task | None) -> None:
        if old and new and _standing(old) == _standing(new):
            return
        for task in filter(None, (old, new)):
            for key in self.keys_of(task.pod):
                self._stale.add(key)
                self._enrol(key, task, task is new)

    def settle(self, tasks: Mapping[str, Task]) -> set[str]:
        """Returns the UIDs of the pods whose claims have changed."""
        self._follow_writes()
        touched: set[str] = set()
        for key in self._stale:
            self._end_write_if_shown(key)
            self._assume(key)
            if owner := tasks.get(key.removesuffix(EXTENDED)):
                self._enrol(key, owner, key in self.assumed)
                touched.add(owner.pod.uid)
            self._classify(key)
            touched.update(self.users.get(key, ()))
        self._stale.clear()
        self._inflight.touched_claims.clear()
        return touched

    def _enrol(self, key: str, task: Task, uses: bool) -> None:
        if uses and (task.state is State.PENDING or task.state in ON_NODE):
            self.users.setdefault(key, {})[task.pod.uid] = task
        elif self.users.get(key, {}).pop(task.pod.uid, None) and not self.users[key]:
            del self.users[key]

    def _follow_writes(self) -> None:
        touched = self._inflight.touched_claims
        for uid in touched & self._written.keys():
            self._stale.add(key := self._written.pop(uid))
            del self.writes[key]
        for uid in touched:
            command = self._inflight.assumed(uid)
            if isinstance(command, ReserveClaim | ReleaseClaim):
                claim = self._stored.get(command.key) if command.claim else None
                key = self._written[uid] = _key_of(claim) if claim else command.key if command.claim else uid
                self.writes[key] = command
                self._stale.add(key)
            elif uid.endswith(EXTENDED):
                self._inflight.forget(uid)

    def _end_write_if_shown(self, key: str) -> None:
        """The answer is awaited too, so that it cannot be taken for that of the claim's next write."""
        write, claim = self.writes.get(key), self.stored(key)
        self.unseen.discard(key)
        if write is None or not self._inflight.issued[write.uid].answered:
            return
        reserved = [claim is not None and claim.reserved_for(each.uid) for each in write.consumers]
        if isinstance(write, ReserveClaim):
            shown = any(reserved)
        else:
            shown = not any(reserved) and not (claim and claim.extended)
        if shown:
            self._inflight.forget(write.uid)
            del self.writes[key], self._written[write.uid]
        else:
            self.unseen.add(key)

    def _assume(self, key: str) -> None:
        claim, write = self.stored(key), self.writes.get(key)
        if claim and _key_of(claim) != key:
            claim = None
        # A scheduler that died may have left a pod several claims for its extended resources.
        copies = [self._stored[each] for each in sorted(self._extended[key])] if key in self._extended else [claim]
        held = tuple(device for each in copies if each and each.allocation for device in each.allocation.devices)
        if write and not (claim and claim.allocation and claim.allocation.has_devices_of(write.allocation)):
            held += write.allocation.devices
        if write and not (claim and claim.allocation):
            claim = _as_written(claim, write)
        if held != (before := self._held.pop(key, ())):
            self.usage.charge(before, -1)
            self.usage.charge(held, +1)
        if held:
            self._held[key] = held
        if claim:
            self.assumed[key] = claim
        else:
            self.assumed.pop(key, None)

    def _classify(self, key: str) -> None:
        claim, users = self.assumed.get(key), self.users.get(key, {})
        self.payers.pop(key, None)
        self.returning.discard(key)
        self.unused.discard(key)
        if claim is None:
            return
        if users:
            self.payers[key] = min(users.values(), key=_payer_rank).pod.uid
        if claim.allocation and not self._is_pinned(claim, users) and not any(map(_has_node, users.values())):
            self.returning.add(key)
        if any(self.idle_consumers(key)):
            self.unused.add(key)

    def idle_consumers(self, key: str) -> Iterator[Task]:
        """Our pods that have the claim and no node. The claim for extended resources is its owner's in any case."""
        claim = self.assumed[key]
        for task in self.users.get(key, {}).values():
            if task.job and task.state is State.PENDING and (claim.extended or claim.reserved_for(task.pod.uid)):
                yield task

    @staticmethod
    def _is_pinned(claim: ResourceClaim, users: Mapping[str, Task]) -> bool:
        """Whether it would stay allocated if all the pods on nodes ended."""
        return not claim.consumers or any(
            each.resource != "pods" or (each.uid in users and not _has_node(users[each.uid]))
            for each in claim.consumers
        )


def _key_of(claim: ResourceClaim) -> str:
    return claim.owner.uid + EXTENDED if claim.extended and claim.owner and claim.owner.uid else claim.key


def _as_written(claim: ResourceClaim | None, write: ClaimCommand) -> ResourceClaim:
    if claim is None or claim.extended:
        spec = extended_spec(Counter(each.request for each in write.allocation.devices))
        claim = ResourceClaim(name=write.claim, namespace=write.namespace, uid=write.uid, spec=spec, extended=True)
    return replace(claim, allocation=write.allocation, consumers=write.consumers)


def _standing(task: Task) -> tuple[object, ...]:
    return task.state, task.job, task.pod.resource_claims


def _has_node(task: Task) -> bool:
    return task.state in ON_NODE


def _payer_rank(task: Task) -> tuple[bool, bool, str]:
    return task.state not in ALLOCATED, task.state not in ON_NODE, task.pod.name
