"""No device is given twice, and no pod is bound before its claims are written."""

from collections import Counter
from collections.abc import Container, Iterator

from ....adapters.fake.store import Store
from ....events.devices import AllocatedDevice, ResourceClaim, ResourceSlice
from ....events.pods import Pod


def overbooked_devices(store: Store, claim: ResourceClaim, ignored: Container[str]) -> Iterator[str]:
    """What is wrong with a claim's devices, beside those of all claims but the ones with these keys."""
    held = [
        each for other in store.table(ResourceClaim).values() if other.key not in ignored for each in _held_by(other)
    ]
    for given in _held_by(claim):
        users = [each for each in held if each.id == given.id]
        name = f"device {given.pool}/{given.device} of claim {claim.key}"
        if len(users) > 1 and not all(each.shared for each in users):
            yield f"{name} is given twice"
        pool = [each for each in store.table(ResourceSlice).values() if (each.driver, each.pool) == given.id[:2]]
        devices = {device.name: device for each in pool for device in each.devices}
        if (device := devices.get(given.device)) is None:
            continue
        for capacity in device.capacity:
            if sum(it.value for each in users for it in each.consumed if it.name == capacity.name) > capacity.value:
                yield f"{name} is shared beyond its {capacity.name}"
        drawn: Counter[tuple[str, str]] = Counter()
        for used in {each.device for each in held if each.id[:2] == given.id[:2]} & devices.keys():
            drawn.update({(it.counter_set, it.name): it.value for it in devices[used].consumes})
        if any(drawn[it.counter_set, it.name] > it.value for each in pool for it in each.counters):
            yield f"{name} overlaps another partition"


def unwritten_claims(store: Store, pod: Pod) -> Iterator[str]:
    """What is wrong with the claims of a pod that has just been bound."""
    for name in filter(None, (pod.extended_claim, *(entry.claim or entry.name for entry in pod.resource_claims))):
        claim = store.table(ResourceClaim).get(f"{pod.namespace}/{name}")
        if not (claim and claim.allocation and claim.reserved_for(pod.uid)):
            yield f"{pod.key} is bound, though its resource claim {name} is not reserved for it"


def _held_by(claim: ResourceClaim) -> list[AllocatedDevice]:
    return [each for each in claim.allocation.devices if not each.admin] if claim.allocation else []
