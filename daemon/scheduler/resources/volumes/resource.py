"""Volumes as a kind of resource."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from .....events.cluster import Node
from .....events.commands import RevertCause, VolumeChoice
from .....events.pods import Pod
from .....events.storage import PVC, ClaimRef, Volume
from .....projections.cache import Cache
from .....projections.storage import claim_keys
from .....projections.tasks import Task
from ...fit.neighbours import Neighbours
from ...framework.session import Resource
from ...framework.verdicts import Refusal
from .attach_limits import AttachSlots
from .binding import VolumeBinding
from .claims import claims_of, exclusive, outside_zones, unusable
from .supply import reach

BIND_TIMEOUT = "volumebinding.bindTimeoutSeconds"


class Volumes(Resource):
    plugin_name = "predicates"

    @staticmethod
    def concerns(pod: Pod) -> bool:
        return bool(pod.claims or pod.shape.inline_volumes)

    def filter(self, task: Task) -> Iterator[Refusal]:
        session, pod = self.session, task.pod
        wanted = claims_of(session.cache, pod)
        if self._is_on("VolumeBinding"):
            yield from unusable(session.cache, pod) or VolumeBinding(session, task.job).refusals(wanted)
        if self._is_on("VolumeZone"):
            yield from outside_zones(session.cache, wanted)
        yield from exclusive(session.capacity.table, Neighbours.of(session), wanted)
        if self._is_on("NodeVolumeLimits"):
            yield from AttachSlots.of(session).refusals(pod)

    def reserve(self, task: Task) -> Task:
        session, pod = self.session, task.pod
        if not (pod.claims and self._is_on("VolumeBinding")):
            return task
        row = session.capacity.table.rows[task.node]
        return replace(task, volumes=VolumeBinding(session, task.job).choose(claims_of(session.cache, pod), row))

    def _is_on(self, predicate: str) -> bool:
        return bool(self.plugin.argument(f"predicate.{predicate}Enable"))

    def needs_pre_bind(self, task: Task) -> bool:
        return bool(task.volumes)

    def pre_bind(self, task: Task, row: int) -> Literal["ready", "waiting"] | RevertCause:
        task = replace(task, volumes=(*task.volumes, *self._asked_for_by_others(task)))
        if any(self._is_lost(choice, row) for choice in task.volumes) or self._has_lost_a_bound_claim(task):
            return "claim-lost"
        return "waiting" if unbound_claims(self.session.cache, task) else "ready"

    def _has_lost_a_bound_claim(self, task: Task) -> bool:
        """Kubernetes protects a claim from deletion only once its pod is bound."""
        if not (self.is_enabled(self.session) and self._is_on("VolumeBinding")):
            return False
        keys = claim_keys(task.pod) - {choice.claim.key for choice in task.volumes}
        return not all(claim and claim.bound for claim in map(self.session.cache.of(PVC).get, keys))

    def _asked_for_by_others(self, task: Task) -> Iterator[VolumeChoice]:
        """The claims whose volumes other members of its gang wait for. It must be able to mount those too."""
        cache = self.session.cache
        members = (each for each in cache.indexes.storage.choosing.values() if each.job == task.job)
        own = claim_keys(task.pod) - {choice.claim.key for choice in task.volumes}
        return (choice for each in (members if own else ()) for choice in each.volumes if choice.claim.key in own)

    def _is_lost(self, choice: VolumeChoice, row: int) -> bool:
        """Whether the PVC can no longer get a volume that this node can use."""
        cache = self.session.cache
        claim = cache.of(PVC).get(choice.claim.key)
        if claim is None or claim.uid != choice.claim.uid or claim.terminating:
            return True
        volume = cache.of(Volume).get(claim.volume or choice.volume)
        if claim.bound:
            return volume is not None and not reach(self.session.capacity.table, volume.nodes)[row]
        if choice.volume:
            return volume is None or (volume.claim is not None and volume.claim.key != claim.key)
        return False


def unbound_claims(cache: Cache, task: Task) -> list[ClaimRef]:
    claims, volumes = cache.of(PVC), cache.of(Volume)
    refs = (choice.claim for choice in task.volumes)
    return [ref for ref in refs if not ((claim := claims.get(ref.key)) and claim.bound and claim.volume in volumes)]


def stranded(cache: Cache, task: Task) -> Task | None:
    """A waiting task on the node that its PVCs are still pinned to, if that node went away after it had let go."""
    claims, nodes = cache.of(PVC), cache.of(Node)
    found = (claims.get(f"{task.pod.namespace}/{ref.name}") for ref in task.pod.claims)
    pinned = [c for c in found if c and not c.bound and c.selected_node and c.selected_node not in nodes]
    choices = tuple(VolumeChoice(ClaimRef(claim.key, claim.uid)) for claim in pinned)
    return replace(task, node=pinned[0].selected_node, volumes=choices) if pinned else None
