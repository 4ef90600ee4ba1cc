"""Plays Volcano's queue controller."""

from collections import Counter

from msgspec.structs import replace

from ...events.batch import ROOT_QUEUE, PodGroup, Queue
from .agenda import Agenda
from .store import Store

_SHUT = ("Closing", "Closed")


class Queues:
    """Closing spreads to a queue's children, and ends once its groups are gone. Nothing reopens one."""

    def __init__(self, store: Store, agenda: Agenda, default_queue: str) -> None:
        self._store = store
        self._agenda = agenda
        self._default_queue = default_queue
        self._queues = store.table(Queue)
        self._groups: Counter[str] = Counter()
        self._declared: set[str] = set()
        store.watch(PodGroup, self._group_changed)

    def apply(self, queue: Queue, with_state: bool = False) -> None:
        if not queue.parent and queue.name != ROOT_QUEUE:
            queue = replace(queue, parent=ROOT_QUEUE)
        # A built-in queue has no status of its own to keep from its first manifest.
        self._store.apply(queue, ("state",) if queue.name in self._declared and not with_state else ())
        self._declared.add(queue.name)
        self._agenda.soon(self._sync)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if new:
            self._groups[new.queue or self._default_queue] += 1
        if old:
            name = old.queue or self._default_queue
            self._groups[name] -= 1
            if not self._groups[name] and name in self._queues and self._queues[name].state == "Closing":
                self._agenda.soon(self._sync)

    def _sync(self) -> None:
        children: dict[str, list[Queue]] = {}
        for queue in self._queues.values():
            if queue.state not in _SHUT:
                children.setdefault(queue.parent, []).append(queue)
        shut = [queue for queue in self._queues.values() if queue.state in _SHUT]
        while shut:
            queue = shut.pop()
            shut += children.pop(queue.name, ())
            if queue.state != "Closed":
                self._store.put(replace(queue, state="Closing" if self._groups[queue.name] else "Closed"))
