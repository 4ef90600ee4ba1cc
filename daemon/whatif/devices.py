"""Resource claims in a what-if. Those of our pods are made and allocated afresh; other schedulers' are replayed."""

from collections.abc import Iterator

from msgspec.structs import replace

from ...events.devices import ClaimSpec, PodResourceClaim, ResourceClaim, ResourceClaimTemplate
from ...events.workload import BEFOREHAND, Apply, Delete
from .chronicle import Chronicle
from .lives import Life, PodLife


def entries_of(life: PodLife, ours: bool) -> tuple[PodResourceClaim, ...]:
    """The pod's claims as it enters. Another scheduler's pod names those that the record gave it."""
    if ours:
        return life.first.resource_claims
    return tuple(replace(entry, template="") for entry in life.last.resource_claims)


class GeneratedClaims:
    """The claims that came and went with a pod."""

    def __init__(self, chronicle: Chronicle) -> None:
        self._chronicle = chronicle
        self._owners = {life.first.uid: life for life in chronicle.pods}

    def owner_of(self, claim: ResourceClaim) -> PodLife | None:
        return self._owners.get(claim.owner.uid) if claim.owner else None

    def steps_of(self, life: Life[ResourceClaim], owner: PodLife) -> Iterator[Apply | Delete]:
        chronicle = self._chronicle
        for index, (at, claim) in enumerate(life.versions):
            if life.opening and not index:
                yield Apply(at=BEFOREHAND, object=claim)
            elif not chronicle.ours(owner.first):
                yield Apply(at=at - chronicle.start, object=claim)

    def templates(self) -> Iterator[Apply]:
        """A real cluster's log has none, so each is worked out from the claims that were made from it."""
        chronicle = self._chronicle
        recorded = {life.first.key for life in chronicle.lives(ResourceClaimTemplate)}
        specs: dict[str, ClaimSpec] = {}
        for life in chronicle.lives(ResourceClaim):
            claim, owner = life.first, self.owner_of(life.first)
            entries = owner.last.resource_claims if owner else ()
            for name in (entry.template for entry in entries if entry.template and entry.claim == claim.name):
                template = ResourceClaimTemplate(name=name, namespace=claim.namespace, uid="", spec=claim.spec)
                if owner and template.key not in recorded and specs.get(template.key) != claim.spec:
                    at = owner.seen - chronicle.start if template.key in specs else BEFOREHAND
                    specs[template.key] = claim.spec
                    yield Apply(at=at, object=template)
