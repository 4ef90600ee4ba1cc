"""Waits, evictions and utilisation, measured the same way for the record and for a what-if."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ...events.cluster import Node
from ...events.errors import BadInput, suggest
from ...events.quantity import UNIT
from ...events.resources import PODS, Resources, is_quota_key
from ...events.selectors import POOL_LABELS
from ...events.time import Millis
from ...projections.usage import gpus_in
from .lives import GroupLife, PodLife
from .timeline import Timeline

JobId: TypeAlias = tuple[str, str]
"""A job's name and UID, which a rerun keeps."""

NO_POOL = "(no pool)"
SIZES = ("1 pod", "2-8 pods", "9-64 pods", "over 64 pods", "1 GPU", "2-8 GPUs", "9-64 GPUs", "over 64 GPUs")
"""Of a job's minimum. A job is measured in pods only if it asks for no GPU."""


class Wait(NamedTuple):
    """From a job's arrival until its minimum of pods was bound, or until it or the run came to an end."""

    job: str
    queue: str
    duration: Millis
    started: bool
    size: str
    pool: str | None
    """That of the first of its pods to be bound, if any was."""


@dataclass
class Load:
    """What some pods did to the nodes."""

    evictions: int = 0
    held: Counter[str] = field(default_factory=Counter)
    """By resource, the amounts that the pods requested, times the milliseconds for which they ran."""

    def add(self, other: "Load") -> None:
        self.evictions += other.evictions
        self.held.update(other.held)


def percentile(waits: Iterable[Wait], percent: int) -> Millis | None:
    """Return the wait of that nearest rank. A job that never started counts with what it had waited."""
    durations = sorted(wait.duration for wait in waits)
    return durations[-(-len(durations) * percent // 100) - 1] if durations else None


def pool_label_of(timeline: Timeline, asked: str | None) -> str:
    """Return the label that was asked for, or else the usual one that most nodes have. Raises BadInput."""
    nodes_with = Counter(key for life in timeline.lives(Node) for key in life.last.labels)
    if asked and asked not in nodes_with:
        raise BadInput(f"no node in the log has the label {asked!r}{suggest(asked, nodes_with)}", "--pool-label")
    return asked or max(POOL_LABELS, key=nodes_with.__getitem__)


class Measures:
    """The figures of one run.

    So that runs of different lengths compare, use of the nodes counts only up to `end`, and a job in `horizons` is
    followed only up to its instant there.
    """

    def __init__(
        self, timeline: Timeline, end: Millis, pool_label: str = "", horizons: Mapping[JobId, Millis] | None = None
    ) -> None:
        self._horizons = horizons or {}
        self._timeline = timeline
        self._end = end
        self._pools = {life.last.name: life.last.labels.get(pool_label, NO_POOL) for life in timeline.lives(Node)}
        self.waits: dict[JobId, Wait] = dict(self._waits())
        """Jobs that ran before the timeline began have none."""
        self.sizes: dict[JobId, str] = {}
        self.loads: defaultdict[tuple[JobId, str, str], Load] = defaultdict(Load)
        """By job, queue and pool."""
        self.capacity: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By pool and resource, what the nodes could allocate, times the milliseconds for which they could."""
        self._add_up_pods()
        self._add_up_nodes()

    def _waits(self) -> Iterator[tuple[JobId, Wait]]:
        timeline, known = self._timeline, set()
        for life in timeline.groups:
            if (job := _id_of(life)) not in known and not life.ran_before:
                yield job, self._wait(life, timeline.queue_of(life), life.started, life.pods)
            known.add(job)
        for alone in timeline.pods:
            if timeline.is_lone_job(alone) and not (alone.opening and alone.first.node):
                yield _id_of(alone), self._wait(alone, timeline.queue_of(None), alone.bound, [alone])

    def _wait(self, life: GroupLife | PodLife, queue: str, started: Millis | None, pods: Sequence[PodLife]) -> Wait:
        job = _id_of(life)
        horizon = self._horizons.get(job, self._timeline.end)
        until = min(horizon, next(at for at in (started, life.gone, horizon) if at is not None))
        return Wait(job[0], queue, max(0, until - life.arrived), until == started, _size(life), self._pool(pods))

    def _pool(self, pods: Sequence[PodLife]) -> str | None:
        first = min(((life.bound, life.last.node) for life in pods if life.bound is not None), default=None)
        return self._pools.get(first[1], NO_POOL) if first else None

    def _add_up_pods(self) -> None:
        for life in self._timeline.pods:
            if life.bound is None or not (life.group or self._timeline.is_lone_job(life)):
                continue
            if (job := _id_of(life.group or life)) not in self.sizes:
                self.sizes[job] = _size(life.group or life)
            load = self.loads[job, self._timeline.queue_of(life.group), self._pools.get(life.last.node, NO_POOL)]
            load.evictions += life.evicted
            time = self._within(life.bound, life.gone if life.ended is None else life.ended)
            for resource, amount in life.last.shape.requests.items():
                if resource != PODS:
                    load.held[resource] += amount * time

    def _add_up_nodes(self) -> None:
        for life in self._timeline.lives(Node):
            ends: Sequence[Millis | None] = [*(at for at, _ in life.versions[1:]), life.gone]
            for (at, node), until in zip(life.versions, ends, strict=True):
                if time := self._within(at, until):
                    for resource, amount in node.allocatable.items():
                        self.capacity[self._pools[node.name]][resource] += amount * time

    def _within(self, since: Millis, until: Millis | None) -> Millis:
        return max(0, min(until or self._end, self._end) - max(since, self._timeline.start))


def _id_of(life: GroupLife | PodLife) -> JobId:
    if isinstance(life, PodLife):
        return life.first.key, life.first.uid
    group = life.first
    return life.name, group.owner.uid if group.owner and life.name != group.key else group.uid


def _size(life: GroupLife | PodLife) -> str:
    """A job that was never admitted may have no pods, and then only its minResources tells its size."""
    if isinstance(life, PodLife):
        pods, gpus = 1, _gpus(life.first.shape.requests)
    else:
        pods = max(life.first.min_member, 1)
        of_pods = sum(_gpus(each.first.shape.requests) for each in life.pods[:pods])
        gpus = max(of_pods, _gpus(life.first.min_resources or {}))
    return SIZES[4 * bool(gpus) + sum((gpus or pods) > bound for bound in (1, 8, 64))]


def _gpus(amounts: Resources) -> int:
    return gpus_in({name: amount for name, amount in amounts.items() if not is_quota_key(name)}) // UNIT
