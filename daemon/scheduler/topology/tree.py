"""The HyperNodes laid over the node table, as vectors."""

from collections.abc import Mapping
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ....events.batch import HyperNode, Topology
from ....projections.cache import Cache
from ....projections.hypernodes import matcher, pattern_error, wiring
from ....projections.nodes import Ints, Mask, NodeTable
from ..fit.labels import Domains, selected, versioned

Floats: TypeAlias = NDArray[np.float64]


class Tree:
    """A *domain* is a HyperNode's index, in order of tier and name. The last is a root that holds every node.

    A node may be in several HyperNodes of one tier. A broken tree has the root alone.
    """

    def __init__(self, hypernodes: Mapping[str, HyperNode], table: NodeTable) -> None:
        parents, faults, flaws = wiring(hypernodes)
        self.fault = faults[min(faults)] if faults else ""
        self.flaw = flaws[min(flaws)] if flaws else ""
        given = sorted(hypernodes.values(), key=lambda each: (each.tier, each.name))
        ordered = [] if faults else given
        self.root = len(ordered)
        self.top = max((each.tier for each in ordered), default=0) + 1
        self.names = [*(each.name for each in ordered), ""]
        self.tiers: Ints = np.array([*(each.tier for each in ordered), self.top], np.int64)
        self._named_tiers = {each.tier_name: each.tier for each in reversed(given) if each.tier_name}

        domains = {name: domain for domain, name in enumerate(self.names)}
        self._parents = np.array([domains[parents.get(name, "")] for name in self.names], np.int64)
        steps = [np.arange(len(self.names))]
        while (steps[-1] != self.root).any():
            steps.append(self._parents[steps[-1]])
        self.lineage: Ints = np.array(steps)
        """A column for each domain: itself and then its ancestors, filled up with the root."""

        members: list[set[int]] = [set() for _ in self.names]
        for domain, own in enumerate(_own_rows(ordered, table)):
            for ancestor in set(self.lineage[:, domain].tolist()):
                members[ancestor] |= own
        members[self.root] = set(range(len(table)))
        self.rows: list[Ints] = [np.array(sorted(rows), np.int64) for rows in members]
        self.sizes: Ints = np.array([len(rows) for rows in members], np.int64)
        self._pair_rows = np.concatenate(self.rows)
        self._pair_domains = np.repeat(np.arange(len(members)), self.sizes)
        self._masks: dict[int, Mask] = {}
        self._widest: dict[int, Domains] = {}
        self.allocatable: Floats = np.array([self.totals(line) for line in table.allocatable])

    def limit(self, topology: Topology) -> int:
        """The highest tier that pods may span. Only a hard limit at a known tier is below the root."""
        tier = self._tier_of(topology)
        return min(tier, self.top) if topology.hard and tier is not None else self.top

    def enforces(self, topology: Topology) -> bool:
        """A hard topology with no known tier asks for nothing."""
        return not topology.hard or self._tier_of(topology) is not None

    def _tier_of(self, topology: Topology) -> int | None:
        tier = topology.highest_tier
        return self._named_tiers.get(topology.highest_tier_name) if tier is None else tier

    def totals(self, by_node: Ints) -> Floats:
        """Summed by domain. In floats, because the memory of a whole cluster may not fit an int64."""
        summed = np.bincount(self._pair_domains, by_node[self._pair_rows], len(self.names))
        return summed.astype(np.float64, copy=False)

    def gathered(self, by_domain: Floats, tier: int) -> Floats:
        """Domains up to this tier keep their values. Each higher one gets the sum of the highest such beneath it."""
        low = self.tiers <= tier
        highest = np.where(low & ~low[self._parents], by_domain, 0)
        sums = np.bincount(self.lineage.ravel(), np.tile(highest, len(self.lineage)))
        sums[self.root] = highest.sum()
        return np.where(low, by_domain, sums)

    def mask(self, domain: int) -> Mask:
        """The same object each time, so callers never write to it."""
        if domain not in self._masks:
            self._masks[domain] = np.zeros(self.sizes[self.root], np.bool_)
            self._masks[domain][self.rows[domain]] = True
        return self._masks[domain]

    def beneath(self, domain: int) -> Mask:
        """For each domain, whether it is this one or descends from it."""
        found: Mask = np.logical_or.reduce(self.lineage == domain)
        return found

    @cached_property
    def above(self) -> list[Ints]:
        """For each node, the domains that hold it, the lowest first."""
        by_row = self._pair_domains[np.argsort(self._pair_rows, kind="stable")]
        return np.split(by_row, np.bincount(self._pair_rows).cumsum())[:-1]

    @cached_property
    def leaves(self) -> Ints:
        """For each node, the lowest domain that holds it."""
        return np.array([domains[0] for domains in self.above], np.int64)

    @cached_property
    def racks(self) -> Ints:
        """For each node, its lowest HyperNode. One that is in none has a number of its own, past those of domains."""
        return np.where(self.leaves == self.root, len(self.names) + np.arange(len(self.leaves)), self.leaves)

    def widest(self, tier: int) -> Domains:
        """The nodes, grouped by their highest HyperNode of at most this tier."""
        if tier not in self._widest:
            low = (above[self.tiers[above] <= tier] for above in self.above)
            self._widest[tier] = Domains(self.names[found[-1]] if len(found) else None for found in low)
        return self._widest[tier]

    @cached_property
    def homes(self) -> dict[int, Ints]:
        """For each tier, each node's first domain there, or -1."""
        homes = {tier: np.full(self.sizes[self.root], -1, np.int64) for tier in self.tiers.tolist()}
        for domain in reversed(range(len(self.names))):
            homes[int(self.tiers[domain])][self.rows[domain]] = domain
        return homes


def tree_of(cache: Cache) -> Tree:
    table = cache.nodes.table
    return versioned(table, Tree, cache.versions[HyperNode.kind], lambda: Tree(cache.of(HyperNode), table))


def _own_rows(hypernodes: list[HyperNode], table: NodeTable) -> list[set[int]]:
    """The nodes that each HyperNode selects itself."""
    members = [[member for member in each.members if member.is_node] for each in hypernodes]
    matching = _rows_by_pattern({member.pattern for own in members for member in own}, table)
    found = []
    for own in members:
        rows = {table.rows[member.name] for member in own if member.name in table.rows}
        for member in own:
            rows.update(matching.get(member.pattern, ()))
            if member.selector is not None:
                rows.update(np.flatnonzero(selected(table, member.selector)).tolist())
        found.append(rows)
    return found


def _rows_by_pattern(patterns: set[str], table: NodeTable) -> dict[str, list[int]]:
    rows: dict[str, list[int]] = {p: [] for p in sorted(patterns) if p and not pattern_error(p)}
    match = matcher(tuple(rows))
    for row, name in enumerate(table.names if rows else ()):
        for pattern in match(name):
            rows[pattern].append(row)
    return rows
