"""Holds each decision of a shadow against what the other scheduler did."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

from ...events.batch import PodGroup
from ...events.commands import Admit, Command, Evict, RevertVolumes, Ungate
from ...events.events import SESSION, Changed, Decided, Deleted, Entry
from ...events.pods import Pod
from ...events.reasons import Cause, Reason
from ...events.time import Millis
from ...projections.cache import Cache
from ...projections.history.words import command_in_words, job_name, reason_in_words
from ...projections.jobs import LONE, JobRecord
from ...projections.waits import hindrance
from ..scheduler.decide import decide

Act: TypeAlias = Literal["admit", "bind", "evict"]

WOULD: dict[Act, str] = {"admit": "would-admit", "bind": "would-start", "evict": "would-evict"}
WOULD_NOT: dict[Act, str] = {"admit": "would-not-admit", "bind": "would-wait", "evict": "would-not-evict"}
_LACK_OF_RESOURCES = (Cause.NO_NODES, Cause.SHARE, Cause.CAPABILITY, Cause.OVERCOMMIT, Cause.RELEASING)


@dataclass
class Difference:
    """Of one kind, for one job."""

    kind: str
    job: str
    queue: str
    at: Millis
    reason: str
    cause: str = ""
    pods: list[str] = field(default_factory=list)
    followed_at: Millis | None = None
    """When the other scheduler did what Tephra would have done before."""


@dataclass
class _Proposal:
    at: Millis
    command: Command
    difference: Difference | None = None


class _Opinion(NamedTuple):
    subjects: set[tuple[Act, str]]
    reasons: dict[str, Reason | None]


class Referee:
    """Sees each entry before it is folded. The other scheduler has `tolerance` to do what the shadow would."""

    def __init__(self, tolerance: Millis) -> None:
        self.differences: dict[tuple[str, str], Difference] = {}
        self.agreed: Counter[str] = Counter()
        self.unjudged: Counter[str] = Counter()
        self.matched_evictions: set[str] = set()
        self._admissions = self._unadmitted = 0
        self._tolerance = tolerance
        self._proposals: dict[tuple[Act, str], _Proposal] = {}
        self._due: deque[tuple[tuple[Act, str], _Proposal]] = deque()
        self._opinion: _Opinion | None = None

    @property
    def other_admits(self) -> bool:
        """False for one that has only ever bound the pods of groups that nobody admitted, as kube-scheduler does."""
        return self._admissions > 0 or not self._unadmitted

    def look(self, cache: Cache, entry: Entry) -> None:
        if not cache.policy.flags.shadow or not cache.complete:
            return
        self.confirm(cache, entry.at - self._tolerance)
        if entry.kind == SESSION and isinstance(decided := entry.events[0], Decided):
            for command in decided.commands:
                self._propose(command, entry.at)
        elif entry.kind in (Pod.kind, PodGroup.kind):
            frees_room = any(_frees_room(event) for event in entry.events)
            for act, uid, job, node in _deeds(cache, entry):
                self._judge(cache, (act, uid), job, node, entry.at, frees_room)

    def confirm(self, cache: Cache, before: Millis) -> None:
        """What the other scheduler has left undone is a difference, if Tephra would still do it."""
        self._opinion = None
        while self._due and self._due[0][1].at < before:
            subject, proposal = self._due.popleft()
            if self._proposals.get(subject) is not proposal:
                continue
            command = proposal.command
            task = cache.tasks.get(command.uid)
            job = cache.jobs.get(command.job if isinstance(command, Admit) else task.job if task else "")
            if job and self._would(cache, subject):
                words = command_in_words(command, partial(_name, cache))
                proposal.difference = self._note(cache, WOULD[subject[0]], job, proposal.at, words)
                proposal.difference.pods += [task.pod.key] if task else []
            else:
                del self._proposals[subject]

    def _note(self, cache: Cache, kind: str, job: JobRecord, at: Millis, reason: str, cause: str = "") -> Difference:
        identity = kind, job.group.uid if job.group else job.key
        return self.differences.setdefault(
            identity, Difference(kind, _name(cache, job.key), job.queue, at, reason, cause)
        )

    def _propose(self, command: Command, at: Millis) -> None:
        subject = _subject(command)
        if not isinstance(command, RevertVolumes | Ungate) and subject not in self._proposals:
            proposal = self._proposals[subject] = _Proposal(at, command)
            self._due.append((subject, proposal))

    def _judge(
        self, cache: Cache, subject: tuple[Act, str], job: JobRecord | None, node: str, at: Millis, freed: bool
    ) -> None:
        act, uid = subject
        proposal = self._proposals.pop(subject, None)
        if act == "bind" and job and job.group and job.group.phase == "Pending":
            self._unadmitted += 1
        elif act == "admit":
            self._admissions += 1
        elif act == "evict" and proposal:
            self.matched_evictions.add(uid)
        if proposal and proposal.difference:
            proposal.difference.followed_at = proposal.difference.followed_at or at
        elif proposal or (act != "evict" and job and job.skipped and self._would(cache, subject)):
            self.agreed[act] += 1
            self.agreed["sameNode"] += bool(node and proposal and getattr(proposal.command, "node", "") == node)
        elif act != "evict":
            self._judge_unproposed(cache, subject, job, at, freed)

    def _judge_unproposed(
        self, cache: Cache, subject: tuple[Act, str], job: JobRecord | None, at: Millis, freed: bool
    ) -> None:
        task = cache.tasks.get(subject[1])
        reason = (task and hindrance(cache, task, at)) or (job and self._reason(cache, job))
        if not (job and reason) or (freed and reason.cause in _LACK_OF_RESOURCES):
            self.unjudged["tooQuick"] += 1
        elif reason.cause is Cause.NO_GROUP and not reason.subject:
            self.unjudged["noGroup"] += 1
        else:
            words = reason_in_words(reason, partial(_name, cache))
            difference = self._note(cache, WOULD_NOT[subject[0]], job, at, words, reason.cause)
            difference.pods += [task.pod.key] if task else []

    def _reason(self, cache: Cache, job: JobRecord) -> Reason | None:
        reasons = self._second_opinion(cache).reasons if job.skipped else {}
        if reason := reasons.get(job.key, job.state.reason):
            return reason
        # A job that has just been admitted is given no reason while its pods are being made.
        short = len(job.tasks) < job.min_member
        return Reason(Cause.MISSING_PODS, have=len(job.tasks), need=job.min_member) if short and job.tasks else None

    def _would(self, cache: Cache, subject: tuple[Act, str]) -> bool:
        return subject in self._second_opinion(cache).subjects

    def _second_opinion(self, cache: Cache) -> _Opinion:
        """One session over all that waits. A shadow's commands hold no room, so apart they may promise it twice."""
        if self._opinion is None:
            skipped = [job for job in cache.jobs.values() if job.skipped]
            _set_skipped(cache, skipped, False)
            decided = decide(cache, cache.now)
            _set_skipped(cache, skipped, True)
            reasons = {job_state.job: job_state.reason for job_state in decided.job_states}
            self._opinion = _Opinion(set(map(_subject, decided.commands)), reasons)
        return self._opinion


