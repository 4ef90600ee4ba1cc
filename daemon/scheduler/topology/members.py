"""A gang's waiting tasks as kinds of interchangeable ones, and the rules that tie those kinds to each other."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ....events.pods import Pod, Spread
from ....events.selectors import HOSTNAME, ZONE
from ....events.storage import PVC
from ....projections.nodes import Ints
from ....projections.storage import claim_keys, spans_nodes
from ....projections.tasks import ALLOCATED, Task
from ..fit import spread
from ..fit.labels import Domains, domains, named
from ..fit.neighbours import Neighbours, Selection
from ..fit.pod_affinity import PodAffinity
from ..framework.hooks import FILTER
from ..framework.job import Job
from ..framework.plugin import Reads
from ..framework.session import Session
from ..framework.subgroups import SubGroup
from .survey import Survey, network_for

_MOST_RELATED = 64
"""Relating kinds costs the square of their number. With more, only the filters keep their rules, and no count does."""


@dataclass(eq=False)
class Kind:
    """Tasks that every filter treats alike. They are placed in order."""

    tasks: list[Task]
    group: SubGroup | None
    rows: list[int] = field(default_factory=list)
    """The nodes of those that the search has placed."""

    @property
    def pod(self) -> Pod:
        return self.tasks[0].pod

    @property
    def left(self) -> int:
        return len(self.tasks) - len(self.rows)

    @property
    def next(self) -> Task:
        return self.tasks[len(self.rows)]


class Rule(NamedTuple):
    """Some kinds, and the division of the nodes in which they keep together or apart."""

    kinds: list[Kind]
    domains: Domains
    running: Sequence[int] = ()
    """The nodes of pods that were placed before the search, and are bound by the rule too."""

    @property
    def rows(self) -> list[int]:
        return [*self.running, *(row for kind in self.kinds for row in kind.rows)]


class Following(NamedTuple):
    """A kind's required pod affinity."""

    wanted: Selection
    keys: list[str]
    selected: list[Kind]
    leaders: list[Kind]
    """Those of `selected` that do not follow the same pods, and so can open a new domain to the kind."""


