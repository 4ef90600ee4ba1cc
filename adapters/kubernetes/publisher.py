"""Telling users what the scheduler thinks: statuses, and the Kubernetes Events that go with them."""

import asyncio
import time
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ...events.backend import Listing
from ...events.batch import ROOT_QUEUE
from ...events.commands import Admit, Bind, Command
from ...events.policy import Flags
from ...events.status import GroupForecast, GroupStatus, Notice, PodStatus, QueueStatus, Status
from ...events.time import format_instant
from ..manifests import API_KINDS
from .api import Api
from .groups import Groups, condition_notice
from .mirror import Mirrors
from .outbox import Lane, Outbox
from .pods import condition_of, show_condition
from .queues import create_queue, show_allocated


class _Occurrence(NamedTuple):
    notice: Notice
    nanos: int
    """When it happened, however late it is written. It also names the Event, so a repeat is harmless."""


class Publisher:
    """Queues each status in the outbox, and records an Event when a write changes what a pod or group shows."""

    def __init__(self, api: Api, outbox: Outbox, mirrors: Mirrors, groups: Groups, flags: Flags) -> None:
        self._api = api
        self._mirrors = mirrors
        self._groups = groups
        self._flags = flags
        self._new_queues = outbox.lane("new-queues", partial(create_queue, api), urgent=True)
        self._phases = outbox.lane("group-phases", self._show_group, urgent=True)
        self._group_details = outbox.lane("group-statuses", self._show_group)
        self._forecasts = outbox.lane("group-forecasts", groups.show_forecast)
        self._queues = outbox.lane("queue-statuses", partial(show_allocated, api, mirrors.queues))
        self._pods = outbox.lane("pod-conditions", self._show_pod)
        # Apart, so that an eviction's Event never waits behind those of a whole backlog.
        self._notices = outbox.lane("notices", self._post_event)
        self._pod_events = outbox.lane("pod-events", self._post_event)
        self._waiting_groups: dict[str, tuple[GroupStatus, float]] = {}
        self._allocations: dict[str, QueueStatus] = {}
        self._last_nanos = 0
        mirrors.queues.on_change = self._restore_allocation

    def publish(self, status: Status) -> None:
        match status:
            case PodStatus():
                if status.uid in self._pods or not self._mirrors.pods.shows(status.uid, condition_of(status)):
                    self._pods.put(status.uid, status)
            case GroupStatus():
                self._publish_group(status)
            case GroupForecast():
                self._forecasts.put(status.uid, status)
            case QueueStatus():
                self._allocations[status.uid] = status
                self._queues.put(status.uid, status)
            case Notice():
                self._record(self._notices, status)

    def withdraw_before(self, command: Command) -> None:
        """Take back what was queued before this command and would contradict it."""
        if isinstance(command, Bind):
            self._pods.withdraw(command.uid)
        elif isinstance(command, Admit) and (older := self._withdraw_group(command.uid)):
            self._publish_group(replace(older, phase="Inqueue") if older.phase == "Pending" else older)

    def bound(self, bind: Bind) -> None:
        message = f"Successfully assigned {bind.pod} to {bind.node}"
        self._record(
            self._pod_events, Notice(kind="pod", key=bind.pod, uid=bind.uid, reason="Scheduled", message=message)
        )

    def listed(self, listing: Listing) -> None:
        if listing.kind == "queue" and not listing.absent and not self._flags.shadow:
            present = {queue.key for queues in (listing.objects, listing.unreadable) for queue in queues}
            for name in (ROOT_QUEUE, self._flags.default_queue):
                if name not in present:
                    self._new_queues.put(name, name)

    async def remind(self, interval: float) -> None:
        """Events expire, so a group that still waits says so again now and then."""
        while True:
            await asyncio.sleep(interval / 10)
            now = time.monotonic()
            for uid, (status, told_at) in list(self._waiting_groups.items()):
                if uid not in self._mirrors.groups:
                    del self._waiting_groups[uid]
                elif now - told_at >= interval:
                    self._waiting_groups[uid] = (status, now)
                    self._record(self._notices, condition_notice(status))

    def _restore_allocation(self, uid: str) -> None:
        """Volcano's queue controller, or a person, may overwrite a queue's status. The write is skipped if not."""
        if uid not in self._mirrors.queues:
            self._allocations.pop(uid, None)
        elif status := self._allocations.get(uid):
            self._queues.put(uid, replace(status))  # A copy, so that a write under way does not count for it.

    def _publish_group(self, status: GroupStatus) -> None:
        self._withdraw_group(status.uid)
        lane = self._phases if self._groups.changes_phase(status) else self._group_details
        lane.put(status.uid, status)
        _, told_at = self._waiting_groups.pop(status.uid, (None, time.monotonic()))
        if status.waiting:
            self._waiting_groups[status.uid] = (status, told_at)

    def _withdraw_group(self, uid: str) -> GroupStatus | None:
        return self._phases.withdraw(uid) or self._group_details.withdraw(uid)

    async def _show_group(self, status: GroupStatus) -> None:
        if notice := await self._groups.show(status):
            self._record(self._notices, notice)

    async def _show_pod(self, status: PodStatus) -> None:
        if notice := await show_condition(self._api, self._mirrors.pods, status):
            self._record(self._pod_events, notice)

    def _record(self, lane: Lane[_Occurrence], notice: Notice) -> None:
        self._last_nanos = max(time.time_ns(), self._last_nanos + 1)
        lane.put(notice, _Occurrence(notice, self._last_nanos))

    async def _post_event(self, occurrence: _Occurrence) -> None:
        notice, nanos = occurrence
        served, at = API_KINDS[notice.kind], format_instant(nanos // 1_000_000)
        namespace, _, name = notice.key.rpartition("/")
        scheduler = self._flags.scheduler_names[0]
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": f"{name[:230].rstrip('.-')}.{nanos:x}"},
            "involvedObject": {
                "apiVersion": served.api_version,
                "kind": served.api_kind,
                "namespace": namespace,
                "name": name,
                "uid": notice.uid,
            },
            "type": "Warning" if notice.warning else "Normal",
            "reason": notice.reason,
            "message": notice.message,
            "source": {"component": scheduler},
            "reportingComponent": scheduler,
            "firstTimestamp": at,
            "lastTimestamp": at,
            "count": 1,
        }
        reply = await self._api.write("POST", f"/api/v1/namespaces/{namespace or 'default'}/events", event)
        if reply.status != 409 and b"NamespaceTerminating" not in reply.body:
            reply.accepted()
