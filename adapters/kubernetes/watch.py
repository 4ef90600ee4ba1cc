"""Following one kind: list it, watch from there, resume after a break, and list again after a gap."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from urllib.parse import quote

import anyio
import msgspec
import structlog

from ...events.backend import Listing
from ...events.events import Changed, Deleted, FoundUnreadable
from ...events.objects import AnyObject
from ..manifests import API_KINDS
from .api import Api, Disconnected, Refused, Retry, collection_path, shallow
from .inbox import Inbox
from .listing import list_kind, may_go_without, read_object
from .mirror import Mirror, Observed
from .tuning import Tuning

log = structlog.get_logger()


class _Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Identified(msgspec.Struct):
    metadata: _Metadata


class _Failure(msgspec.Struct):
    code: int = 0
    message: str = ""


class _WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw  # An error arrives inside a 200, so the type comes first.


_decode_event = msgspec.json.Decoder(_WatchEvent).decode
_decode_identity = msgspec.json.Decoder(_Identified).decode


@dataclass
class WatchHealth:
    listed: bool = False
    absent: bool = False
    problem: str = ""
    """Why the kind is not being followed just now."""
    failures: int = 0


def _digest(item: AnyObject | FoundUnreadable) -> int:
    return hash(msgspec.json.encode(item))


class Needs:
    """Holds back the watch of each optional kind until an object shows that the kind is needed."""

    def __init__(self) -> None:
        self._dormant = {kind: (api.needed_by, asyncio.Event()) for kind, api in API_KINDS.items() if api.needed_by}

    def has(self, kind: str) -> bool:
        return kind not in self._dormant

    def note(self, seen: AnyObject) -> None:
        for kind in [kind for kind, (needed_by, _) in self._dormant.items() if needed_by(seen)]:
            self._dormant.pop(kind)[1].set()

    async def wait_for(self, kind: str) -> None:
        if kind in self._dormant:
            await self._dormant[kind][1].wait()


class Watcher:
    """Keeps one kind's mirror up to date, and puts each change to a kept field in the inbox."""

    def __init__(
        self,
        kind: str,
        api: Api,
        inbox: Inbox,
        mirror: Mirror,
        needs: Needs,
        tuning: Tuning,
        on_listed: Callable[[Listing], None],
    ) -> None:
        self.health = WatchHealth()
        self._kind = kind
        self._api = api
        self._inbox = inbox
        self._mirror = mirror
        self._needs = needs
        self._tuning = tuning
        self._on_listed = on_listed
        self._version = ""
        self._relist_wait = 0.0
        self._digests: dict[str, int] = {}
        """By UID, of what was last passed on. A second copy of each object would double the memory."""

    async def run(self) -> None:
        """List the kind and then watch it, until cancelled. Failures are retried, and shown in `health`."""
        self._version, self.health.listed = "", False
        await self._needs.wait_for(self._kind)
        failures = 0
        while True:
            started, wait = time.monotonic(), 0.0
            try:
                await self._follow()
            except Disconnected:
                pass  # Nothing is lost, and it is reported if the watch cannot be opened again.
            except Retry as failure:
                wait = failure.after
                self._failed(failure)
            except Refused as refusal:
                wait = self._refused(refusal)
            # A watch that ends at once, even cleanly, must not be reopened in a tight loop.
            failures = failures + 1 if time.monotonic() - started < self._tuning.watch_lifetime / 2 else 0
            if self.health.absent:
                wait = max(wait, self._tuning.absent_recheck)
            await anyio.sleep(max(wait, self._tuning.backoff(failures) * random.uniform(0.5, 1)))

    async def _follow(self) -> None:
        if not self._version:
            await self._inbox.wait_while_full()
            await self._list()
        if self._version:
            await self._watch()

    async def _list(self) -> None:
        listing, self._version = await list_kind(self._api, self._kind, self._tuning, self._saw_in_list)
        self._pass_on(listing)

    def _pass_on(self, listing: Listing) -> None:
        digests = {item.uid: _digest(item) for items in (listing.objects, listing.unreadable) for item in items}
        for uid in self._digests.keys() - digests.keys():
            self._mirror.forget(uid)
        self._digests = digests
        health = self.health
        if not (listing.absent and health.absent and health.listed):
            if listing.absent and may_go_without(self._kind):
                log.info("going on without a kind that is not served, or that the role may not read", kind=self._kind)
            self._inbox.add(listing)
        self._mirror.listed = health.listed = True
        health.absent = listing.absent
        if listing.absent:
            self._recovered()
        self._on_listed(listing)

    def _saw_in_list(self, observed: Observed) -> None:
        self._digests.setdefault(observed.uid, 0)  # So that it is forgotten even if this list breaks off.
        self._saw(observed)

    def _saw(self, observed: Observed) -> None:
        self._mirror.saw(observed)
        if observed.object:
            self._needs.note(observed.object)

    async def _watch(self) -> None:
        lifetime = random.randint(self._tuning.watch_lifetime, 2 * self._tuning.watch_lifetime)
        query = f"watch=true&allowWatchBookmarks=true&timeoutSeconds={lifetime}"
        path = f"{collection_path(self._kind)}?{query}&resourceVersion={quote(self._version, safe='')}"
        async with aclosing(self._api.stream(path, lifetime + self._tuning.request_timeout)) as stream:
            async for lines in stream:
                self._recovered()
                self._relist_wait = 0
                try:
                    for line in filter(None, lines):
                        self._handle(_decode_event(shallow(line)))
                except msgspec.DecodeError:
                    self._version = ""
                    raise Retry("the watch sent something that is not an event") from None
                await self._inbox.wait_while_full()

    def _handle(self, event: _WatchEvent) -> None:
        if event.type in ("ADDED", "MODIFIED"):
            self._changed(*read_object(self._kind, bytes(event.object)))
        elif event.type == "ERROR":
            failure = msgspec.json.decode(event.object, type=_Failure)
            raise Refused(f"HTTP {failure.code}: {failure.message}", status=failure.code)
        else:
            metadata = _decode_identity(event.object).metadata
            self._version = metadata.resource_version
            if event.type == "DELETED":
                self._deleted(metadata)

    def _changed(self, observed: Observed, item: AnyObject | FoundUnreadable) -> None:
        self._version = observed.version or self._version
        self._saw(observed)
        digest = _digest(item)
        if self._digests.get(observed.uid) == digest:
            return
        self._digests[observed.uid] = digest
        self._inbox.add(item if isinstance(item, FoundUnreadable) else Changed(item))

    def _deleted(self, metadata: _Metadata) -> None:
        self._digests.pop(metadata.uid, None)
        self._mirror.forget(metadata.uid)
        key = f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name
        self._inbox.add(Deleted(self._kind, key, metadata.uid))

    def _failed(self, failure: Retry) -> None:
        if failure.status == 404 and self._version and API_KINDS[self._kind].group:
            self._version = ""  # Its CRD may have been deleted, which the list will find out.
            return
        self._report(str(failure))
        if "Too large resource version" in str(failure):  # etcd was restored from a backup.
            self._version = ""

    def _refused(self, refusal: Refused) -> float:
        """Returns how long to wait. That grows with each refusal in a row, since every one costs a whole list."""
        if refusal.status != 429:
            self._version = ""
        if refusal.status == 403 and may_go_without(self._kind):
            self._pass_on(Listing(self._kind, absent=True))
        elif refusal.status == 403:
            self._report(f"Tephra's role must list and watch {API_KINDS[self._kind].plural}; {refusal}")
        elif refusal.status not in (404, 410):  # A deleted CRD and an expired version are routine.
            self._report(str(refusal))
        wait = self._relist_wait * random.uniform(1, 2)
        self._relist_wait = min(max(4 * self._relist_wait, self._tuning.first_retry), self._tuning.longest_relist)
        return wait

    def _report(self, problem: str) -> None:
        self.health.failures += 1
        if problem != self.health.problem:
            log.warning("watch interrupted; retrying", kind=self._kind, cause=problem)
        self.health.problem = problem

    def _recovered(self) -> None:
        if self.health.problem:
            log.info("watch resumed", kind=self._kind)
            self.health.problem = ""
