"""Resource claims in a what-if. Those of our pods are made and allocated afresh; other schedulers' are replayed."""

from collections.abc import Iterator, Sequence
from itertools import product

from msgspec.structs import replace

from ...events.devices import ClaimSpec, PodResourceClaim, Reach, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from ...events.workload import BEFOREHAND, Apply, Delete, Workload
from .lives import Life, PodLife
from .timeline import Timeline


def entries_of(life: PodLife, ours: bool) -> tuple[PodResourceClaim, ...]:
    """Return the pod's claims as it enters. Another scheduler's pod names those that the record gave it."""
    if ours:
        return life.first.resource_claims
    return tuple(replace(entry, template="") for entry in life.last.resource_claims)


def cloned_slices(workload: Workload, node: str, clones: Sequence[str]) -> Iterator[Apply]:
    """Each clone gets the devices that the node had last, in pools of its own."""
    applied = (step.object for step in workload.steps if isinstance(step, Apply))
    own = {each.name: each for each in applied if isinstance(each, ResourceSlice) and each.reach == Reach(node)}
    deleted = {step.key for step in workload.steps if isinstance(step, Delete) and step.kind == ResourceSlice.kind}
    # If the node has gone, so have all its slices.
    models = [each for each in own.values() if each.name not in deleted] or list(own.values())
    for clone, model in product(clones, models):
        names = {"name": f"{clone}-{model.name}", "pool": f"{clone}-{model.pool}"}
        yield Apply(object=replace(model, **names, uid="", created=0, reach=Reach(clone)))


class GeneratedClaims:
    """The claims that came and went with a pod."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._owners = {life.first.uid: life for life in timeline.pods}

    def owner_of(self, claim: ResourceClaim) -> PodLife | None:
        return self._owners.get(claim.owner.uid) if claim.owner else None

    def steps_of(self, life: Life[ResourceClaim], owner: PodLife) -> Iterator[Apply | Delete]:
        timeline = self._timeline
        for index, (at, claim) in enumerate(life.versions):
            if life.opening and not index:
                yield Apply(at=BEFOREHAND, object=claim)
            elif not timeline.ours(owner.first):
                yield Apply(at=at - timeline.start, object=claim)

    def templates(self) -> Iterator[Apply]:
        """A real cluster's log has none, so each is worked out from the claims that were made from it."""
        timeline = self._timeline
        recorded = {life.first.key for life in timeline.lives(ResourceClaimTemplate)}
        specs: dict[str, ClaimSpec] = {}
        for life in timeline.lives(ResourceClaim):
            claim, owner = life.first, self.owner_of(life.first)
            entries = owner.last.resource_claims if owner else ()
            for name in (entry.template for entry in entries if entry.template and entry.claim == claim.name):
                template = ResourceClaimTemplate(name=name, namespace=claim.namespace, uid="", spec=claim.spec)
                if owner and template.key not in recorded and specs.get(template.key) != claim.spec:
                    at = owner.seen - timeline.start if template.key in specs else BEFOREHAND
                    specs[template.key] = claim.spec
                    yield Apply(at=at, object=template)
