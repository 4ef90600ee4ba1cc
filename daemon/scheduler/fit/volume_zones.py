"""The zone and region labels of volumes, which older provisioners write in place of a node affinity."""

from collections.abc import Iterator

from ....events.selectors import ZONE, Requirement
from ....events.storage import Claim, Volume
from ....projections.cache import Cache
from ....projections.nodes import Mask, NodeTable
from ..hooks import Refusal
from .labels import domains

_REGION = "topology.kubernetes.io/region"
_PRESENT_NAMES = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
    ZONE: ZONE,
    _REGION: _REGION,
}


def refusals(cache: Cache, claims: list[Claim]) -> Iterator[Refusal]:
    for claim in claims:
        volume = cache.of(Volume).get(claim.volume)
        for key in _PRESENT_NAMES:
            if volume and key in volume.labels:
                places = tuple(place.strip() for place in volume.labels[key].split("__"))
                if all(places):
                    why = f"outside the {key.rpartition('/')[2]} of claim {claim.name}"
                    yield Refusal(_outside(cache.nodes.table, Requirement(key, "In", places)), why, personal=True)


def _outside(table: NodeTable, rule: Requirement) -> Mask:
    """A node with no such label at all is taken to be in a cluster of one zone."""
    own, present = domains(table, rule.key), domains(table, _PRESENT_NAMES[rule.key])
    inside = own.meeting(rule) | (~own.labelled & present.meeting(rule))
    placed = own.labelled
    for key in _PRESENT_NAMES:
        placed = placed | domains(table, key).labelled
    return placed & ~inside
