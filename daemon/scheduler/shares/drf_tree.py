"""Hierarchical dominant shares over the tree that queues' annotations describe, with jobs as its leaves."""

import re
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from ....events.annotations import HIERARCHY, HIERARCHY_WEIGHTS
from ....events.resources import Amounts, Resources, accumulate, plus
from ..framework.job import Job
from ..framework.queues import QueueState
from ..framework.session import Session

Path = tuple[str, ...]
Rank = tuple[tuple[bool, Fraction], ...]

_DECIMAL = re.compile(r"[0-9]{1,18}(\.[0-9]{0,18})?")


class _Branch(NamedTuple):
    allocated: Amounts
    share: int
    saturated: bool
    """It can take no more: a resource that it holds is fully granted, or used up in the cluster."""


class DrfTree:
    def __init__(self, session: Session, share: Callable[[Amounts], int]) -> None:
        self._session = session
        self._share = share
        self._paths: dict[QueueState, Path] = {}
        self._weights: dict[Path, Fraction | int] = {}
        for queue in session.ledger.queues.values():
            if queue.load.unfinished and queue.sound:
                self._add(queue)
        self._leaves: dict[QueueState, tuple[object, list[_Branch]]] = {}
        self._ranks: tuple[int, dict[QueueState, Rank]] = (-1, {})

    def _add(self, queue: QueueState) -> None:
        annotations = queue.spec.annotations
        path = self._paths[queue] = tuple(annotations.get(HIERARCHY, f"root/{queue.name}").split("/"))
        weights = annotations.get(HIERARCHY_WEIGHTS, "").split("/")
        for depth in range(1, len(path) + 1):
            written = weights[depth - 1].strip() if depth <= len(weights) else ""
            self._weights.setdefault(path[:depth], _weight(written))

    def ranks(self, changed: Mapping[Job, Amounts] | None = None) -> dict[QueueState, Rank]:
        """Each queue's sort key, from the root down; with `changed`, as if those jobs held those amounts."""
        version = self._session.ledger.version
        if changed:
            return self._rank(changed)
        if self._ranks[0] != version:
            self._ranks = (version, self._rank({}))
        return self._ranks[1]

    def _rank(self, changed: Mapping[Job, Amounts]) -> dict[QueueState, Rank]:
        held: Resources = {}
        for queue in self._paths:
            accumulate(held, queue.allocated)
        for job, amounts in changed.items():
            accumulate(held, amounts)
            accumulate(held, job.allocated, -1)
        used_up = frozenset(r for r, total in self._session.cache.nodes.total.items() if held.get(r, 0) >= total)
        children: dict[Path, list[_Branch]] = {path: [] for path in self._weights}
        for queue, path in self._paths.items():
            children[path] += self._jobs_of(queue, used_up, changed)
        branches: dict[Path, _Branch] = {}
        for path in sorted(children, key=len, reverse=True):
            branches[path] = self._join(children[path])
            if len(path) > 1:
                children[path[:-1]].append(branches[path])
        keys = {path: (b.saturated, Fraction(b.share, self._weights[path])) for path, b in branches.items()}
        return {q: tuple(keys[path[:depth]] for depth in range(2, len(path) + 1)) for q, path in self._paths.items()}

    def _jobs_of(self, queue: QueueState, used_up: frozenset[str], changed: Mapping[Job, Amounts]) -> list[_Branch]:
        session = self._session
        state = (queue.version, used_up)
        altered = any(job.queue is queue for job in changed)
        if not altered and queue in self._leaves and self._leaves[queue][0] == state:
            return self._leaves[queue][1]
        # Of like jobs that hold nothing, the last stands for all: they add nothing but their wish for more.
        keys = {key for members in queue.load.running.values() for _, key in members}
        keys.update(members[-1][1] for members in queue.load.waiting.values())
        keys.update(
            job.key
            for job in (*session.jobs.values(), *changed)
            if job.queue is queue and (job.placements or job in changed)
        )
        leaves = []
        for job in map(session.job, keys):
            allocated = changed.get(job, job.allocated)
            request = plus(job.record.allocated, job.record.requested)
            saturated = any(name in used_up or n >= request.get(name, n + 1) for name, n in allocated.items())
            leaves.append(_Branch(allocated, self._share(allocated), saturated))
        if not altered:
            self._leaves[queue] = (state, [leaf._replace(allocated=dict(leaf.allocated)) for leaf in leaves])
        return leaves

    def _join(self, children: Iterable[_Branch]) -> _Branch:
        """Unsaturated children are scaled down to the poorest, so that one rich child does not starve its siblings."""
        children = list(children)
        poorest = min((child.share for child in children if child.share and not child.saturated), default=0)
        total: Resources = {}
        for child in children:
            if child.saturated:
                accumulate(total, child.allocated)
            elif child.share:
                accumulate(total, {name: n * poorest // child.share for name, n in child.allocated.items()})
        return _Branch(total, self._share(total), all(child.saturated for child in children))


@lru_cache(maxsize=256)
def _weight(written: str) -> Fraction | int:
    """It may have a fraction. One that is below 1 or cannot be read is 1."""
    if not _DECIMAL.fullmatch(written):
        return 1
    return max(int(written) if written.isdecimal() else Fraction(written), 1)