class Members:
    def __init__(self, session: Session, job: Job, tasks: Sequence[Task]) -> None:
        self._session = session
        self._job = job
        self._table = session.capacity.table
        affinity = PodAffinity.of(session)
        pods = {task.pod.shape.key: task.pod for task in tasks}.values()
        self.selections = list(dict.fromkeys(each for pod in pods for each in self._counted_by(pod)))
        """The descriptions of pods that the gang's filters count."""
        filters = (plugin for plugin in session.tiers.plugins if hasattr(plugin, FILTER.method))
        by_name = any(plugin.reads & Reads.IDENTITY for plugin in filters)
        self._intricate = len(self.selections) > _MOST_RELATED
        if self._intricate:
            self.selections, by_name = [], True
        kinds: dict[Hashable, Kind] = {}
        for task in tasks:
            pod, group = task.pod, job.subgroup_of(task)
            seen_as = (frozenset(affinity.barring(pod)), *(each.includes(pod) for each in self.selections))
            key = (task.signature, group, pod.claims, seen_as, by_name and pod.name)
            kinds.setdefault(key, Kind([], group)).tasks.append(task)
        self.kinds = list(kinds.values())
        self._related = self.kinds if len(self.kinds) <= _MOST_RELATED else []

    def _counted_by(self, pod: Pod) -> Iterator[Selection]:
        affinity = PodAffinity.of(self._session)
        if wanted := affinity.wanted_by(pod):
            yield wanted
        yield from (affinity.selection(term, pod.namespace) for term in pod.shape.anti_affinity if not term.weight)
        yield from (spread.counted(pod, constraint) for constraint in pod.shape.spread if constraint.required)

    def _selected(self, selection: Selection) -> list[Kind]:
        return [kind for kind in self._related if selection.includes(kind.pod)]

    @cached_property
    def following(self) -> dict[Kind, Following]:
        affinity, found = PodAffinity.of(self._session), {}
        wishes = {kind: affinity.wanted_by(kind.pod) for kind in self._related}
        keys = {kind: sorted({t.topology_key for t in kind.pod.shape.affinity if not t.weight}) for kind in wishes}
        for kind, wanted in wishes.items() if enforces(self._session, "PodAffinity") else ():
            if wanted:
                selected = self._selected(wanted)
                leaders = [other for other in selected if (wishes[other], keys[other]) != (wanted, keys[kind])]
                found[kind] = Following(wanted, keys[kind], selected, leaders)
        return found

    @cached_property
    def spreading(self) -> list[tuple[Kind, Spread, list[Kind]]]:
        """Each required constraint that counts its own kind, with all the kinds that it counts."""
        kinds = self._related if enforces(self._session, "PodTopologySpread") else []
        constraints = ((kind, each) for kind in kinds for each in kind.pod.shape.spread if each.required)
        found = ((kind, each, self._selected(spread.counted(kind.pod, each))) for kind, each in constraints)
        return [(kind, each, counted) for kind, each, counted in found if each.selector and kind in counted]

    @cached_property
    def apart(self) -> list[Rule]:
        """Kinds of which a domain takes one pod in all, as they repel each other or want one host port."""
        affinity = PodAffinity.of(self._session)
        repelling: dict[tuple[Selection, str], dict[Kind, None]] = {}
        clashing: dict[Hashable, dict[Kind, None]] = {}
        for kind in self.kinds:
            pod = kind.pod
            for term in pod.shape.anti_affinity if enforces(self._session, "PodAffinity") else ():
                if not term.weight and (selection := affinity.selection(term, pod.namespace)).includes(pod):
                    repelling.setdefault((selection, term.topology_key), {})[kind] = None
            for port in pod.shape.ports if enforces(self._session, "NodePorts") else ():
                clashing.setdefault(port, {})[kind] = None
        for (selection, _), kinds in repelling.items():
            # The others repel one more pod, such as their launcher, though it has no such term of its own.
            alone = (kind for kind in self._selected(selection) if kind not in kinds and len(kind.tasks) == 1)
            kinds.update(dict.fromkeys(list(islice(alone, 1))))
        rules = [Rule(list(kinds), domains(self._table, key)) for (_, key), kinds in repelling.items()]
        return rules + [Rule(list(kinds), named(self._table)) for kinds in clashing.values()]

    @cached_property
    def confined(self) -> dict[SubGroup, Rule]:
        """Each sub-group with a hard topology, and the widest HyperNodes that it may take. No filter knows of this."""
        if network_for(self._session, self._job) is None:
            return {}
        tree, rows = Survey.of(self._session).tree, self._table.rows
        rules: dict[SubGroup, Rule] = {}
        for kind in self.kinds:
            group = kind.group
            if group and group.policy.topology and (limit := tree.limit(group.policy.topology)) < tree.top:
                if group not in rules:
                    tasks = (self._job.placements.get(task.pod.name, task) for task in group.members)
                    running = [rows[task.node] for task in tasks if task.state in ALLOCATED and task.node in rows]
                    rules[group] = Rule([], tree.widest(limit), running)
                rules[group].kinds.append(kind)
        return rules

    def together(self, needed: Sequence[Kind]) -> list[Rule]:
        """Kinds whose pods all end in one domain, given that these kinds cannot be done without."""
        rules = list(self.confined.values())
        for key in sorted({key for following in self.following.values() for key in following.keys}):
            rules += (Rule(kinds, domains(self._table, key)) for kinds in self._drawn_together(key, needed))
        for claim, kinds in self._new_volumes:
            label = ZONE if spans_nodes(claim) else HOSTNAME
            if sum(len(kind.tasks) for kind in kinds) > 1 and domains(self._table, label).labelled.all():
                rules.append(Rule(kinds, domains(self._table, label)))
        return rules + [Rule(kinds, named(self._table)) for kinds in self._sharing_devices()]

    def _sharing_devices(self) -> Iterator[list[Kind]]:
        """The kinds that share a resource claim which will get the devices of one node."""
        devices = self._session.cache.devices
        for key, users in self._device_users.items():
            claim = devices.claims.assumed.get(key)
            if users.total() > 1 and claim and claim.spec.requests and not claim.allocation and self._devices_are_local:
                yield [kind for kind, count in users.items() if count == len(kind.tasks)]

    @cached_property
    def _device_users(self) -> dict[str, Counter[Kind]]:
        """By resource claim, how many pods of each kind use it."""
        claims, users = self._session.cache.devices.claims, defaultdict[str, Counter[Kind]](Counter)
        for kind in self.kinds:
            for task in kind.tasks if kind.pod.shape.devices else ():
                for key in claims.keys_of(task.pod):
                    users[key][kind] += 1
        return users

    @cached_property
    def _devices_are_local(self) -> bool:
        return self._session.cache.devices.inventory.is_local

    def stands_alone(self, kind: Kind) -> bool:
        """Whether no other member can open a node to the kind."""
        shape = kind.pod.shape
        return not any(not term.weight for term in shape.affinity) and not any(each.required for each in shape.spread)

    def fills_nodes_singly(self, kind: Kind) -> bool:
        """Whether a pod of the kind bears on no node but its own, so that as many fit in one order as in any."""
        shape, claims = kind.pod.shape, self._session.cache.devices.claims.assumed
        if kind.pod.claims or kind.group in self.confined or any(not term.weight for term in shape.anti_affinity):
            return False
        own = ((claims.get(key), users) for key, users in self._device_users.items() if kind in users)
        private = all(users.total() == 1 and not (claim and claim.allocation) for claim, users in own)
        return not shape.devices or (private and self._devices_are_local)

    def _drawn_together(self, key: str, needed: Sequence[Kind]) -> list[list[Kind]]:
        """Followers of pods that do not exist yet join those pods' domain, if it can be only one."""
        neighbours = Neighbours.of(self._session)
        waiting = {k: f for k, f in self.following.items() if key in f.keys and not neighbours.counts(f.wanted).any()}
        sets: dict[Kind, list[Kind]] = {}
        for kind, following in waiting.items():
            if kind in following.selected and not following.leaders:
                sets[kind] = sets.get(following.selected[0]) or list(following.selected)
            elif sum(len(each.tasks) for each in following.selected) == 1:
                sets.setdefault(following.selected[0], list(following.selected))
        for _ in waiting:
            for kind, (_, _, selected, _) in waiting.items():
                joined = sets.get(selected[0], []) if selected and kind in needed else []
                if joined and kind not in joined and all(each in joined for each in selected):
                    joined += sets.get(kind, [kind])
                    sets.update(dict.fromkeys(joined, joined))
        return list({id(kinds): kinds for kinds in sets.values()}.values())

    @cached_property
    def _unbound(self) -> list[tuple[PVC, list[Kind]]]:
        known, users = self._session.cache.of(PVC), dict[str, list[Kind]]()
        for kind in self.kinds:
            for key in claim_keys(kind.pod):
                users.setdefault(key, []).append(kind)
        return [(known[key], kinds) for key, kinds in sorted(users.items()) if key in known and not known[key].bound]

    @property
    def _new_volumes(self) -> Iterator[tuple[PVC, list[Kind]]]:
        """The claims that only provisioning can serve."""
        index = self._session.cache.indexes.storage
        for claim, kinds in self._unbound if enforces(self._session, "VolumeBinding") else ():
            if not (index.unclaimed[claim.storage_class] or index.reserved[claim.key]):
                yield claim, kinds

    @cached_property
    def has_twins(self) -> bool:
        """Whether nodes that agree in every count are alike. With particular volumes, cards or devices they are not."""
        pieces = self._unbound or any(kind.pod.shape.cards or kind.pod.shape.devices for kind in self.kinds)
        return not (pieces or self._intricate)

    @cached_property
    def divisions(self) -> list[Domains]:
        """The divisions of the nodes that any of the gang's rules speaks of."""
        shapes = [kind.pod.shape for kind in self.kinds]
        keys = {t.topology_key for shape in shapes for t in (*shape.affinity, *shape.anti_affinity) if not t.weight}
        keys.update(each.topology_key for shape in shapes for each in shape.spread if each.required)
        keys.update([ZONE] if self._unbound else ())
        confining = dict.fromkeys(rule.domains for rule in self.confined.values())
        return [*(domains(self._table, key) for key in sorted(keys)), *confining]

    def counts(self) -> Iterator[Ints]:
        """For each selection, how many of its pods are on each node."""
        return map(Neighbours.of(self._session).counts, self.selections)

    def models(self) -> Iterator[Ints]:
        """For each of the gang's resources that queues count by model, a number for each node's model."""
        for resource, label in self._session.switches.resource_flavors.items():
            if any(resource in kind.pod.shape.requests for kind in self.kinds):
                yield domains(self._table, label).of_row

    @cached_property
    def order_matters(self) -> bool:
        """Whether placing one pod now can spoil an arrangement that has that very pod on that very node."""
        constraints = sum(each.required for kind in self.kinds for each in kind.pod.shape.spread)
        if constraints > 1 or (constraints and len(self.kinds) > 1):
            return True
        return any(kind in following.selected and following.leaders for kind, following in self.following.items())


def enforces(session: Session, predicate: str) -> bool:
    """Whether a filter of the plugin `predicates` is on."""
    plugin = session.tiers.named("predicates")
    return bool(plugin and plugin.is_on(FILTER.switch) and plugin.argument(f"predicate.{predicate}Enable"))
