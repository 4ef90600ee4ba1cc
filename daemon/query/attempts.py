"""A job's life as a series of attempts, each of which is a wait and then a run.

A job runs while its minimum of pods have nodes. It waits from its creation, and again from the moment that it
falls below that minimum. Every wait and run time in an answer is worked out here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from ...events.history import Life
from ...events.resources import Resources, add_up
from ...events.time import Millis
from ...projections.history.lives import amounts_in
from .answers.jobs import Attempt, AttemptOutcome
from .figures import has_come, instant
from .past import ALWAYS, Past

_STOP, _BIND, _STOP_AT_ONCE = range(3)
"""The order of what happens within one millisecond."""
_ENDINGS: dict[str, AttemptOutcome] = {"Succeeded": "succeeded", "Failed": "failed", "Deleted": "deleted"}
_WORST_FIRST: tuple[AttemptOutcome, ...] = ("evicted", "failed", "interrupted", "succeeded")


@dataclass
class _Run:
    started: Millis
    ended: Millis | None = None
    drained: Millis | None = None
    """When the last of its pods stopped, which is later than `ended` if some outlived the minimum."""
    largest: list[Life] = field(default_factory=list)
    """Its pods when it had the most."""
    outcome: AttemptOutcome = "running"


class JobHistory:
    """What the index says of one job at the time asked about, over all the groups that its controller made for it."""

    def __init__(self, past: Past, group: Life) -> None:
        self._at = past.at
        namesakes = past.store.named("group", group.key)
        self.group = group
        self.groups = [life for life in namesakes if life.id <= group.id] if group.recurs else [group]
        self.created = self.groups[0].created
        # Pods may come before their group, so all that lies between two namesakes counts.
        ends = (life.gone_position or 0 for life in namesakes if life.id < self.groups[0].id)
        beginnings = (life.position for life in namesakes if life.id > group.id)
        self.positions = range(max(ends, default=0), min(beginnings, default=ALWAYS.stop))
        self.pods = [p for p in past.store.pods_of(group.key) if p.position in self.positions and p.seen <= past.at]
        self.evicted = [pod for pod in self.pods if has_come(pod.evicted, past.at)]
        vanished = past.outage_hiding(group, group.gone)
        self._last_seen = min(vanished.since if vanished else group.gone or past.at, past.at)

    @property
    def first_bound(self) -> Millis | None:
        """When its first pod got a node."""
        return min(
            (each.bound for each in self.groups if each.bound is not None and each.bound <= self._at), default=None
        )

    @property
    def ended(self) -> Millis | None:
        """When it finished or, failing that, when it was deleted."""
        return next((end for end in (self.group.ended, self.group.gone) if has_come(end, self._at)), None)

    @property
    def outcome(self) -> str:
        """Succeeded, Failed or Deleted; it is empty while the job goes on."""
        if has_come(self.group.ended, self._at):
            return self.group.outcome
        return "Deleted" if has_come(self.group.gone, self._at) else ""

    @property
    def waiting_since(self) -> Millis | None:
        """When it last fell below its minimum, or its creation if it never had it. None while it runs."""
        return self._runs[-1].ended if self._runs else self.created

    @property
    def pod_count(self) -> int:
        """The most pods that its latest run had at once."""
        return len(self._runs[-1].largest) if self._runs else 0

    @property
    def size(self) -> Resources:
        """What those pods held. For a job that never ran, it is what the job asked for."""
        pods = self._runs[-1].largest if self._runs else {pod.key: pod for pod in self.pods}.values()
        return add_up(amounts_in(pod.content) for pod in pods) or amounts_in(self.group.content)

    def attempts(self, *, waits: bool = False) -> list[Attempt]:
        """Return the attempts, oldest first. `waits` says that the scheduler has the job as waiting now."""
        runs, ending = self._runs, _ENDINGS.get(self.outcome)
        waits_again = not runs or (runs[-1].ended is not None and (waits or self._was_deleted_waiting(runs[-1])))
        found, queued = [], self.created
        for run in runs:
            is_last = run is runs[-1] and not waits_again
            ended, outcome = (run.drained, ending or run.outcome) if is_last else (run.ended, run.outcome)
            until = self._at if ended is None else ended
            found.append(
                Attempt(
                    queued=instant(min(queued, run.started)),
                    started=instant(run.started),
                    ended=None if ended is None else instant(ended),
                    outcome="running" if ended is None else outcome,
                    pods=len(run.largest),
                    nodes=sorted({pod.node for pod in run.largest}),
                    evictions=sum(queued <= (pod.bound or 0) < until for pod in self.evicted),
                )
            )
            queued = until
        if waits_again:
            gave_up = instant(max(min(self.ended or 0, self._last_seen), queued)) if ending else None
            found.append(Attempt(queued=instant(queued), ended=gave_up, outcome=ending or "waiting"))
        return found

    def _was_deleted_waiting(self, run: _Run) -> bool:
        if self.outcome != "Deleted":
            return False
        replaced = any(life.seen >= (run.ended or 0) for life in (*self.pods, *self.groups))
        return replaced or run.outcome == "evicted"

    @cached_property
    def _runs(self) -> list[_Run]:
        runs: list[_Run] = []
        live: dict[int, Life] = {}
        succeeded, quorum = 0, max(self.group.min_member, 1)
        for (at, step), changes in groupby(sorted(self._changes(), key=lambda c: c[:2]), key=lambda c: c[:2]):
            pods = [pod for *_, pod in changes]
            stopped = [] if step == _BIND else [live.pop(pod.id) for pod in pods]
            live |= {pod.id: pod for pod in pods if step == _BIND}
            # A pod that has succeeded still counts towards the minimum.
            succeeded += sum(_how_stopped(pod, at) == "succeeded" for pod in stopped)
            run = runs[-1] if runs and runs[-1].ended is None else None
            if live and len(live) + succeeded >= quorum:
                if run is None and runs and (runs[-1].ended, runs[-1].outcome) == (at, "succeeded"):
                    # The next pod follows at once on one that succeeded, so the run goes on.
                    run = runs[-1] = _Run(runs[-1].started, largest=runs[-1].largest)
                elif run is None:
                    runs.append(run := _Run(at))
                if len(live) > len(run.largest):
                    run.largest = list(live.values())
            elif run:
                run.ended, run.outcome = at, _worst([_how_stopped(pod, at) for pod in stopped])
            if not live and runs:
                runs[-1].drained = runs[-1].drained or at
                succeeded *= runs[-1].outcome == "succeeded"
        return runs

    def _changes(self) -> Iterator[tuple[Millis, int, Life]]:
        """Yield when each pod got its node, and when it ended or, until then, was told to stop."""
        for pod in self.pods:
            if pod.bound is not None and pod.bound <= self._at:
                yield pod.bound, _BIND, pod
                stop = pod.ended if has_come(pod.ended, self._at) else stopped_at(pod)
                if stop is not None and stop <= self._at:
                    yield (stop, _STOP, pod) if stop > pod.bound else (pod.bound, _STOP_AT_ONCE, pod)


def stopped_at(pod: Life) -> Millis | None:
    """Return when a pod finished or was told to stop, whichever came first."""
    return min((each for each in (pod.evicted, pod.leaving, pod.ended) if each is not None), default=None)


def _how_stopped(pod: Life, at: Millis) -> AttemptOutcome:
    if has_come(pod.evicted, at):
        return "evicted"
    finished = pod.outcome and has_come(pod.ended, at) and not has_come(pod.leaving, at - 1)
    return _ENDINGS[pod.outcome] if finished else "interrupted"


def _worst(outcomes: Sequence[AttemptOutcome]) -> AttemptOutcome:
    return min(outcomes, key=_WORST_FIRST.index)


def waited_and_ran(attempts: Sequence[Attempt], at: Millis) -> tuple[float, float]:
    """Return the seconds that these attempts spent waiting, and running, up to this time."""
    now = instant(at)
    waited = sum(((each.started or each.ended or now) - each.queued).total_seconds() for each in attempts)
    ran = sum(((each.ended or now) - each.started).total_seconds() for each in attempts if each.started)
    return round(max(waited, 0), 3), round(ran, 3)
