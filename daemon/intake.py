"""Observations to entries: only what the cache does not know yet is an event."""

from collections.abc import Iterable

from msgspec.structs import replace

from ..events.backend import Listing, Observation
from ..events.events import (
    CONFIG,
    OUTCOME,
    Answered,
    Changed,
    Configured,
    Deleted,
    Entry,
    Event,
    FoundUnreadable,
    Listed,
)
from ..events.objects import KINDS, AnyObject
from ..events.time import Millis
from ..projections.cache import Cache

_RANK = {kind: rank for rank, kind in enumerate(KINDS)}


def entries_for(cache: Cache, news: Iterable[Observation], at: Millis) -> list[Entry]:
    """One entry for each kind that has news. A new policy keeps the flags in force."""
    policy = cache.policy
    outcomes: list[Event] = []
    kinds: dict[str, _KindChanges] = {}
    for observation in news:
        if isinstance(observation, Answered):
            outcomes.append(observation)
        elif isinstance(observation, Configured):
            policy = replace(observation.policy, flags=policy.flags)
        else:
            kind = observation.object.kind if isinstance(observation, Changed) else observation.kind
            changes = kinds.get(kind) or kinds.setdefault(kind, _KindChanges(cache, kind))
            changes.observe(observation)

    entries = []
    if policy is not cache.policy and policy != cache.policy:
        entries.append(Entry(CONFIG, at, [Configured(policy)]))
    if outcomes:
        entries.append(Entry(OUTCOME, at, outcomes))
    for kind in sorted(kinds, key=_RANK.__getitem__):
        if events := kinds[kind].events:
            entries.append(Entry(kind, at, events))
    return entries


class _KindChanges:
    """The events of one kind, each judged against the cache and the events before it."""

    def __init__(self, cache: Cache, kind: str) -> None:
        self.events: list[Event] = []
        self._cache = cache
        self._kind = kind
        self._stored = cache.objects[kind]
        self._objects: dict[str, AnyObject | None] = {}
        self._unreadables: dict[str, FoundUnreadable | None] = {}
        self._listed: Listed | None = None

    def observe(self, observation: Changed | Deleted | FoundUnreadable | Listing) -> None:
        if isinstance(observation, Changed):
            self._change(observation.object)
        elif isinstance(observation, Deleted):
            self._delete(observation.key, observation.uid)
        elif isinstance(observation, FoundUnreadable):
            self._note_unreadable(observation)
        else:
            self._compare(observation)

    def _object(self, key: str) -> AnyObject | None:
        return self._objects[key] if key in self._objects else self._stored.get(key)

    def _known_unreadable(self, key: str) -> FoundUnreadable | None:
        return self._unreadables[key] if key in self._unreadables else self._cache.unreadable.get((self._kind, key))

    def _change(self, new: AnyObject) -> None:
        key = new.key
        if (old := self._object(key)) is not None:
            if old.uid != new.uid:
                self._delete(key, old.uid)
            elif old == new and not self._known_unreadable(key):
                return
        self._objects[key], self._unreadables[key] = new, None
        self.events.append(Changed(new))

    def _delete(self, key: str, uid: str) -> None:
        old, unreadable = self._object(key), self._known_unreadable(key)
        if old and old.uid == uid:
            self._objects[key] = None
        elif not unreadable or unreadable.uid != uid:
            return
        self._unreadables[key] = None
        self.events.append(Deleted(self._kind, key, uid))

    def _note_unreadable(self, event: FoundUnreadable) -> None:
        old = self._object(event.key)
        if old and event.uid and old.uid != event.uid:
            self._delete(event.key, old.uid)
        if self._known_unreadable(event.key) != event:
            self._unreadables[event.key] = event
            self.events.append(event)

    def _compare(self, listing: Listing) -> None:
        before = len(self.events)
        known = {*self._stored, *self._objects, *self._unreadables}
        known.update(key for kind, key in self._cache.unreadable if kind == self._kind)
        known.difference_update(present.key for present in listing.objects)
        known.difference_update(present.key for present in listing.unreadable)
        for key in sorted(known):
            if gone := self._object(key) or self._known_unreadable(key):
                self._delete(key, gone.uid)
        for present in listing.objects:
            self._change(present)
        for unreadable in listing.unreadable:
            self._note_unreadable(unreadable)
        listed = Listed(self._kind, listing.absent)
        if len(self.events) > before or listed != self._last_listed():
            self._listed = listed
            self.events.append(listed)

    def _last_listed(self) -> Listed | None:
        if self._listed is None and self._kind in self._cache.listed:
            return Listed(self._kind, self._kind in self._cache.absent)
        return self._listed
