"""The parts put together: watches feed the news, commands go to the dispatcher, statuses to the outbox."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar
from urllib.parse import quote

import anyio
import structlog

from ...events.backend import BackendOptions, Listing, Observation
from ...events.cards import CardConfig
from ...events.commands import (
    Admit,
    Bind,
    BindVolumes,
    Command,
    Evict,
    ReleaseClaim,
    ReserveClaim,
    RevertVolumes,
    Ungate,
)
from ...events.errors import BadInput
from ...events.events import Answered, FoundUnreadable
from ...events.lease import Lease
from ...events.status import Status
from ...events.time import Millis
from ..manifests import WATCHED_KINDS
from . import clock, metrics, pods, volumes
from .api import Api, Json, Refused, Retry, Throttle, object_path, section
from .credentials import Credentials
from .devices import Claims
from .dispatch import Dispatcher, OpenCommand
from .groups import Groups
from .inbox import Inbox
from .lease import KubernetesLease
from .listing import list_kind, read_object
from .mirror import Mirrors
from .outbox import Outbox
from .permissions import Permission, is_allowed
from .publisher import Publisher
from .tuning import Tuning
from .watch import Needs, Watcher, WatchHealth

log = structlog.get_logger()

_Result = TypeVar("_Result")
_ONE_OFF_ATTEMPTS = 3
_DRAIN_RECHECK = 0.02


@dataclass(frozen=True, kw_only=True)
class Stats:
    news: int
    """Observations that `poll` has yet to give."""
    open_commands: int
    retries: int
    queued: dict[str, int]
    """Statuses and Events not yet written, by sort."""
    dropped: dict[str, int]
    """Those that never will be, because a buffer was full or the API server refused them."""
    watches: dict[str, WatchHealth]


@asynccontextmanager
async def open_backend(options: BackendOptions, tuning: Tuning | None = None) -> AsyncIterator["KubernetesBackend"]:
    credentials = await Credentials.load(options.kubeconfig, options.master)
    backend = KubernetesBackend(credentials, options, tuning or Tuning())
    try:
        await backend.check_connection()
        yield backend
    finally:
        with anyio.CancelScope(shield=True):
            await backend.close()


class KubernetesBackend:
    """The `Backend` for a real cluster.

    Nothing is watched or written before the first `poll` or `submit`, so a standby costs the cluster nothing.
    """

    def __init__(self, credentials: Credentials, options: BackendOptions, tuning: Tuning) -> None:
        self._credentials = credentials
        self._tuning = tuning
        self._shadow = options.flags.shadow
        throttle = Throttle(options.qps, options.burst)
        self._api = api = Api(credentials, throttle, tuning.request_timeout, read_only=self._shadow)
        self._inbox = Inbox(tuning.inbox_limit)
        mirrors = Mirrors()
        self._groups = Groups(api, mirrors.groups, mirrors.pods)
        self._claims = Claims(api, mirrors.claims, mirrors.classes)
        self._outbox: Outbox = Outbox(lambda: self._dispatcher.active > 0, tuning)
        self._dispatcher = Dispatcher(self._attempt, self._answer, self._outbox.wake, tuning)
        self._publisher = Publisher(api, self._outbox, mirrors, self._groups, options.flags)
        self._needs = Needs()
        self._watchers = {
            kind: Watcher(kind, api, self._inbox, mirrors.of(kind), self._needs, tuning, self._publisher.listed)
            for kind in WATCHED_KINDS
        }
        self._leases: list[tuple[Lease, Api]] = []
        self._started = asyncio.Event()
        self._watches: anyio.CancelScope | None = None
        # A task of its own holds the task group, so that the caller's errors are not wrapped in an ExceptionGroup.
        self._background = asyncio.create_task(self._run())
        self._background.add_done_callback(lambda _: self._inbox.wake())

    def now(self) -> Millis:
        return clock.now()

    async def poll(self, until: Millis | None) -> Sequence[Observation]:
        """Return what was observed since the last call, waiting for the first of it until `until`.

        If a bug has ended the background work, that error is raised here, as the scheduler would otherwise go on
        without seeing the cluster.
        """
        self._started.set()
        if not self._background.done():
            news = await self._inbox.take(None if until is None else (until - clock.now()) / 1000)
        if self._background.done():
            self._background.result()
        return news

    def submit(self, commands: Sequence[Command]) -> None:
        # Nothing is decided before the first poll, so these come from the log.
        inherited = not self._started.is_set()
        self._started.set()
        for command in commands:
            if self._shadow:
                self._inbox.add(Answered(command.type, command.uid, "skipped"))
            else:
                self._publisher.withdraw_before(command)
                self._dispatcher.submit(command, inherited=inherited)

    def publish(self, statuses: Sequence[Status]) -> None:
        self._started.set()
        if not self._shadow:
            for status in statuses:
                self._publisher.publish(status)

    def relist(self) -> None:
        """Give a fresh `Listing` of every kind, as a new epoch needs."""
        if self._watches:
            self._watches.cancel()
            self._inbox.keep_only_answers()

    def lease(
        self,
        namespace: str,
        name: str,
        identity: str,
        *,
        duration: float = 15,
        renew_deadline: float = 10,
        retry_period: float = 2,
    ) -> Lease:
        """From now on, writes wait while this lease is not held. Times are in seconds."""
        if not duration > renew_deadline > 1.2 * retry_period > 0:
            raise BadInput("a lease's duration must exceed its renew deadline, and that 1.2 retry periods")
        if not identity:
            raise BadInput("a lease's holder needs an identity")
        api = Api(self._credentials, Throttle(0, 0), renew_deadline / 2, read_only=self._shadow)
        lease = KubernetesLease(
            api, namespace, name, identity, duration=duration, renew_deadline=renew_deadline, retry_period=retry_period
        )
        self._leases.append((lease, api))
        self._api.may_write = lease.held
        return lease

    def stats(self) -> Stats:
        return Stats(
            news=self._inbox.size,
            open_commands=self._dispatcher.open,
            retries=self._dispatcher.retries + self._outbox.retries,
            queued=self._outbox.queued(),
            dropped=dict(self._outbox.dropped),
            watches={
                kind: replace(watcher.health) for kind, watcher in self._watchers.items() if self._needs.has(kind)
            },
        )

    async def check_connection(self) -> None:
        """Unlike /version, discovery is closed to strangers, so it also tries the credentials."""

        async def discover() -> None:
            if "versions" not in (await self._api.get("/api")).json():
                raise Refused("it does not answer as Kubernetes does")

        await self._one_off(discover, "cannot use the API server")

    async def missing_permissions(self, needed: Iterable[Permission]) -> list[Permission]:
        return [
            permission
            for permission in needed
            if not await self._one_off(partial(is_allowed, self._api, permission), "cannot check permissions")
        ]

    async def list_once(self, kinds: Iterable[str] = WATCHED_KINDS) -> list[Listing]:
        """Read the cluster as it stands, without watching it or writing anything."""
        return [
            (await self._one_off(partial(list_kind, self._api, kind, self._tuning), f"cannot list {kind}"))[0]
            for kind in kinds
        ]

    async def read_config_map(self, key: str) -> dict[str, str] | None:
        """Return the data of `namespace/name`, or None if there is no such ConfigMap or we may not read it."""
        namespace, _, name = (quote(part, safe="") for part in key.partition("/"))

        async def read() -> dict[str, str] | None:
            reply = await self._api.get(f"/api/v1/namespaces/{namespace}/configmaps/{name}")
            return None if reply.status in (403, 404) else section(reply.json(), "data")

        return await self._one_off(read, f"cannot read ConfigMap {key}")

    async def read_card_config(self, key: str) -> Listing:
        """Return the vGPU device plugin's ConfigMap, if there is one. The kind is `absent` if we may not read it."""

        async def read() -> Listing:
            reply = await self._api.get(object_path(CardConfig.kind, quote(key)))
            if reply.status in (403, 404):
                return Listing(CardConfig.kind, absent=reply.status == 403)
            _, item = read_object(CardConfig.kind, reply.accepted())
            if isinstance(item, FoundUnreadable):
                return Listing(CardConfig.kind, unreadable=[item])
            return Listing(CardConfig.kind, [item])

        return await self._one_off(read, f"cannot read ConfigMap {key}")

    async def read_node_load(self) -> list[dict[str, float]]:
        """Return the percent of cpu and of memory in use, each by node, from the custom metrics API."""
        return [
            await self._one_off(partial(metrics.read_percent, self._api, name), f"cannot read the custom metric {name}")
            for name in metrics.NODE_METRICS
        ]

    async def read_containers(self, pod: str) -> list[Json]:
        """Return the containers of `namespace/name` as its spec has them. This needs only the right to list pods."""
        found = await self._one_off(partial(self._api.find, "pod", pod), f"cannot read pod {pod}")
        return list(found["spec"]["containers"]) if found else []

    async def drain(self, seconds: float) -> bool:
        """Wait that long at most for commands and statuses to finish, and tell whether they did."""
        with anyio.move_on_after(seconds):
            while self._unfinished() and self._api.may_write() and not self._background.done():  # noqa: ASYNC110
                await anyio.sleep(_DRAIN_RECHECK)
        return not self._unfinished()

    async def close(self) -> None:
        """Give what is under way a short time, stop, and only then hand over a lease that is still held."""
        try:
            if not await self.drain(self._tuning.exit_grace):
                unwritten = sum(self._outbox.queued().values())
                log.warning("stopping with work left", commands=self._dispatcher.open, statuses=unwritten)
        finally:
            self._background.cancel()
            await asyncio.gather(self._background, return_exceptions=True)
            await self._api.close()
            for lease, api in self._leases:
                if lease.held():
                    await lease.release()
                await api.close()

    def _unfinished(self) -> bool:
        return self._dispatcher.open > 0 or any(self._outbox.queued().values())

    async def _one_off(self, request: Callable[[], Awaitable[_Result]], failure_means: str) -> _Result:
        """Make a request for a person who is waiting: try a few times, and then raise `BadInput` with the cause."""
        attempts = 0
        while True:
            try:
                return await request()
            except (Retry, Refused) as failure:
                attempts += 1
                if isinstance(failure, Refused) or not failure.after or attempts == _ONE_OFF_ATTEMPTS:
                    raise BadInput(f"{failure_means}: {failure}", self._credentials.access.server) from None
                await asyncio.sleep(failure.after)

    async def _run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._credentials.keep_fresh)
            await self._started.wait()
            tasks.start_soon(self._watch)
            tasks.start_soon(self._dispatcher.run)
            tasks.start_soon(self._outbox.run)
            tasks.start_soon(self._publisher.remind, self._tuning.event_refresh)

    async def _watch(self) -> None:
        """Follow every kind, and start again from a list whenever `relist` cancels the watches."""
        while True:
            async with anyio.create_task_group() as watches:
                self._watches = watches.cancel_scope
                for watcher in self._watchers.values():
                    watches.start_soon(watcher.run)

    async def _attempt(self, pending: OpenCommand) -> None:
        match command := pending.command:
            case Bind():
                await pods.bind(self._api, command, pending)
            case Admit():
                await self._groups.admit(command)
            case Ungate():
                await pods.ungate(self._api, command)
            case BindVolumes():
                await volumes.bind_volumes(self._api, command)
            case RevertVolumes():
                await volumes.revert_volumes(self._api, command)
            case ReserveClaim():
                await self._claims.reserve(command)
            case ReleaseClaim():
                await self._claims.release(command)
            case Evict():
                await pods.evict(self._api, command)

    def _answer(self, command: Command, outcome: Answered) -> None:
        self._inbox.add(outcome)
        if isinstance(command, Bind) and outcome.result == "done":
            self._publisher.bound(command)
