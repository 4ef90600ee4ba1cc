"""Where a pod's claims have their volumes, or can get them: an existing volume if one suits, else a new one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from .....events.commands import VolumeChoice
from .....events.quantity import format_amount
from .....events.selectors import ZONE, NodeTerm
from .....events.storage import PVC, ClaimRef, StorageClass, Volume
from .....projections.nodes import LARGEST, Ints, Mask
from .....projections.residents import Move
from .....projections.storage import spans_nodes
from .....projections.tasks import State, Task
from ...fit.labels import domains, everywhere, matching
from ...framework.session import Session, View
from ...framework.verdicts import Refusal
from .supply import Pools, Shelf, is_reported, reach, reserved_for

_NO_PROVISIONER = "kubernetes.io/no-provisioner"


class _Plan(NamedTuple):
    """How one unbound claim would get its volume on each node."""

    claim: PVC
    matched: Mask
    """Where an existing volume serves."""
    volumes: list[Volume]
    picks: Ints | None = None
    """Which of `volumes` that is, if there are several."""
    pinned: str = ""
    """The node that its volume is being provisioned for."""
    settled: bool = False
    """Another pod has chosen its existing volume, so provisioning is no way out."""
    shared: bool = False
    """Another member of the gang's minimum asks for the volume, which other nodes can mount too."""

    def choice(self, row: int) -> VolumeChoice:
        claim = ClaimRef(self.claim.key, self.claim.uid)
        if not self.matched[row]:
            return VolumeChoice(claim)
        volume = self.volumes[0 if self.picks is None else self.picks[row]]
        return VolumeChoice(claim, volume.name, volume.uid)


class VolumeBinding:
    """Its methods take a pod's claims, smallest first, once `unusable` has no objection. Make it anew after a move."""

    def __init__(self, session: Session, job: str) -> None:
        self._session = session
        self._job = job
        self._cache = session.cache
        self._table = session.capacity.table
        self._assumed = AssumedVolumes.of(session)

    def refusals(self, claims: list[PVC]) -> Iterator[Refusal]:
        for claim in claims:
            if claim.bound and (terms := self._cache.of(Volume)[claim.volume].nodes) is not None:
                yield _out_of_reach(claim, reach(self._table, terms))
        for plan in self._plans(claims):
            if plan.settled:
                yield _out_of_reach(plan.claim, plan.matched)
            else:
                yield from self._cannot_provision(plan)

    def choose(self, claims: list[PVC], row: int) -> tuple[VolumeChoice, ...]:
        return tuple(plan.choice(row) for plan in self._plans(claims) if not plan.shared)

    def _plans(self, claims: list[PVC]) -> Iterator[_Plan]:
        picked: dict[str, list[Ints]] = {}
        for claim in claims:
            if not claim.bound:
                yield self._decided(claim) or self._from_shelf(claim, picked.setdefault(claim.storage_class, []))

    def _decided(self, claim: PVC) -> _Plan | None:
        """The plan of a claim for which the choice has been made."""
        assumed = self._assumed.chosen_for(claim)
        if pinned := (assumed.node if assumed else claim.selected_node):
            return _Plan(claim, ~everywhere(self._table), [], pinned=pinned, shared=self._is_shared(claim))
        chosen = self._cache.of(Volume).get(assumed.volume) if assumed else None
        if volume := chosen or reserved_for(self._cache, claim):
            return _Plan(claim, reach(self._table, volume.nodes), [volume], settled=chosen is not None)
        return None

    def _is_shared(self, claim: PVC) -> bool:
        if claim.selected_node or not (spans_nodes(claim) and self._assumed.asking[self._job, claim.key]):
            return False
        return not self._session.tiers.is_ready(self._session.job(self._job), pipelined=True)

    def _from_shelf(self, claim: PVC, earlier: list[Ints]) -> _Plan:
        shelf = Shelf.of(self._cache, claim.storage_class)
        picks = shelf.pick(claim, self._assumed.taken, earlier)
        earlier.append(picks)
        return _Plan(claim, picks != shelf.none, shelf.volumes, picks)

    def _cannot_provision(self, plan: _Plan) -> Iterator[Refusal]:
        claim, table, unmatched = plan.claim, self._table, ~plan.matched
        storage_class = self._cache.of(StorageClass)[claim.storage_class]
        if plan.shared:
            # Nobody knows yet how far the volume will reach. Its own zone is the least that can be expected.
            zones = domains(table, ZONE).of_row
            why = f"outside the zone where claim {claim.name} is being provisioned"
            yield Refusal(zones != zones[table.rows[plan.pinned]], why, pod_specific=True)
        elif plan.pinned:
            others = unmatched.copy()
            if plan.pinned in table.rows:
                others[table.rows[plan.pinned]] = False
            yield Refusal(
                others, f"not {plan.pinned}, where claim {claim.name} is being provisioned", pod_specific=True
            )
        if storage_class.provisioner in ("", _NO_PROVISIONER):
            why = f"without a free volume for claim {claim.name}"
            yield Refusal(unmatched, why, pod_specific=True, whatever_the_node=not self._has_a_volume_somewhere(plan))
            return
        if storage_class.allowed_topologies:
            allowed = matching(table, [NodeTerm(selector) for selector in storage_class.allowed_topologies])
            why = f"outside the topologies of storage class {storage_class.name}"
            yield Refusal(unmatched & ~allowed, why, pod_specific=True)
        if claim.size and not plan.shared and is_reported(self._cache, storage_class):
            yield self._too_little_storage(claim, unmatched)

    def _has_a_volume_somewhere(self, plan: _Plan) -> bool:
        if plan.picks is None or plan.matched.any():
            return bool(plan.volumes)
        return Shelf.of(self._cache, plan.claim.storage_class).has_one_for(plan.claim, self._assumed.taken)

    def _too_little_storage(self, claim: PVC, unmatched: Mask) -> Refusal:
        size = min(claim.size, LARGEST)
        asked = self._assumed.provisioning(claim.storage_class).copy()
        assumed = self._assumed.chosen_for(claim)
        if assumed and assumed.node in self._table.rows:
            asked[self._table.rows[assumed.node]] -= size  # A claim that two pods share is charged once.
        largest = Pools.of(self._cache, claim.storage_class).largest_volume(asked)

        def numbers(row: int) -> str:
            wanted, free = (format_amount("storage", amount) for amount in (claim.size, int(largest[row])))
            return f"claim {claim.name} wants {wanted}, {free} free"

        why = f"too little storage of class {claim.storage_class}"
        return Refusal(unmatched & (largest < size), why, pod_specific=True, numbers=numbers)


