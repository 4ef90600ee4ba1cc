"""DRA devices as a kind of resource."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from .....events.cluster import Node
from .....events.commands import BindVolumes, Command, RevertCause
from .....events.devices import MOST_CONSUMERS, AllocatedDevice, Allocation, is_count_key, is_device_key
from .....events.pods import Pod, Shape
from .....events.quantity import UNIT
from .....events.resources import Resources, add_up, excess
from .....projections.cache import Cache
from .....projections.dra import amounts
from .....projections.dra.claims import EXTENDED
from .....projections.dra.devices import UNLISTED
from .....projections.dra.inventory import Stock
from .....projections.dra.pools import Usage
from .....projections.nodes import Ints, Mask
from .....projections.residents import Move
from .....projections.tasks import Grant, Task
from ...fit.labels import matching
from ...framework.hold import Hold
from ...framework.nodes import NodeChoice
from ...framework.session import Resource, Session
from ...framework.verdicts import POINT, Refusal
from . import writes
from .allocator import Outcome, Pick, allocate, allocation_of
from .quota import Quota
from .survey import Survey

ENABLE = "predicate.DynamicResourceAllocationEnable"


class _Search(NamedTuple):
    """The claims that a pod needs allocated on some nodes. The nodes differ in the extended resources they lack."""

    nodes: Mask | None
    """None is all."""
    keys: tuple[str, ...]
    extended: Mapping[str, str]
    survey: Survey


class Devices(Resource):
    plugin_name = "predicates"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._devices = session.cache.devices
        self._claims = self._devices.claims
        self._granted: dict[str, Allocation] = {}
        """To claims that the cache has no allocation for."""
        self._holders: dict[str, int] = {}
        self._reserved: dict[Hold, dict[int, list[AllocatedDevice]]] = {}
        self._looks_ahead = False
        self._asks_others = False

    @classmethod
    def is_enabled(cls, session: Session) -> bool:
        """Always, since a pod that is bound without its devices never starts."""
        return True

    @staticmethod
    def concerns(pod: Pod) -> bool:
        return bool(pod.shape.devices)

    @classmethod
    def of(cls, session: Session) -> Self:
        view = super().of(session)
        if view._looks_ahead != session.is_looking_ahead:
            view._looks_ahead = session.is_looking_ahead
            for key in view._claims.returning:
                view._hold(key, -1 if view._looks_ahead else +1)
        return view

    @cached_property
    def _usage(self) -> Usage:
        return self._claims.usage.copy()

    def follow(self, moves: Sequence[Move]) -> None:
        """A claim's devices are free once all its holders have gone."""
        for task, sign in moves:
            if task.pod.shape.devices:
                grants = {grant.claim: grant.allocation for grant in task.devices}
                for key in grants or self._claims.keys_of(task.pod):
                    self._hold(key, sign, grants.get(key))

    def _hold(self, key: str, sign: int, granted: Allocation | None = None) -> None:
        if (allocation := self._allocation(key) or granted) is None:
            return
        before = self._holders[key] if key in self._holders else self._claims.holders(key)
        self._holders[key] = after = before + sign
        if (before > 0) != (after > 0):
            self._usage.charge(allocation.devices, sign)
            if after <= 0:
                self._granted.pop(key, None)
            elif self._allocation(key) is None:
                self._granted[key] = allocation

    def _allocation(self, key: str) -> Allocation | None:
        claim = self._claims.assumed.get(key)
        return (claim and claim.allocation) or self._granted.get(key)

    def filter(self, task: Task) -> Iterable[Refusal]:
        if self._asks_others:
            return ()
        if obstacle := self._obstacle(task):
            return [Refusal(self.session.capacity.everywhere(), f"ruled out as {obstacle}", whatever_the_node=True)]
        refusals = list(self._by_allocated_claims(task))
        errors: list[Refusal] = []
        for search in self._searches(task):
            if search.nodes is not None and not self._devices.listed:
                refusals.append(Refusal(search.nodes, f"ruled out as {UNLISTED}", whatever_the_node=True))
            for refusal, is_error in search.survey.refusals(self._usage):
                if search.nodes is not None:
                    refusal.nodes = refusal.nodes & search.nodes
                refusal.obstacles, refusal.explains = partial(self._holders_near, search.survey), is_count_key
                (errors if is_error else refusals).append(refusal)
        refusals += self._by_quota(task)
        return [*self._widened(task, errors, refusals), *refusals] if errors else refusals

    def _holders_near(self, survey: Survey, row: int) -> Iterator[Task]:
        """The pods that hold anything in the node's pools, which may be shared with other nodes."""
        table, tasks = self.session.capacity.table, self.session.cache.tasks
        pools = {offer.pool for offer in survey.stocks[row].offers}
        if all(reach.node == table.names[row] for pool in pools for reach in pool.reaches):
            yield from (task for task in table.loads[row].tasks.values() if self.concerns(task.pod))
            return
        ids = {pool.id for pool in pools}
        for key, users in self._claims.users.items():
            if (allocation := self._allocation(key)) and any(each.id[:2] in ids for each in allocation.devices):
                yield from (tasks[uid] for uid in users)

    def _obstacle(self, task: Task) -> str:
        predicates = self.session.tiers.named(self.plugin_name)
        if task.pod.resource_claims and predicates and not predicates.argument(ENABLE):
            return f"{ENABLE} is false"
        return self._devices.wants(task.pod).obstacle

    def _by_allocated_claims(self, task: Task) -> Iterator[Refusal]:
        capacity = self.session.capacity
        for key in self._claims.keys_of(task.pod):
            if (allocation := self._allocation(key)) is None:
                continue
            claim = self._claims.assumed[key]
            if allocation.nodes is not None:
                elsewhere = ~matching(capacity.table, allocation.nodes)
                yield Refusal(elsewhere, f"out of reach of the devices of resource claim {claim.name}")
            joined = self._holders.get(key, 0) - self._claims.holders(key) if key in self._holders else 0
            if len(claim.consumers) + max(joined, 0) >= MOST_CONSUMERS and not claim.reserved_for(task.pod.uid):
                why = f"ruled out as resource claim {claim.name} has {MOST_CONSUMERS} consumers, the most that it may"
                yield Refusal(capacity.everywhere(), why, whatever_the_node=True)

    def _searches(self, task: Task) -> Iterator[_Search]:
        wants, table = self._devices.wants(task.pod), self.session.capacity.table
        keys = tuple(key for key in wants.keys if self._allocation(key) is None)
        specs = tuple(self._claims.assumed[key].spec for key in keys)
        if any(len(alternatives) > 1 for spec in specs for alternatives in spec.requests):
            specs = tuple(map(Quota(self.session, self.session.job(task.job)).within, specs))
        for lacking, nodes in self._by_lack(tuple(wants.extended)):
            extended = {resource: wants.extended[resource] for resource in lacking}
            counts: Counter[str] = Counter()
            for resource, device_class in extended.items():
                counts[device_class] += -(-task.pod.shape.requests[resource] // UNIT)
            all_keys = (*keys, task.pod.uid + EXTENDED) if extended else keys
            all_specs = (*specs, amounts.extended_spec(counts)) if extended else specs
            if all_keys:
                survey = Survey.of(all_specs, self._devices.inventory, table, self._usage)
                yield _Search(nodes, all_keys, extended, survey)

    def _by_lack(self, resources: tuple[str, ...]) -> Sequence[tuple[tuple[str, ...], Mask | None]]:
        """The nodes, by which of these extended resources they do not offer themselves."""
        table, nodes = self.session.capacity.table, self.session.cache.of(Node)

        def group() -> list[tuple[tuple[str, ...], Mask | None]]:
            lacks = [tuple(each for each in resources if not nodes[name].allocatable.get(each)) for name in table.names]
            return [(lack, np.array([each == lack for each in lacks])) for lack in sorted(set(lacks))]

        return table.memo(("served by devices", resources), group) if resources else [((), None)]

    def _search_on(self, task: Task, row: int) -> _Search | None:
        return next((each for each in self._searches(task) if each.nodes is None or each.nodes[row]), None)

    def _widened(self, task: Task, errors: list[Refusal], refusals: Sequence[Refusal]) -> list[Refusal]:
        """As in kube-scheduler, an error on a node that could otherwise take the pod stops it on every node."""
        capacity, served = self.session.capacity, self._devices.served
        plain = {name: n for name, n in task.pod.shape.requests.items() if not (is_device_key(name) or name in served)}
        feasible = capacity.fits(Shape(requests=plain), capacity.future)
        self._asks_others = True
        try:
            for refusal in (*refusals, *NodeChoice.of(self.session).filters(task)):
                feasible &= ~refusal.nodes
        finally:
            self._asks_others = False
        for error in errors:
            if np.count_nonzero(error.nodes & feasible):
                return [Refusal(capacity.everywhere(), f"ruled out as {error.why}", whatever_the_node=True)]
        return [Refusal(error.nodes, f"ruled out as {error.why}") for error in errors]

    def _by_quota(self, task: Task) -> Iterator[Refusal]:
        if not (quota := Quota(self.session, self.session.job(task.job))):
            return
        capacity, pod = self.session.capacity, task.pod
        claims = [self._claims.assumed[key] for key in self._claims.keys_of(pod)]
        for why in quota.unlisted(claim.spec for claim in claims):
            yield Refusal(capacity.everywhere(), why, pod_specific=True, whatever_the_node=True)
        unpaid = add_up(
            amounts.of_devices(claim.spec, claim.allocation.devices)
            for claim in claims
            if claim.allocation and self._pays_for_allocated(task, claim.key)
        )
        beyond: dict[str, Mask] = {}
        searches = list(self._searches(task))
        for search in searches:
            for counted, nodes in search.survey.by_amounts():
                total = add_up((unpaid, counted))
                if excess(total, pod.shape.requests) and (why := quota.exceeded_by(total)):
                    beyond[why] = beyond.get(why, False) | (nodes if search.nodes is None else nodes & search.nodes)
        if not searches and (why := quota.exceeded_by(unpaid)):
            beyond[why] = capacity.everywhere()
        for why, nodes in sorted(beyond.items()):
            yield Refusal(nodes, why, eviction_helps=True, pod_specific=True, is_limit=True, whatever_the_node=True)

    def _pays_for_allocated(self, task: Task, key: str) -> bool:
        return self._claims.payers.get(key) == task.pod.uid

    def scores(self, task: Task, rows: Ints) -> Ints | None:
        """Nodes with earlier alternatives score higher, and the best has a full score. None if there are none."""
        scores = np.zeros(len(rows), np.int64)
        for search in () if self._obstacle(task) else self._searches(task):
            scores += search.survey.scores[rows] * (1 if search.nodes is None else search.nodes[rows])
        return scores * 100 * POINT // scores.max() if scores.any() else None

    def has_alternatives(self, task: Task) -> bool:
        claims = filter(None, map(self._claims.assumed.get, self._claims.keys_of(task.pod)))
        return any(len(alternatives) > 1 for claim in claims for alternatives in claim.spec.requests)

    def closed_by_holds(self, task: Task) -> Iterator[Mask]:
        if not self._obstacle(task) and (reserved := self._reserved_against(task)):
            closed = np.zeros(len(self.session.capacity.table), np.bool_)
            for search in self._searches(task):
                for row, devices in reserved.items():
                    if (search.nodes is None or search.nodes[row]) and search.survey.outcome_on(row).picks:
                        closed[row] = self._solve_beside(search, row, devices).picks is None
            yield closed

    def _solve_beside(self, search: _Search, row: int, reserved: Sequence[AllocatedDevice]) -> Outcome:
        return search.survey.solve(row, self._usage.beside(reserved, search.survey.stocks[row].offers))

    def _reserved_against(self, task: Task) -> dict[int, list[AllocatedDevice]]:
        reserved: dict[int, list[AllocatedDevice]] = {}
        for hold in self.session.holds.against(task):
            if hold not in self._reserved:
                self._reserved[hold] = self._reserve_for(hold)
            for row, devices in self._reserved[hold].items():
                reserved.setdefault(row, []).extend(devices)
        return reserved

    def _reserve_for(self, hold: Hold) -> dict[int, list[AllocatedDevice]]:
        """The devices that a hold's pods will get once their nodes have emptied. Free ones come first."""
        cache, rows = self.session.cache, self.session.capacity.table.rows
        reserved: dict[int, list[AllocatedDevice]] = {}
        for placement in hold.placements:
            task, row = cache.tasks.get(placement.pod_uid), rows.get(placement.node)
            if task is None or row is None or task.node or not self.concerns(task.pod) or self._obstacle(task):
                continue
            if search := self._search_on(task, row):
                devices, stock = reserved.setdefault(row, []), search.survey.stocks[row]
                picks = self._solve_beside(search, row, devices).picks
                if picks is None:
                    free_first = Stock(tuple(sorted(stock.offers, key=lambda offer: self._usage.uses(offer.id))))
                    emptied = Usage().beside(devices, ())
                    picks = allocate(search.survey.specs, self._devices.inventory.classes, free_first, emptied).picks
                devices += (each for claim in picks or () for each in allocation_of(claim, placement.node).devices)
        return reserved

    def reserve(self, task: Task) -> Task:
        """The task's requests then have exactly what it counts for. A plan for later may get no devices at all."""
        if self._obstacle(task):
            return task
        row, pod = self.session.capacity.table.rows[task.node], self._devices.written(task.pod)
        grants = {key: Grant(key, found) for key in self._claims.keys_of(pod) if (found := self._allocation(key))}
        specs = {key: self._claims.assumed[key].spec for key in grants if self._pays_for_allocated(task, key)}
        if search := self._search_on(task, row):
            if (picks := self._picks(task, search, row)) is None:
                return task
            for key, spec, chosen in zip(search.keys, search.survey.specs, picks, strict=True):
                extended = search.extended if key.endswith(EXTENDED) else {}
                grants[key] = Grant(key, allocation_of(chosen, task.node), extended)
                if not self._is_paid_by_its_gang(task, key):
                    specs[key] = spec
        counted: Resources = add_up(amounts.of_devices(specs[key], grants[key].allocation.devices) for key in specs)
        shape = amounts.with_devices(pod.shape, counted, task.pod.shape.devices)
        return replace(task, pod=replace(pod, shape=shape), devices=tuple(grants.values()))

    def _picks(self, task: Task, search: _Search, row: int) -> Sequence[Sequence[Pick]] | None:
        reserved = self._reserved_against(task).get(row)
        beside = self._solve_beside(search, row, reserved).picks if reserved else None
        return beside or search.survey.outcome_on(row).picks

    def _is_paid_by_its_gang(self, task: Task, key: str) -> bool:
        """A shared claim counts once, and it is already among the requests of another pod of the job."""
        payer = self._claims.payers.get(key, task.pod.uid)
        return payer != task.pod.uid and self.session.cache.tasks[payer].job == task.job

    def needs_pre_bind(self, task: Task) -> bool:
        return bool(task.devices)

    def pre_bind(self, task: Task, row: int) -> Literal["ready", "waiting"] | RevertCause:
        pod, node = task.pod, self.session.cache.of(Node)[task.node]
        keys = self._claims.keys_of(pod)
        if any(not node.allocatable.get(resource) for resource in self._devices.wants(pod).extended):
            keys.append(pod.uid + EXTENDED)
        if keys and not self._devices.listed:
            return "waiting"
        answers = [writes.progress(self._claims, self._devices.inventory.pools, key, pod) for key in keys]
        return min(answers, key=lambda answer: (answer == "ready", answer == "waiting"), default="ready")

    @classmethod
    def has_work(cls, cache: Cache) -> bool:
        claims = cache.devices.claims
        return bool(claims.unused or claims.unseen)

    def commands(self) -> Iterator[Command]:
        """A shadow's claims are another scheduler's to write."""
        session = self.session
        if session.policy.flags.shadow:
            return
        held = (each for each in session.commands if isinstance(each, BindVolumes))
        tasks = [session.cache.tasks[each.uid] for each in held]
        placed = (session.job(task.job).placements[task.pod.name] for task in tasks)
        reservations = writes.reservations(self._claims, placed)
        yield from reservations.values()
        if self._devices.listed:
            yield from writes.releases(session, self._claims, reservations)