def _set_skipped(cache: Cache, jobs: list[JobRecord], skipped: bool) -> None:
    for job in jobs:
        job.skipped = skipped
        cache.queues.update(job)


def _name(cache: Cache, key: str) -> str:
    group = cache.of(PodGroup).get(key)
    return f"{group.namespace}/{job_name(group)}" if group else key.removesuffix(LONE)


def _subject(command: Command) -> tuple[Act, str]:
    return "admit" if isinstance(command, Admit) else "evict" if isinstance(command, Evict) else "bind", command.uid


def _frees_room(event: object) -> bool:
    ended = isinstance(event, Changed) and isinstance(event.object, Pod) and event.object.finished
    return ended or isinstance(event, Deleted)


def _deeds(cache: Cache, entry: Entry) -> Iterator[tuple[Act, str, JobRecord | None, str]]:
    """What others did in this entry to our pods and groups: to which UID, of which job, and onto which node."""
    done: set[str] = set()
    for event in entry.events:
        new = event.object if isinstance(event, Changed) else None
        uid = new.uid if new else getattr(event, "uid", "")
        task = cache.tasks.get(uid)
        job = cache.jobs.get(task.job) if task else None
        act: Act | None = None
        if isinstance(new, PodGroup):
            job = cache.jobs.get(new.key)
            act = "admit" if job and job.group and job.group.phase == "Pending" != new.phase else None
        elif task and task.pod.node:
            act = "evict" if new is None or getattr(new, "terminating", False) else None
        elif isinstance(new, Pod) and new.node and new.shape.scheduler in cache.policy.flags.scheduler_names:
            act = "bind"
        if act and uid not in done:
            done.add(uid)
            yield act, uid, job, getattr(new, "node", "") if act == "bind" else ""