def _out_of_reach(claim: PVC, reached: Mask) -> Refusal:
    return Refusal(~reached, f"out of reach of the volume of claim {claim.name}", pod_specific=True)


_Key = TypeVar("_Key")


class Assumption(NamedTuple):
    """An existing volume, or else the node to provision for."""

    volume: str
    node: str


class AssumedVolumes(View):
    """Volume choices that the cluster may not show yet: those of held pods, and those of this session."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._claims = session.cache.of(PVC)
        self._table = session.capacity.table
        self._by_claim: dict[str, Counter[Assumption]] = {}
        self._provisioning: dict[str, Ints] = {}
        self.taken: Counter[str] = Counter()
        """Names of volumes."""
        self.asking: Counter[tuple[str, str]] = Counter()
        """By job and claim, the pods that this session has placed and that ask for a new volume."""
        for task in session.cache.indexes.storage.choosing.values():
            self._charge(task, +1)

    def follow(self, moves: Sequence[Move]) -> None:
        for task, sign in moves:
            self._charge(task, sign)
            for choice in task.volumes if task.state is State.BINDING else ():
                self.asking[task.job, choice.claim.key] += sign * (not choice.volume)

    def chosen_for(self, claim: PVC) -> Assumption | None:
        return min(self._by_claim.get(claim.key, ()), default=None)

    def provisioning(self, storage_class: str) -> Ints:
        """The bytes asked for and not yet bound, by node."""
        if storage_class not in self._provisioning:
            self._provisioning[storage_class] = np.zeros(len(self._table), np.int64)
        return self._provisioning[storage_class]

    def _charge(self, task: Task, sign: int) -> None:
        for choice in task.volumes:
            if choice.volume:
                _count(self.taken, choice.volume, sign)
            claim = self._claims.get(choice.claim.key)
            if claim is None or claim.bound or claim.uid != choice.claim.uid:
                continue
            assumptions = self._by_claim.setdefault(claim.key, Counter())
            assumption = Assumption(choice.volume, "" if choice.volume else task.node)
            before = assumption in assumptions
            _count(assumptions, assumption, sign)
            row = self._table.rows.get(assumption.node)
            if row is not None and before != (assumption in assumptions):
                self.provisioning(claim.storage_class)[row] += sign * min(claim.size, LARGEST)


def _count(counter: Counter[_Key], key: _Key, sign: int) -> None:
    counter[key] += sign
    if not counter[key]:
        del counter[key]
