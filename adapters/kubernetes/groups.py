"""Writing to PodGroups. They have no status subresource, so each write sends back the whole watched object."""

import asyncio
import uuid
from weakref import WeakValueDictionary

from ...events.commands import Admit
from ...events.status import GroupForecast, GroupStatus, Notice
from ...events.time import format_instant
from . import clock
from .api import Api, Json, Refused, Retry, object_path, section
from .mirror import ObjectMirror, PodMirror

_STARTED = ("Running", "Unknown", "Completed")
_EXPECTED_START, _LATEST_START = "tephra.sh/expected-start", "tephra.sh/latest-start"


class Groups:
    """Writes to one group take turns, so an older status cannot land on top of a newer admission."""

    def __init__(self, api: Api, mirror: ObjectMirror, pods: PodMirror) -> None:
        self._api = api
        self._originals = mirror
        self._pods = pods
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def admit(self, command: Admit) -> None:
        async with self._locks.setdefault(command.uid, asyncio.Lock()):
            group = self._originals.latest(command.uid)
            if group is None:
                raise Refused("the PodGroup is gone", for_good=True)
            if self._has_started(command.job, group):
                return
            # Sent even if our copy says Inqueue already: only the server knows that the copy is current.
            group["status"] = {**section(group, "status"), "phase": "Inqueue"}
            await self._originals.put(self._api, object_path("group", command.job), group)

    def _has_started(self, key: str, group: Json) -> bool:
        """The phase alone cannot tell: a job that has lost its pods still says Running for a moment."""
        if section(group, "status").get("phase") not in _STARTED:
            return False
        if not self._pods.listed:
            raise Retry("waiting for the list of pods")
        minimum = section(group, "spec").get("minMember")
        return self._pods.placed[key] >= max(minimum if isinstance(minimum, int) else 0, 1)

    def changes_phase(self, status: GroupStatus) -> bool:
        try:
            group = self._originals.latest(status.uid)
        except Retry:
            return True
        return group is not None and section(group, "status").get("phase") != status.phase

    async def show(self, status: GroupStatus) -> Notice | None:
        """Returns the Event that is due if the condition changed."""
        async with self._locks.setdefault(status.uid, asyncio.Lock()):
            group = self._originals.latest(status.uid)
            if group is None:
                return None
            shown = section(group, "status")
            counts = {"running": status.running, "succeeded": status.succeeded, "failed": status.failed}
            changes: Json = {name: count for name, count in counts.items() if shown.get(name, 0) != count}
            if shown.get("phase") != status.phase:
                changes["phase"] = status.phase
            listed = shown.get("conditions")
            before = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
            if (conditions := _conditions_for(status, before)) != before:
                changes["conditions"] = conditions
            forecast_removed = status.scheduled and _annotate(group, {})
            if changes or forecast_removed:
                group["status"] = shown | changes
                await self._originals.put(self._api, object_path("group", status.key), group)
            is_news = (status.waiting or status.scheduled) and conditions[-1] not in before
            return condition_notice(status) if is_news else None

    async def show_forecast(self, forecast: GroupForecast) -> None:
        times = {_EXPECTED_START: forecast.start, _LATEST_START: forecast.latest}
        wanted = {key: format_instant(at) for key, at in times.items() if at is not None}
        async with self._locks.setdefault(forecast.uid, asyncio.Lock()):
            group = self._originals.latest(forecast.uid)
            if group is None or section(group, "status").get("phase") in ("Running", "Completed"):
                return
            if _annotate(group, {_EXPECTED_START: "never"} if forecast.never else wanted):
                await self._originals.put(self._api, object_path("group", forecast.key), group)


def _annotate(group: Json, forecast: dict[str, str]) -> bool:
    """Make these the group's forecast annotations. False if they are already."""
    shown = section(group["metadata"], "annotations")
    wanted = {key: value for key, value in shown.items() if key not in (_EXPECTED_START, _LATEST_START)} | forecast
    if wanted != shown:
        group["metadata"]["annotations"] = wanted
    return wanted != shown


def condition_notice(status: GroupStatus) -> Notice:
    return Notice(
        kind="group",
        key=status.key,
        uid=status.uid,
        reason="Unschedulable" if status.waiting else "Scheduled",
        message=status.waiting or "pod group is ready",
        warning=bool(status.waiting),
    )


def _conditions_for(status: GroupStatus, shown: list[Json]) -> list[Json]:
    """Return the group's conditions, with the one that holds now last, and no other of Volcano's two true.

    Volcano's job controller reports the true condition with the latest time, and times are whole seconds.
    """
    wanted = _true_condition(status)
    conditions = [
        _stamped({"type": each["type"], "status": "False"})
        if each.get("type") in ("Scheduled", "Unschedulable") and each.get("status") == "True"
        else each
        for each in shown
        if wanted is None or each.get("type") != wanted["type"]
    ]
    if wanted is not None:
        unchanged = [each for each in shown if wanted.items() <= each.items()]
        conditions.append(unchanged[0] if unchanged else _stamped(wanted))
    return conditions


def _true_condition(status: GroupStatus) -> Json | None:
    if status.waiting:
        return {"type": "Unschedulable", "status": "True", "reason": "NotEnoughResources", "message": status.waiting}
    if status.scheduled:
        return {"type": "Scheduled", "status": "True", "reason": "tasks in gang are ready to be scheduled"}
    return None


def _stamped(condition: Json) -> Json:
    return condition | {"transitionID": str(uuid.uuid4()), "lastTransitionTime": clock.timestamp()}
