"""The fake API server's objects, and the changes that its watcher has yet to see."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec.structs import replace

from ...events.backend import Listing, Observation
from ...events.base import Object
from ...events.events import Changed, Deleted
from ...events.objects import KINDS
from .agenda import Agenda

T = TypeVar("T", bound=Object)


class Store:
    """Holds objects by kind and key. Controllers hear of each change at once, and the scheduler when it next polls."""

    def __init__(self, agenda: Agenda, given_uids: Iterable[str] = ()) -> None:
        self.tables: dict[str, dict[str, Any]] = {kind: {} for kind in KINDS}
        self._agenda = agenda
        self._watchers: dict[str, list[Callable[[Any, Any], None]]] = {kind: [] for kind in KINDS}
        self._unseen: dict[str, Changed | Deleted] = {}
        self._spent = dict.fromkeys(given_uids, False)
        # The start is in every UID, so that two real-time runs on one log share none.
        self._uid_prefix = f"{agenda.now:x}"
        self._uid_count = 0

    def table(self, cls: type[T]) -> dict[str, T]:
        """Return the live objects of a kind by key. Write only through `put` and `remove`."""
        return self.tables[cls.kind]

    def watch(self, cls: type[T], watcher: Callable[[T | None, T | None], None]) -> None:
        """Call `watcher(old, new)` after each change."""
        self._watchers[cls.kind].append(watcher)

    def new_uid(self, given: str = "") -> str:
        """Return the given UID the first time that it is asked for, and otherwise one that nothing else has."""
        if given and not self._spent.get(given):
            self._spent[given] = True
            return given
        while True:
            self._uid_count += 1
            if (uid := f"{self._uid_prefix}-{self._uid_count:08d}") not in self._spent:
                return uid

    def stamped(self, new: T) -> T:
        return replace(new, uid=self.new_uid(new.uid), created=new.created or self._agenda.now)

    def apply(self, new: T, status: Iterable[str] = ()) -> T:
        """Create an object, or replace its namesake, whose identity and `status` fields it takes over."""
        if old := self.tables[new.kind].get(new.key):
            new = replace(new, **{field: getattr(old, field) for field in ("uid", "created", *status)})
        else:
            new = self.stamped(new)
        self.put(new)
        return new

    def put(self, new: Any) -> None:
        kind, key = new.kind, new.key
        table = self.tables[kind]
        old = table.get(key)
        if old == new:
            return
        table[key] = new
        self._unseen[new.uid] = Changed(new)
        for watcher in self._watchers[kind]:
            watcher(old, new)

    def remove(self, kind: str, key: str) -> None:
        if old := self.tables[kind].pop(key, None):
            # A watcher learns how a pod ended, even if its controller deletes it at once.
            ended_unseen = getattr(old, "finished", False) and old.uid in self._unseen
            self._unseen[f"{old.uid} gone" if ended_unseen else old.uid] = Deleted(kind, key, old.uid)
            for watcher in self._watchers[kind]:
                watcher(old, None)

    def take_changes(self) -> list[Observation]:
        """Return the last change to each object since the previous call."""
        changes: list[Observation] = list(self._unseen.values())
        self._unseen.clear()
        return changes

    def take_listings(self) -> list[Observation]:
        self._unseen.clear()
        return [Listing(kind, list(table.values())) for kind, table in self.tables.items()]

    def __len__(self) -> int:
        return sum(map(len, self.tables.values()))
