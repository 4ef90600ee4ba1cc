"""A pod's PVCs: whether they can be used at all, in which zones, and whether another pod has one to itself."""

from collections.abc import Collection, Hashable, Iterator
from functools import partial

import msgspec

from .....events.pods import Pod, PodClaim
from .....events.selectors import ZONE, Requirement
from .....events.storage import PVC, StorageClass, Volume
from .....projections.cache import Cache
from .....projections.nodes import Mask, NodeTable
from .....projections.residents import Facet
from .....projections.storage import claim_keys
from .....projections.tasks import Task
from ...fit.labels import domains, everywhere
from ...fit.neighbours import Neighbours
from ...framework.verdicts import Refusal


def claims_of(cache: Cache, pod: Pod) -> list[PVC]:
    """Those that exist, each once, the smallest first."""
    known = cache.of(PVC)
    return sorted((known[key] for key in claim_keys(pod) if key in known), key=lambda claim: (claim.size, claim.name))


def unusable(cache: Cache, pod: Pod) -> list[Refusal]:
    """What keeps the pod from every node until someone else acts."""
    return [
        Refusal(
            everywhere(cache.nodes.table),
            f"ruled out while claim {wanted.name} {fault}",
            pod_specific=True,
            whatever_the_node=True,
        )
        for wanted in pod.claims
        if (fault := _fault(cache, pod, wanted))
    ]


def _fault(cache: Cache, pod: Pod, wanted: PodClaim) -> str:
    claim = cache.of(PVC).get(f"{pod.namespace}/{wanted.name}")
    if claim is None:
        return "does not exist"
    if claim.phase == "Lost":
        return "has lost its volume"
    if claim.terminating:
        return "is being deleted"
    if wanted.ephemeral and not (claim.owner and claim.owner.uid == pod.uid):
        return "belongs to another pod"
    if claim.bound:
        return "" if claim.volume in cache.of(Volume) else f"is bound to the unknown volume {claim.volume}"
    storage_class = cache.of(StorageClass).get(claim.storage_class)
    if storage_class is None and claim.storage_class and not claim.volume:
        return f"names the unknown storage class {claim.storage_class}"
    return "" if storage_class and storage_class.waits_for_consumer and not claim.volume else "is not bound"


class _Users(msgspec.Struct, frozen=True, gc=False):
    claim: str

    def where(self) -> tuple[Facet, Collection[Hashable]]:
        return claim_keys, (self.claim,)

    def counts(self, task: Task) -> bool:
        return self.claim in claim_keys(task.pod)


def exclusive(table: NodeTable, neighbours: Neighbours, claims: list[PVC]) -> Iterator[Refusal]:
    for claim in claims:
        if "ReadWriteOncePod" in claim.access_modes and neighbours.counts(_Users(claim.key)).any():
            why = f"ruled out while another pod has the ReadWriteOncePod claim {claim.name}"
            refusal = Refusal(everywhere(table), why, eviction_helps=True, pod_specific=True, whatever_the_node=True)
            refusal.obstacles = partial(neighbours.near, [(_Users(claim.key), "")])
            yield refusal


_REGION = "topology.kubernetes.io/region"
_PRESENT_NAMES = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
    ZONE: ZONE,
    _REGION: _REGION,
}


def outside_zones(cache: Cache, claims: list[PVC]) -> Iterator[Refusal]:
    for claim in claims:
        volume = cache.of(Volume).get(claim.volume)
        for key in _PRESENT_NAMES:
            if volume and key in volume.labels:
                places = tuple(place.strip() for place in volume.labels[key].split("__"))
                if all(places):
                    why = f"outside the {key.rpartition('/')[2]} of claim {claim.name}"
                    yield Refusal(_outside(cache.nodes.table, Requirement(key, "In", places)), why, pod_specific=True)


def _outside(table: NodeTable, rule: Requirement) -> Mask:
    """A node with no such label at all is taken to be in a cluster of one zone."""
    own, present = domains(table, rule.key), domains(table, _PRESENT_NAMES[rule.key])
    inside = own.meeting(rule) | (~own.labelled & present.meeting(rule))
    placed = own.labelled
    for key in _PRESENT_NAMES:
        placed = placed | domains(table, key).labelled
    return placed & ~inside
