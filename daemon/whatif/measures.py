"""Waits, evictions and utilisation, measured the same way for the record and for a what-if."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...events.cluster import Node
from ...events.resources import PODS
from ...events.time import Millis
from .chronicle import Chronicle


class Wait(NamedTuple):
    """From a job's arrival until its minimum of pods was bound, or until it or the run came to an end."""

    job: str
    queue: str
    duration: Millis
    started: bool


@dataclass
class QueueMeasures:
    waits: list[Wait] = field(default_factory=list)
    evictions: int = 0
    utilisation: dict[str, float] = field(default_factory=dict)
    """By resource, the part of all the nodes' time that the queue's pods held."""

    def percentile(self, percent: int) -> Millis | None:
        """By nearest rank. A job that never started counts with what it had waited."""
        durations = sorted(wait.duration for wait in self.waits)
        return durations[-(-len(durations) * percent // 100) - 1] if durations else None


class Measures:
    """Utilisation counts up to `end`, so that runs of different lengths compare."""

    def __init__(self, chronicle: Chronicle, end: Millis) -> None:
        self._chronicle = chronicle
        self._end = end
        self.waits: dict[tuple[str, str], Wait] = dict(self._waits())
        """By a job's name and UID, which a rerun keeps. Jobs that ran before the chronicle began have none."""
        self.queues: dict[str, QueueMeasures] = {}
        for wait in self.waits.values():
            self._queue(wait.queue).waits.append(wait)
        self._add_up_pods()

    def _queue(self, name: str) -> QueueMeasures:
        return self.queues.setdefault(name, QueueMeasures())

    def _waits(self) -> Iterator[tuple[tuple[str, str], Wait]]:
        chronicle, known = self._chronicle, set()
        for life in chronicle.groups:
            group = life.first
            identity = life.name, group.owner.uid if group.owner and life.name != group.key else group.uid
            if identity not in known and not life.ran_before:
                yield identity, self._wait(life.name, chronicle.queue_of(life), life.arrived, life.started, life.gone)
            known.add(identity)
        for alone in chronicle.pods:
            pod = alone.first
            if chronicle.is_lone_job(alone) and not (alone.opening and pod.node):
                queue = chronicle.queue_of(None)
                yield (pod.key, pod.uid), self._wait(pod.key, queue, alone.arrived, alone.bound, alone.gone)

    def _wait(self, job: str, queue: str, arrived: Millis, started: Millis | None, gone: Millis | None) -> Wait:
        until = next(at for at in (started, gone, self._chronicle.end) if at is not None)
        return Wait(job, queue, max(0, until - arrived), started is not None)

    def _add_up_pods(self) -> None:
        held: dict[str, Counter[str]] = {}
        for life in self._chronicle.pods:
            if life.bound is None or not (life.group or self._chronicle.is_lone_job(life)):
                continue
            queue = self._chronicle.queue_of(life.group)
            self._queue(queue).evictions += life.evicted
            time = self._within(life.bound, life.gone if life.ended is None else life.ended)
            total = held.setdefault(queue, Counter())
            for resource, amount in life.last.shape.requests.items():
                total[resource] += amount * time
        capacity = self._capacity()
        for queue, total in held.items():
            self._queue(queue).utilisation = {
                resource: amount / capacity[resource]
                for resource, amount in sorted(total.items())
                if capacity[resource] and resource != PODS
            }

    def _capacity(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for life in self._chronicle.lives(Node):
            ends: Sequence[Millis | None] = [*(at for at, _ in life.versions[1:]), life.gone]
            for (at, node), until in zip(life.versions, ends, strict=True):
                time = self._within(at, until)
                for resource, amount in node.allocatable.items():
                    total[resource] += amount * time
        return total

    def _within(self, since: Millis, until: Millis | None) -> Millis:
        return max(0, min(until or self._end, self._end) - max(since, self._chronicle.start))
