"""A timeline in the report format of `tephra simulate`."""

from typing import Any

from ...events.pods import Pod
from ...events.status import GroupStatus, PodStatus
from ...events.storage import PVC
from ...events.time import SECOND, Millis
from ...projections.cache import Cache
from ...projections.status import StatusBoard
from ..simulate import Report, queue_entries
from .lives import GroupLife, PodLife
from .timeline import Timeline


def report_of(timeline: Timeline, cache: Cache, origin: Millis) -> Report:
    """Return the report of a timeline, given the cache at its end. Times count from `origin`."""

    def seconds(instant: Millis) -> float:
        return max(0, instant - origin) / SECOND

    def pod_entry(life: PodLife) -> dict[str, Any]:
        pod = life.last
        return {
            "phase": pod.phase if life.gone is None or life.ended is not None else "Deleted",
            "node": pod.node or None,
            "createdAt": seconds(life.arrived),
            "boundAt": None if life.bound is None else seconds(life.bound),
            "reason": reasons.get(pod.uid) if life.gone is None else None,
        }

    reasons = _reasons(cache, timeline.end)
    return {
        "time": seconds(timeline.end),
        "pods": {life.last.key: pod_entry(life) for life in timeline.pods},
        "jobs": _job_entries(timeline, reasons),
        "queues": queue_entries(cache, timeline.end),
        "claims": {key: {"phase": claim.phase} for key, claim in cache.of(PVC).items()},
        "commands": [
            {"at": seconds(at), "type": command.type, "pod": command.pod, "node": command.node}
            for at, command in timeline.commands
        ],
    }


def _reasons(cache: Cache, now: Millis) -> dict[str, str]:
    """Return what each waiting pod and group shows, by UID."""
    reasons = {}
    for status in StatusBoard().update(cache, cache.jobs.values(), now):
        if isinstance(status, PodStatus):
            reasons[status.uid] = status.message
        elif isinstance(status, GroupStatus) and status.waiting and status.phase != "Completed":
            reasons[status.uid] = status.waiting
    return reasons


def _job_entries(timeline: Timeline, reasons: dict[str, str]) -> dict[str, dict[str, Any]]:
    entries: dict[str, dict[str, Any]] = {}
    for life in timeline.groups:
        group = life.last
        if life.gone is None or _completed(life):
            phase = group.phase if life.gone is None else "Completed"
            entries[life.name] = {
                "phase": phase,
                "queue": timeline.queue_of(life),
                "reason": reasons.get(group.uid),
            }
        else:
            entries.pop(life.name, None)
    for alone in timeline.pods:
        pod = alone.last
        if timeline.is_lone_job(alone) and (alone.gone is None or alone.ended is not None):
            queue = timeline.queue_of(None)
            entries[pod.key] = {"phase": _lone_phase(pod), "queue": queue, "reason": reasons.get(pod.uid)}
    return entries


def _completed(life: GroupLife) -> bool:
    aborted = life.torn_down and all(pod.gone is not None for pod in life.pods)
    return life.last.phase == "Completed" or life.finished or aborted


def _lone_phase(pod: Pod) -> str:
    return "Completed" if pod.finished else "Running" if pod.node else "Inqueue"
