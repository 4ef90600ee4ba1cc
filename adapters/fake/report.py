"""The report of a run, and the little that must be remembered for it."""

from collections.abc import Mapping
from typing import Any

from ...events.base import Value
from ...events.batch import PodGroup
from ...events.pods import Pod
from ...events.storage import PVC
from ...events.time import SECOND, Millis
from .agenda import Agenda
from .bare_pods import bare_group_name
from .pods import Pods
from .store import Store


class _PodRecord(Value, frozen=True):
    phase: str
    node: str
    created: Millis
    bound: Millis | None


class _CommandRecord(Value, frozen=True):
    at: Millis
    type: str
    pod: str
    node: str


class Ledger:
    """Remembers what is gone from the store. Without `history` it remembers none of it."""

    def __init__(self, store: Store, agenda: Agenda, pods: Pods, default_queue: str, history: bool) -> None:
        self.group_reasons: dict[str, str] = {}
        """By UID."""
        self._store = store
        self._agenda = agenda
        self._pods = pods
        self._default_queue = default_queue
        self._history = history
        self._start = agenda.now
        self._gone_pods: dict[str, _PodRecord] = {}
        self._groupless_jobs: dict[str, tuple[str, str, str]] = {}
        self._commands: list[_CommandRecord] = []
        store.watch(PodGroup, self._group_changed)
        if history:
            store.watch(Pod, self._pod_changed)

    def note_command(self, command_type: str, pod: str, node: str) -> None:
        if self._history:
            self._commands.append(_CommandRecord(self._agenda.now, command_type, pod, node))

    def note_job(self, key: str, queue: str, phase: str, outcome: str = "") -> None:
        """Say how the report is to show a job for as long as it has no group."""
        if self._history:
            self._groupless_jobs[key] = queue, phase, outcome

    def forget_job(self, key: str) -> None:
        self._groupless_jobs.pop(key, None)

    def report(self, queues: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
        return {
            "time": self._seconds(self._agenda.now),
            "pods": self._pod_entries(),
            "jobs": self._job_entries(),
            "queues": dict(queues),
            "claims": {key: {"phase": claim.phase} for key, claim in self._store.table(PVC).items()},
            "commands": [
                {"at": self._seconds(each.at), "type": each.type, "pod": each.pod, "node": each.node}
                for each in self._commands
            ],
        }

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and not new:
            phase = old.phase if old.finished else "Deleted"
            self._gone_pods[old.key] = _PodRecord(phase, old.node, old.created, old.scheduled)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old and not new:
            self.group_reasons.pop(old.uid, None)
            if old.phase == "Completed" and job_key(old) not in self._groupless_jobs:
                self.note_job(job_key(old), old.queue, old.phase)
        elif new and not old:
            self.forget_job(job_key(new))

    def _pod_entries(self) -> dict[str, dict[str, Any]]:
        entries = {key: self._pod_entry(record, None) for key, record in self._gone_pods.items()}
        for key, run in self._pods.runs.items():
            pod = run.pod
            entries[key] = self._pod_entry(_PodRecord(pod.phase, pod.node, pod.created, pod.scheduled), run.reason)
        return entries

    def _pod_entry(self, pod: _PodRecord, reason: str | None) -> dict[str, Any]:
        return {
            "phase": pod.phase,
            "node": pod.node or None,
            "createdAt": self._seconds(pod.created),
            "boundAt": self._seconds(pod.bound) if pod.node and pod.bound is not None else None,
            "reason": reason,
        }

    def _job_entries(self) -> dict[str, dict[str, Any]]:
        entries = {}
        for key, (queue, phase, outcome) in self._groupless_jobs.items():
            entries[key] = self._job_entry(phase, queue, None) | ({"outcome": outcome} if outcome else {})
        for group in self._store.table(PodGroup).values():
            reason = None if group.phase == "Completed" else self.group_reasons.get(group.uid)
            entries[job_key(group)] = self._job_entry(group.phase, group.queue, reason)
        return entries

    def _job_entry(self, phase: str, queue: str, reason: str | None) -> dict[str, Any]:
        return {"phase": phase, "queue": queue or self._default_queue, "reason": reason or None}

    def _seconds(self, instant: Millis) -> float:
        return max(0, instant - self._start) / SECOND


def job_key(group: PodGroup) -> str:
    """Return the name that people know a group by: that of the Job or pod for which it was made, else its own."""
    owner = group.owner
    if owner and group.name in (f"{owner.name}-{owner.uid}", bare_group_name(owner)):
        return f"{group.namespace}/{owner.name}"
    return group.key
